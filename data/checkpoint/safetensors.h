// The safetensors format (github.com/huggingface/safetensors):
//
//   uint64 N   N bytes of JSON: {name: {dtype, shape, data_offsets}, "__metadata__": {...}}   data
//
// Tensors are read and written a piece at a time, so a file of any size takes little memory.
#pragma once

#include "core/source.h"

#define SAFETENSORS_MAX_HEADER_BYTES (16 * MIB)
#define SAFETENSORS_MAX_ELEMENTS ((int64_t)1 << 48) // in one tensor
enum { SAFETENSORS_MAX_TENSORS = 1 << 16 };

typedef struct {
    // Shortens a stored tensor's name, in place, to the one to list it under. False skips it.
    bool (*rename)(char *name, void *context);
    void *context;
} TensorRenamer;

// `renamer` may be NULL. Listed tensors must be F32, BF16, F16 or U8, of rank 1 or 2.
bool safetensors_open(TensorSource *source, const char *path, const TensorRenamer *renamer,
                      Error *error);
void safetensors_close(TensorSource *source); // a zeroed source may be closed too

// Whether the source could be written and opened again. It reads only the listing.
bool safetensors_check_writable(const TensorSource *source, Error *error);

// Writes the file and syncs it, and gives its CRC-32. Equal sources give equal bytes.
bool safetensors_write(uint32_t *crc, const char *path, const TensorSource *source, Error *error);
