// By the linker's --wrap, this makes a program that splits weights at 40 kB in place of 5 GB.
#include "data/checkpoint/weight_files.h"

__typeof__(weight_files_write) real_write __asm__("__real_weight_files_write");
__typeof__(weight_files_write) wrap_write __asm__("__wrap_weight_files_write");

bool wrap_write(JsonWriter *crcs, const char *folder, const TensorSource *weights,
                int64_t file_bytes, Error *error) {
    return real_write(crcs, folder, weights, file_bytes / (WEIGHT_FILE_BYTES / 40000), error);
}
