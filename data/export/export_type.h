// How an exported model's matrices are stored: the choices of --dtype.
#pragma once

typedef enum { EXPORT_F32, EXPORT_F16, EXPORT_BF16, EXPORT_Q8_0, EXPORT_TYPE_COUNT } ExportType;

static inline const char *export_type_name(ExportType type) {
    static const char *const names[EXPORT_TYPE_COUNT] = {"f32", "f16", "bf16", "q8_0"};
    return names[type];
}
