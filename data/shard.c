#include "data/shard.h"

#include <inttypes.h>
#include <string.h>

typedef struct {
    int32_t magic, version, tokens;
} Header; // zeros follow

static const struct {
    int32_t magic, version;
    int width;
} kinds[] = {{20240520, 1, 2}, {20240801, 7, 4}};

bool shard_parse_header(ShardLayout *layout, const void *start, int64_t file_bytes,
                        const char *path, Error *error) {
    if (file_bytes < SHARD_HEADER_BYTES)
        return error_set(error, "%s: has %" PRId64 " byte%s, but a shard's header alone has %d",
                         path, file_bytes, plural(file_bytes), SHARD_HEADER_BYTES);
    Header header;
    memcpy(&header, start, sizeof header);
    int kind = 0;
    while (kind < LENGTH(kinds) && kinds[kind].magic != header.magic) kind++;
    if (kind == LENGTH(kinds))
        return error_set(error,
                         "%s: begins with %d, but an llm.c shard begins with %d or %d; for "
                         "tokens with no header, use --data-format uint16 or uint32",
                         path, header.magic, kinds[0].magic, kinds[1].magic);
    if (header.version != kinds[kind].version)
        return error_set(error, "%s: is a shard of version %d, but only version %d can be read",
                         path, header.version, kinds[kind].version);
    if (header.tokens <= 0)
        return error_set(error, "%s: its header counts %d tokens, but a shard needs at least one",
                         path, header.tokens);
    *layout = (ShardLayout){
        .offset = SHARD_HEADER_BYTES, .tokens = header.tokens, .width = kinds[kind].width};
    int64_t wanted = layout->offset + layout->tokens * layout->width;
    return file_bytes == wanted ||
           error_set(error,
                     "%s: has %" PRId64 " bytes, but its header counts %d tokens, which make "
                     "%" PRId64 "; %s",
                     path, file_bytes, header.tokens, wanted,
                     file_bytes < wanted ? "it has been cut short, so copy or write it again"
                                         : "if shards were joined, give each as a file of its own");
}

bool shard_without_header(ShardLayout *layout, int width, int64_t file_bytes, const char *path,
                          Error *error) {
    *layout = (ShardLayout){.tokens = file_bytes / width, .width = width};
    return file_bytes % width == 0 ||
           error_set(error,
                     "%s: has %" PRId64 " byte%s, %s, so it is not %d-bit tokens; copy "
                     "it again, or say what it is with --data-format",
                     path, file_bytes, plural(file_bytes),
                     width == 2 ? "an odd number" : "no multiple of 4", 8 * width);
}

// Whether the sample is ids of twice the width of `half`. In narrow ids, those at even and at odd
// places are alike. In wide ones, the upper halves are all tiny, and many lower halves exceed them.
static bool halves_differ(const void *sample, int64_t bytes, ShardLayout half) {
    uint64_t all_ones = (UINT64_C(1) << 8 * half.width) - 1; // the upper half of a negative id
    int64_t pairs = bytes / half.width / 2;
    uint64_t most_lower = 0, most_upper = 0;
    for (int64_t i = 0; i < pairs; i++) {
        uint64_t lower = shard_stored_id(sample, 2 * i, half);
        uint64_t upper = shard_stored_id(sample, 2 * i + 1, half);
        if (upper == all_ones) continue;
        if (lower > most_lower) most_lower = lower;
        if (upper > most_upper) most_upper = upper;
    }
    // Vocabularies end near 5 * 2^16. A larger upper half is more likely a newline between letters,
    // unless the lower ones are too large for letters.
    uint64_t tiny = half.width > 2 || most_lower < 32 ? 0 : most_lower < 1024 ? 4 : 63;
    if (most_upper > tiny) return false;
    int64_t nonzero = 0, above = 0;
    for (int64_t i = 0; i < pairs; i++) {
        uint64_t lower = shard_stored_id(sample, 2 * i, half);
        if (shard_stored_id(sample, 2 * i + 1, half) == all_ones) continue;
        nonzero += lower > 0;
        above += lower > most_upper;
    }
    return above >= larger(2, nonzero / 4);
}

int shard_guess_width(const void *sample, int64_t bytes) {
    if (!halves_differ(sample, bytes, (ShardLayout){.width = 2})) return 2;
    return halves_differ(sample, bytes, (ShardLayout){.width = 4}) ? 8 : 4;
}

void shard_format_header(void *out, int width, int64_t tokens) {
    int kind = width == kinds[0].width ? 0 : 1;
    Header header = {kinds[kind].magic, kinds[kind].version, (int32_t)tokens};
    memset(out, 0, SHARD_HEADER_BYTES);
    memcpy(out, &header, sizeof header);
}

int shard_width_for(int64_t vocab) {
    if (vocab <= UINT8_MAX + 1) return 1;
    return vocab <= UINT16_MAX + 1 ? 2 : 4;
}

uint64_t shard_stored_id(const void *packed, int64_t index, ShardLayout layout) {
    const uint8_t *bytes = (const uint8_t *)packed + index * layout.width;
    int top = layout.is_big_endian ? 0 : layout.width - 1;
    int step = layout.is_big_endian ? 1 : -1;
    uint64_t id = layout.is_signed && bytes[top] >= 0x80 ? UINT64_MAX : 0;
    for (int i = 0; i < layout.width; i++) id = id << 8 | bytes[top + i * step];
    return id;
}

void shard_unpack(int32_t *ids, const void *packed, int64_t count, ShardLayout layout) {
    bool is_plain = !layout.is_signed && !layout.is_big_endian;
    if (is_plain && layout.width == 1) {
        for (int64_t i = 0; i < count; i++) ids[i] = ((const uint8_t *)packed)[i];
    } else if (is_plain && layout.width == 2) {
        for (int64_t i = 0; i < count; i++) ids[i] = ((const uint16_t *)packed)[i];
    } else if (!layout.is_big_endian && layout.width == 4) {
        memcpy(ids, packed, (size_t)count * sizeof *ids);
    } else {
        for (int64_t i = 0; i < count; i++) {
            uint64_t id = shard_stored_id(packed, i, layout);
            ids[i] = id > INT32_MAX ? -1 : (int32_t)id;
        }
    }
}

void shard_pack(void *packed, const int32_t *ids, int64_t count, int width) {
    if (width == 1)
        for (int64_t i = 0; i < count; i++) ((uint8_t *)packed)[i] = (uint8_t)ids[i];
    else if (width == 2)
        for (int64_t i = 0; i < count; i++) ((uint16_t *)packed)[i] = (uint16_t)ids[i];
    else
        memcpy(packed, ids, (size_t)count * sizeof *ids);
}

int64_t shard_largest_id(const int32_t *ids, int64_t count) {
    uint32_t largest = 0;
    for (int64_t i = 0; i < count; i++)
        if ((uint32_t)ids[i] > largest) largest = (uint32_t)ids[i];
    return largest;
}
