// What each encoding and each master stores: the bits per element, and any scales or margins. A
// placement needs to know no more. optim/math/moment.h and master.h have their arithmetic.
#pragma once

#include "optim/math/kernels.h"

SHARED int encoding_bits(Encoding encoding) {
#define ROW_BITS(kind, name, bits, moments)                                                        \
    if (encoding == (kind)) return (bits);
    ENCODINGS(ROW_BITS)
#undef ROW_BITS
    return 0;
}

// Whether the encoding can hold `moment`, which is FOR_M or FOR_V.
SHARED bool encoding_is_for(Encoding encoding, int moment) {
#define ROW_IS_FOR(kind, name, bits, moments)                                                      \
    if (encoding == (kind)) return (moment & (moments)) != 0;
    ENCODINGS(ROW_IS_FOR)
#undef ROW_IS_FOR
    return false;
}

// Whether an element is an ordinary number, which needs no scale.
SHARED bool encoding_is_number(Encoding encoding) {
    return encoding == ENCODING_FP32 || encoding == ENCODING_BF16;
}

// Whether an element is a code, which stands for a fraction of a scale.
SHARED bool encoding_is_quantized(Encoding encoding) {
    return encoding_bits(encoding) > 0 && !encoding_is_number(encoding);
}

// Whether a first moment is stored over the root of the second; see optim/ratio.h.
SHARED bool encoding_is_ratio(Encoding m) {
    return m == ENCODING_8BIT_RATIO || m == ENCODING_4BIT_RATIO;
}

// Whether a second moment's codes are scaled by the maxima of its rows and columns.
SHARED bool encoding_has_maxima(Encoding v) {
    return v == ENCODING_4BIT || v == ENCODING_4BIT_ROOT;
}

// Whether a second moment has Margins.
SHARED bool encoding_has_margins(Encoding v) {
    return encoding_has_maxima(v) || v == ENCODING_FACTORED;
}

// Whether a second moment has a scale for each block. A quantized first moment always has.
SHARED bool encoding_has_block_scales(Encoding v) {
    return encoding_is_quantized(v) && !encoding_has_margins(v);
}

SHARED int64_t encoding_bytes(Encoding encoding, int64_t count) {
    return divide_up(count * encoding_bits(encoding), 8);
}

SHARED Format master_format(Master master) {
#define ROW_FORMAT(kind, name, format, residual_bits)                                              \
    if (master == (kind)) return (format);
    MASTERS(ROW_FORMAT)
#undef ROW_FORMAT
    return FORMAT_FP32;
}

// 0 for a master without a residual.
SHARED int master_residual_bits(Master master) {
#define ROW_RESIDUAL_BITS(kind, name, format, residual_bits)                                       \
    if (master == (kind)) return (residual_bits);
    MASTERS(ROW_RESIDUAL_BITS)
#undef ROW_RESIDUAL_BITS
    return 0;
}

SHARED bool master_has_residual(Master master) {
    return master_residual_bits(master) > 0;
}

// The bytes of one array for `count` elements, or 0 if the recipe lacks it. The master is always
// counted. For a multiple of BLOCK_SIZE this is also the byte offset of element `count`.
SHARED int64_t state_array_bytes(Recipe recipe, StateArray array, int64_t count) {
    int64_t scale_bytes = divide_up(count, BLOCK_SIZE) * format_bytes(FORMAT_FP32);
    switch (array) {
    case STATE_MASTER: return count * format_bytes(master_format(recipe.master));
    case STATE_RESIDUAL: return count * master_residual_bits(recipe.master) / 8;
    case STATE_M: return encoding_bytes(recipe.m, count);
    case STATE_M_SCALE: return encoding_is_quantized(recipe.m) ? scale_bytes : 0;
    case STATE_V: return encoding_bytes(recipe.v, count);
    case STATE_V_SCALE: return encoding_has_block_scales(recipe.v) ? scale_bytes : 0;
    case STATE_VMAX: return recipe.amsgrad ? encoding_bytes(recipe.v, count) : 0;
    default: return 0;
    }
}
