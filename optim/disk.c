#include "optim/disk.h"

#include <stdlib.h>

#include "core/heap.h"

static Extent *part_of(const Disk *disk, const Batches *batches, int array, int piece) {
    return &disk->parts[(int64_t)array * batches->piece_count + piece];
}

static Extent add_record(Disk *disk, const Batches *batches, const Batch *batch) {
    int64_t start = disk->bytes;
    for (int array = 0; array < STATE_ARRAY_COUNT; array++) {
        for (int i = batch->first_piece; i < batch->first_piece + batch->piece_count; i++) {
            const Piece *piece = &batches->pieces[i];
            int64_t bytes = plan_file_bytes(piece->plan, array, piece->count);
            *part_of(disk, batches, array, i) = (Extent){disk->bytes, bytes};
            disk->bytes += round_up(bytes, STAGING_ALIGNMENT);
        }
    }
    disk->bytes = round_up(disk->bytes, DISK_PAGE);
    return (Extent){start, disk->bytes - start};
}

Disk disk_arrange(const Batches *batches) {
    int64_t part_count = (int64_t)STATE_ARRAY_COUNT * batches->piece_count;
    Disk disk = {.records = heap_allocate(batches->count, sizeof(Extent)),
                 .parts = heap_allocate(part_count, sizeof(Extent))};
    for (int i = 0; i < batches->count; i++) {
        disk.records[i] = add_record(&disk, batches, &batches->batches[i]);
        disk.largest_record = larger(disk.largest_record, disk.records[i].bytes);
    }
    return disk;
}

void disk_start(Disk *disk, TensorPlan *plans, const Batches *batches, const char *folder,
                char *spare) {
    if (disk->bytes == 0) return;
    disk->file = disk_file_open(folder, disk->bytes, spare, disk->largest_record);
    for (int i = 0; i < batches->piece_count; i++) {
        if (batches->pieces[i].number > 0) continue;
        TensorPlan *plan = &plans[batches->pieces[i].plan->number];
        for (int array = 0; array < STATE_ARRAY_COUNT; array++) {
            const Extent *parts = part_of(disk, batches, array, i);
            if (parts->bytes > 0) plan->homes[array].on_disk = (FileArray){disk->file, parts};
        }
    }
}

void disk_destroy(Disk *disk) {
    disk_file_close(disk->file);
    free(disk->records);
    free(disk->parts);
}
