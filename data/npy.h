// NumPy's .npy files (numpy.lib.format, versions 1 to 3): a magic string, a version, the length of
// a Python dictionary, that dictionary, and then the elements.
//
//   {'descr': '<u2', 'fortran_order': False, 'shape': (1000, 64), }
//
// An array of any integer type is a file of tokens, row after row.
#pragma once

#include "data/shard.h"

#define NPY_MAGIC "\x93NUMPY"
#define NPY_MAX_HEADER_BYTES (64 * KIB)

// `start` holds the first NPY_MAX_HEADER_BYTES of a file of `file_bytes`, or all of a shorter one.
bool npy_parse_header(ShardLayout *layout, const void *start, int64_t file_bytes, const char *path,
                      Error *error);
