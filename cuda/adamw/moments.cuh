// Decodes and stores a quad of either moment, with the scales that it needs. A block's scale comes
// from all of its warp, so every lane must take part in a store, even one that has no element.
#pragma once

#include "cuda/adamw/quad.cuh"

// ---- Scales

DEVICE float *block_scale(const Chunk &chunk, StateArray scales, Quad quad) {
    return static_cast<float *>(chunk.state[scales]) + static_cast<uint64_t>(quad.at) / BLOCK_SIZE;
}

DEVICE Values four_of(float value) {
    return {{value, value, value, value}};
}

DEVICE float block_largest_magnitude(Values values) {
    const float *v = values.value;
    return warp_maximum(fmaxf(fmaxf(fabsf(v[0]), fabsf(v[1])), fmaxf(fabsf(v[2]), fabsf(v[3]))));
}

// The sign of the block's first value that has this magnitude.
DEVICE bool block_first_is_negative(Values values, float magnitude) {
    float first = 0;
#pragma unroll
    for (int i = QUAD_SIZE - 1; i >= 0; i--)
        if (fabsf(values.value[i]) == magnitude) first = values.value[i];
    unsigned holders = __ballot_sync(WHOLE_WARP, first != 0);
    unsigned lowest_holder = holders & (0U - holders);
    return (__ballot_sync(WHOLE_WARP, first < 0) & lowest_holder) != 0;
}

// Where in its matrix a quad starts.
struct Cell {
    int64_t row, column;
};

// What a matrix's margins give each element: v itself if it is factored, and otherwise the scale of
// its code.
DEVICE Values margins_spread(const Chunk &chunk, Margins margins, Cell cell, Quad quad) {
    bool is_factored = chunk.recipe.v == ENCODING_FACTORED;
    auto of_row = [&](int64_t row) {
        return is_factored ? factored_row_ratio(margins.row[row], *margins.row_mean)
                           : margins.row[row];
    };
    Values rows = {};
    Values columns = {};
    quad.at = cell.column;
    if (quad_is_whole(quad) && cell.column + QUAD_SIZE <= chunk.columns) {
        columns = floats_load(margins.column, quad);
        rows = four_of(of_row(cell.row));
    } else {
#pragma unroll
        for (int i = 0; i < QUAD_SIZE; i++, cell.column++) {
            if (cell.column == chunk.columns) cell = {cell.row + 1, 0};
            if (!quad_has(quad, i)) continue;
            columns.value[i] = margins.column[cell.column];
            rows.value[i] = of_row(cell.row);
        }
    }
    Values spread;
#pragma unroll
    for (int i = 0; i < QUAD_SIZE; i++)
        spread.value[i] = is_factored ? factored_second_moment(rows.value[i], columns.value[i])
                                      : four_bit_scale_v(rows.value[i], columns.value[i]);
    return spread;
}

// ---- Either moment

// DECODE is first_moment_decode, second_moment_decode or second_moment_root.
template <float (*DECODE)(Encoding, uint32_t, float)>
DEVICE Values moments_decode(Encoding encoding, uint4 packed, Values scales, Quad quad) {
    Values moments;
    as_constant<ENCODING_COUNT>(encoding, [&](auto constant) {
        Codes codes = codes_unpack(packed, encoding_bits(constant.value));
#pragma unroll
        for (int i = 0; i < QUAD_SIZE; i++)
            moments.value[i] = DECODE(constant.value, codes.code[i], scales.value[i]);
    });
    return quad_clear_padding(moments, quad);
}

DEVICE Values moments_flush(Values moments) {
#pragma unroll
    for (float &moment : moments.value) moment = moment_flush(moment);
    return moments;
}

// ---- The first moment

// For a ratio, `roots` are those of v as the last step stored it.
DEVICE Values m_decode(const Chunk &chunk, Quad quad, uint4 packed, float scale, Values roots) {
    Values m = moments_decode<first_moment_decode>(chunk.recipe.m, packed, four_of(scale), quad);
    if (!encoding_is_ratio(chunk.recipe.m)) return m;
#pragma unroll
    for (int i = 0; i < QUAD_SIZE; i++) m.value[i] = ratio_to_moment(m.value[i], roots.value[i]);
    return m;
}

// For a ratio, `roots` are those of v as this step has stored it.
DEVICE void m_store(const UpdateRule &rule, const Chunk &chunk, Quad quad, Values m, Values roots) {
    m = moments_flush(m);
    if (encoding_is_ratio(chunk.recipe.m)) {
#pragma unroll
        for (int i = 0; i < QUAD_SIZE; i++)
            m.value[i] = ratio_from_moment(m.value[i], roots.value[i]);
    }
    bool stochastic = first_moment_is_stochastic(chunk.recipe.m, rule.rounding);
    float scale = 1;
    if (encoding_is_quantized(chunk.recipe.m)) {
        scale = moment_flush(block_largest_magnitude(m));
        if (first_moment_has_signed_scale(chunk.recipe.m, stochastic) &&
            block_first_is_negative(m, scale))
            scale = -scale;
        if (lane_number() == 0) *block_scale(chunk, STATE_M_SCALE, quad) = scale;
    }
    Codes random = stochastic ? quad_random(rule, chunk, quad, RANDOM_ROUND_M,
                                            first_moment_draws_from_line(chunk.recipe.m))
                              : Codes{};
    as_constant<ENCODING_COUNT>(chunk.recipe.m, [&](auto encoding) {
        Codes codes;
#pragma unroll
        for (int i = 0; i < QUAD_SIZE; i++)
            codes.code[i] =
                first_moment_encode(encoding.value, m.value[i], scale, stochastic, random.code[i]);
        quad_store(chunk.state[STATE_M], encoding_bits(encoding.value), quad, codes);
    });
}

// ---- The second moment, or its running maximum. A factored one has only margins.

// What a ratio is over. Any other first moment does not need them.
DEVICE Values v_roots(const Chunk &chunk, Quad quad, uint4 packed, Values scales) {
    if (!encoding_is_ratio(chunk.recipe.m)) return {};
    return moments_decode<second_moment_root>(chunk.recipe.v, packed, scales, quad);
}

// `scales` is what the new margins give, if there are any. Beside a ratio, it returns the roots
// of v as it was stored.
DEVICE Values v_store(const UpdateRule &rule, const Chunk &chunk, StateArray array, Quad quad,
                      Values v, Values scales) {
    v = moments_flush(v);
    if (encoding_has_block_scales(chunk.recipe.v)) {
        scales = four_of(block_largest_magnitude(v));
        if (lane_number() == 0) *block_scale(chunk, STATE_V_SCALE, quad) = scales.value[0];
    }
    bool stochastic = second_moment_is_stochastic(chunk.recipe.v, chunk.recipe.m, rule.rounding);
    RandomPurpose purpose = array == STATE_V ? RANDOM_ROUND_V : RANDOM_ROUND_VMAX;
    Codes random = stochastic ? quad_random(rule, chunk, quad, purpose,
                                            second_moment_draws_from_line(chunk.recipe.v))
                              : Codes{};
    Values roots = {};
    as_constant<ENCODING_COUNT>(chunk.recipe.v, [&](auto encoding) {
        Codes codes;
#pragma unroll
        for (int i = 0; i < QUAD_SIZE; i++) {
            codes.code[i] = second_moment_encode(encoding.value, v.value[i], scales.value[i],
                                                 stochastic, random.code[i]);
            if (encoding_is_ratio(chunk.recipe.m))
                roots.value[i] = second_moment_root(encoding.value, codes.code[i], scales.value[i]);
        }
        quad_store(chunk.state[array], encoding_bits(encoding.value), quad, codes);
    });
    return roots;
}
