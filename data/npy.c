#include "data/npy.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "core/heap.h"

#define CUT_SHORT "it has been cut short, so copy or write it again"
#define MOST_TOKENS (INT64_MAX / 16) // so that a count of their bytes cannot overflow

enum { MAGIC_BYTES = sizeof NPY_MAGIC - 1, LENGTH_OFFSET = MAGIC_BYTES + 2 };

// The dictionary lies from `*first` up to `*end`, where the elements start.
static bool find_dictionary(int64_t *first, int64_t *end, const uint8_t *start, int64_t file_bytes,
                            const char *path, Error *error) {
    if (memcmp(start, NPY_MAGIC, (size_t)smaller(file_bytes, MAGIC_BYTES)) != 0)
        return error_set(error,
                         "%s: does not begin as a NumPy .npy file does; write it with numpy.save, "
                         "or for ids with no header give --data-format uint16 or uint32",
                         path);
    if (file_bytes < LENGTH_OFFSET + 4)
        return error_set(error, "%s: ends within its header; " CUT_SHORT, path);
    int version = start[MAGIC_BYTES];
    if (version < 1 || version > 3)
        return error_set(error, "%s: is a .npy file of version %d, but only 1 to 3 can be read",
                         path, version);
    ShardLayout length = {.width = version == 1 ? 2 : 4};
    *first = LENGTH_OFFSET + length.width;
    *end = *first + (int64_t)shard_stored_id(start + LENGTH_OFFSET, 0, length);
    if (*end > NPY_MAX_HEADER_BYTES)
        return error_set(error,
                         "%s: its header has %" PRId64 " bytes, but the limit is %" PRId64
                         "; save a plain array of integers",
                         path, *end, NPY_MAX_HEADER_BYTES);
    return *end <= file_bytes || error_set(error, "%s: ends within its header; " CUT_SHORT, path);
}

// Where the value of a key starts, or "" if there is none.
static const char *value_of(const char *dictionary, const char *key) {
    const char *found = strstr(dictionary, key);
    return found ? found + strlen(key) + strspn(found + strlen(key), "'\": ") : "";
}

static const char *describe_type(const char *type) {
    switch (type[0] ? type[1] : '\0') {
    case 'f': return "floats";
    case 'b': return "booleans";
    case 'O': return "Python objects, such as lists of unequal length";
    case 'S':
    case 'U': return "strings";
    default: return "elements that are not integers";
    }
}

// A type is a byte order, a kind and a width, as in <u2.
static bool parse_type(ShardLayout *layout, const char *type, const char *path, Error *error) {
    if (type[0] == '[')
        return error_set(error, "%s: holds records with named fields; save the ids' field alone",
                         path);
    int length = (int)strcspn(type, "'\"");
    if (length != 3 || !strchr("<>|=", type[0]) || !strchr("iu", type[1]) ||
        !strchr("1248", type[2]))
        return error_set(error,
                         "%s: holds %s (dtype %.*s), but ids are integers; save them as one flat "
                         "array with .astype('uint32')",
                         path, describe_type(type), (int)smaller(length, 16), type);
    layout->is_big_endian = type[0] == '>';
    layout->is_signed = type[1] == 'i';
    layout->width = type[2] - '0';
    return true;
}

// Multiplies out a tuple such as (3, 4). Python 2 wrote (3L, 4L).
static bool parse_shape(int64_t *elements, int *long_axes, const char *shape) {
    if (*shape++ != '(') return false;
    for (*elements = 1; isdigit((unsigned char)*shape); shape += strspn(shape, "L, ")) {
        char *end;
        int64_t size = strtoll(shape, &end, 10);
        if (size > 0 && *elements > MOST_TOKENS / size) return false;
        *elements *= size;
        *long_axes += size > 1;
        shape = end;
    }
    return *shape == ')';
}

static bool parse_dictionary(ShardLayout *layout, const char *dictionary, const char *path,
                             Error *error) {
    const char *type = value_of(dictionary, "descr");
    const char *order = value_of(dictionary, "fortran_order");
    int long_axes = 0;
    if (*type && !parse_type(layout, type, path, error)) return false;
    if (!*type || !*order ||
        !parse_shape(&layout->tokens, &long_axes, value_of(dictionary, "shape")))
        return error_set(error, "%s: its .npy header is damaged; write it again with numpy.save",
                         path);
    if (order[0] == 'T' && long_axes > 1)
        return error_set(error,
                         "%s: is in Fortran order, column after column; save it with "
                         "numpy.ascontiguousarray",
                         path);
    return layout->tokens > 0 || error_set(error, "%s: the array is empty", path);
}

bool npy_parse_header(ShardLayout *layout, const void *start, int64_t file_bytes, const char *path,
                      Error *error) {
    *layout = (ShardLayout){0};
    int64_t first = 0;
    if (!find_dictionary(&first, &layout->offset, start, file_bytes, path, error)) return false;
    int64_t bytes = layout->offset - first;
    char *dictionary = memcpy(heap_allocate(bytes + 1, 1), (const char *)start + first, bytes);
    bool ok = parse_dictionary(layout, dictionary, path, error);
    free(dictionary);
    if (!ok) return false;
    int64_t wanted = layout->offset + layout->tokens * layout->width;
    return file_bytes == wanted ||
           error_set(error,
                     "%s: has %" PRId64 " bytes, but its header counts %" PRId64
                     " ids, which make %" PRId64 "; %s",
                     path, file_bytes, layout->tokens, wanted,
                     file_bytes < wanted ? CUT_SHORT : "save each array in a file of its own");
}
