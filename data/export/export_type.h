// How an exported model's matrices are stored: the choices of --dtype.
//
// q8_0 is ggml's. Each block of 32 weights is an fp16 scale d = max |w| / 127, and 32 signed bytes
// round(w / d).
#pragma once

#include "core/source.h"

typedef enum { EXPORT_F32, EXPORT_F16, EXPORT_BF16, EXPORT_Q8_0, EXPORT_TYPE_COUNT } ExportType;

enum { Q8_BLOCK = 32 };

static inline const char *export_type_name(ExportType type) {
    static const char *const names[EXPORT_TYPE_COUNT] = {"f32", "f16", "bf16", "q8_0"};
    return names[type];
}

Format export_type_format(ExportType type); // of any but q8_0

// Under q8_0, the `count` of these two is a multiple of Q8_BLOCK.
int64_t export_type_bytes(ExportType type, int64_t count);

// Rounds finite values to nearest. It fails, naming the source's tensor, if one is too large.
bool export_type_encode(void *out, ExportType type, const float *values, int64_t count,
                        const TensorSource *source, int tensor, Error *error);
