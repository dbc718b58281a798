// The operations that a model asks of a back end: their arguments, shapes and exact meaning.
//
//   B  rows in a pass      T  positions in a row     N  B * T tokens
//   C  the model's width   H  attention heads        V  vocabulary size
//   D  a head's size       K  key and value heads    F  a gated MLP's width
//
// Every pointer is device memory and every array is row-major. Outputs come first, and are
// overwritten unless they say otherwise. Sums run in fp32, in an order that does not depend on the
// number of threads. Activations share one format: fp32 on the CPU, the weights' format on a GPU.
#pragma once

#include "core/format.h"
#include "core/philox.h"
#include "core/rotary.h"

// How a value is stored as bf16: to nearest, or with the random carry of its element's number.
// The other formats always round to nearest.
typedef struct {
    bool stochastic;
    RandomKey key;
} StoreRounding;

SHARED void array_store_rounded(Array array, int64_t index, float value, StoreRounding rounding) {
    if (rounding.stochastic && array.format == FORMAT_BF16)
        ((uint16_t *)array.data)[index] =
            bf16_round_with_carry(value, random_for_element(rounding.key, index));
    else
        array_store(array, index, value);
}

// Where a parameter's gradient goes. It is absent for a frozen parameter.
typedef struct {
    Array array;
    bool accumulate; // add to what is there; otherwise what is there is never read
    StoreRounding rounding;
} Gradient;

// `sum` is the element's whole sum in this operation: a gradient is rounded once.
SHARED void gradient_store(Gradient gradient, int64_t index, float sum) {
    if (gradient.accumulate) sum += array_load(gradient.array, index);
    array_store_rounded(gradient.array, index, sum, gradient.rounding);
}

// Element e is dropped if random_for_element(key, e) < threshold, and otherwise scaled.
typedef struct {
    uint32_t threshold; // the probability times 65,536; 0 is no dropout
    float scale;        // 1 / (1 - probability)
    RandomKey key;
} DropoutMask;

SHARED float dropout_factor(DropoutMask mask, uint32_t random) {
    return random < mask.threshold ? 0.0F : mask.scale;
}

// out[b, t] = token_table[tokens[b, t]] + position_table[positions[b, t]]
typedef struct {
    Array out;                         // [B, T, C]
    const int32_t *tokens, *positions; // [B, T]
    Array token_table;                 // [V, C]
    Array position_table;              // [context, C], optional
    int64_t rows, seq_len, width;
} Embed;

// Sums d_out over the places where each token and each position occurs. A row holds one example, or
// several packed together, and each example's positions must count 0, 1, 2...
typedef struct {
    Gradient d_token_table;    // [V, C]; always accumulates, and only in the rows of `tokens`
    Gradient d_position_table; // [context, C]; the gradient of a position that does not occur is 0
    Array d_out;               // [B, T, C]
    const int32_t *tokens, *positions; // [B, T]
    int64_t rows, seq_len, width, context;
    bool has_padding; // then the row of padding_token is left as it is
    int32_t padding_token;
    int64_t first_id, end_id; // d_token_table has only these rows; all of them if end_id is 0
} EmbedBackward;

// The row of d_token_table that a token adds to, or a negative number if there is none.
SHARED int64_t embed_gradient_row(const EmbedBackward *op, int32_t id) {
    bool is_left_out =
        (op->has_padding && id == op->padding_token) || (op->end_id > 0 && id >= op->end_id);
    return is_left_out ? -1 : id - op->first_id;
}

#define LAYER_NORM_EPSILON 1e-5F

// out = (in - mean) * rstd * weight + bias, with rstd = 1 / sqrt(variance + epsilon) over each row.
typedef struct {
    Array out;          // [N, C]
    float *mean, *rstd; // [N], kept for the backward pass
    Array in;           // [N, C]
    Array weight, bias; // [C]
    int64_t tokens, width;
} LayerNorm;

typedef struct {
    Array d_in;                // [N, C]
    bool accumulate;           // add to d_in, which holds the residual stream's gradient
    Gradient d_weight, d_bias; // [C]
    Array d_out, in;           // [N, C]
    const float *mean, *rstd;  // [N]
    Array weight;              // [C]
    int64_t tokens, width;
} LayerNormBackward;

// out = in * rstd * weight, with rstd = 1 / sqrt(mean(in^2) + epsilon) over each row (Zhang and
// Sennrich, "Root Mean Square Layer Normalization", 2019). A row is a token's vector, or one
// head's.
typedef struct {
    Array out;    // [rows, width]
    float *rstd;  // [rows], kept for the backward pass
    Array in;     // [rows, width]
    Array weight; // [width]
    int64_t rows, width;
    float epsilon;
} RmsNorm;

typedef struct {
    Array d_in;        // [rows, width]; is not d_out
    bool accumulate;   // add to d_in, which holds the residual stream's gradient
    Gradient d_weight; // [width]
    Array d_out, in;   // [rows, width]
    const float *rstd; // [rows]
    Array weight;      // [width]
    int64_t rows, width;
} RmsNormBackward;

// The cosine and sine of position * frequency, for each token and each of a head's D / 2 pairs.
// The angle is rounded to fp32, as transformers rounds it. All layers of a pass share the table.
typedef struct {
    float *table;             // [N, 2, D / 2]: a token's cosines, and then its sines
    const int32_t *positions; // [N]
    int64_t tokens, head_size;
    RotaryFrequencies frequencies;
} RotaryTable;

// Turns each pair (a, b) = (x[j], x[j + D / 2]) of every head into (a cos - b sin, b cos + a sin).
// A rotation's transpose is its inverse, so the backward pass is the same with the sines negated.
typedef struct {
    Array x;            // [N, heads, D], in place
    const float *table; // [N, 2, D / 2]
    int64_t tokens, heads, head_size;
    bool is_backward;
} Rotate;

// out = silu(gate) * up, with silu(z) = z * sigmoid(z) (Shazeer, "GLU Variants Improve
// Transformer", 2020).
typedef struct {
    Array out;      // [count]; may be `gate`
    Array gate, up; // [count]
    int64_t count;
} Swiglu;

// d_up = d_out * silu(gate), and d_gate = d_out * up * s * (1 + gate * (1 - s)), s = sigmoid(gate).
typedef struct {
    Array d_gate, d_up;    // [count]; either may be d_out
    Array d_out, gate, up; // [count]
    int64_t count;
} SwigluBackward;

// The three products of a linear layer y = x W, none of which moves a matrix to transpose it.
typedef enum {
    MATMUL_A_B,  // a [m, k], b [k, n]:  y = x W
    MATMUL_A_BT, // a [m, k], b [n, k]:  dx = dy W^T
    MATMUL_AT_B, // a [k, m], b [k, n]:  dW = x^T dy
} MatmulLayout;

// gelu(z) = z / 2 * (1 + tanh(sqrt(2 / pi) * (z + 0.044715 z^3)))
#define GELU_SCALE 0.7978845608028654F
#define GELU_CUBIC 0.044715F

// What becomes of z = product + bias.
typedef enum {
    EPILOGUE_NONE,          // out = z + addend
    EPILOGUE_GELU,          // out = gelu(z), and gelu_in = z if it is present
    EPILOGUE_GELU_BACKWARD, // out = z * gelu'(gelu_in)
} Epilogue;

// `a` is an activation, `b` an activation or a weight, and `out` an activation or a gradient.
typedef struct {
    Array out; // [m, n]
    Array a, b;
    MatmulLayout layout;
    int64_t m, n, k;
    int64_t out_stride, a_stride, b_stride; // elements from one stored row to the next
    Array bias;                             // [n], optional
    Epilogue epilogue;
    Array addend;  // optional, laid out like out: the residual stream, or out itself to accumulate
    Array gelu_in; // laid out like out
    StoreRounding rounding; // of out, whose element number is row * out_stride + column
    bool in_bf16; // on the CPU: a and b are rounded to the nearest bf16 first; the sums stay fp32
} Matmul;

// d_bias[c] = the sum of d_out[n, c] over n
typedef struct {
    Gradient d_bias; // [C]
    Array d_out;     // [N, C]
    int64_t tokens, width;
} BiasBackward;

// Some columns of a matrix that has a row for each token. The other columns are never touched.
typedef struct {
    Array array;    // from the view's first element on
    int64_t stride; // elements from one token's row to the next
} View;

// Queries, keys and values, or their gradients. They may lie in one array or in three.
typedef struct {
    View q;    // [B, T, H, D]
    View k, v; // [B, T, K, D]
} Qkv;

// The views of one array [B, T, H + 2 K, D], in which each token has its q, then its k, then its v.
SHARED Qkv qkv_of_fused(Array fused, int64_t heads, int64_t key_heads, int64_t head_size) {
    int64_t stride = (heads + 2 * key_heads) * head_size;
    Qkv qkv = {{fused, stride},
               {array_from(fused, heads * head_size), stride},
               {array_from(fused, (heads + key_heads) * head_size), stride}};
    return qkv;
}

// What both passes of causal self-attention read. Each query head computes
// dropout(softmax(q k^T / sqrt(D))) v, where a query sees the keys of its example up to its own.
// A row is one example, or several packed together, each of whose positions count 0, 1, 2...
//
// K divides H, and query head h reads key and value head h / (H / K): grouped-query attention
// (Ainslie et al., 2023). GPT-2 has K = H.
typedef struct {
    Qkv qkv;
    int64_t rows, seq_len, heads, key_heads, head_size;
    DropoutMask dropout;
    int64_t first_row;        // of this pass in the whole step, for dropout
    const int32_t *positions; // [B, T]; optional if no row is packed
} AttentionInput;

// Where the example of token t starts in its row: the first key that query t sees.
SHARED int64_t attention_example_start(const AttentionInput *in, int64_t row, int64_t t) {
    return in->positions ? t - in->positions[row * in->seq_len + t] : 0;
}

// Where it ends: the first later query that does not see key t, or T. Found by bisection.
SHARED int64_t attention_example_end(const AttentionInput *in, int64_t row, int64_t t) {
    int64_t inside = t, outside = in->seq_len;
    while (in->positions && inside + 1 < outside) {
        int64_t middle = (inside + outside) / 2;
        if (attention_example_start(in, row, middle) <= t)
            inside = middle;
        else
            outside = middle;
    }
    return outside;
}

// The query heads that share one key head.
SHARED int64_t attention_group_size(const AttentionInput *in) {
    return in->heads / in->key_heads;
}

// The dropout mask's element number for a query and key 0 of its row; the other keys follow. Each
// query's keys are padded, so that they start a Philox call.
SHARED int64_t attention_dropout_element(const AttentionInput *in, int64_t row, int64_t head,
                                         int64_t query) {
    int64_t queries_before = ((in->first_row + row) * in->heads + head) * in->seq_len + query;
    return queries_before * round_up(in->seq_len, RANDOM_HALVES_PER_CALL);
}

// Only the last Q = T - first_query tokens of a row are queries. The earlier ones are a KV cache,
// and their part of q is not read.
typedef struct {
    Array out;          // [B, Q, H, D]
    float *log_sum_exp; // [B, H, Q]: the natural log of the sum of exp(q k^T / sqrt(D))
    AttentionInput in;
    int64_t first_query;
} Attention;

// Rebuilds the probabilities from log_sum_exp, a tile at a time. A key head's gradients are the
// sums over its group of query heads, taken in order.
typedef struct {
    Qkv d_qkv;                // with strides of its own
    float *scratch;           // [B, H, T]: room for each query's delta = d_out . out
    Array d_out, out;         // [B, T, H, D]
    const float *log_sum_exp; // [B, H, T]
    AttentionInput in;
} AttentionBackward;

// out[i] = in[i] * mask(first_element + i) + addend[i]. It is its own backward pass.
typedef struct {
    Array out;    // [count]; may be `in`
    Array in;     // [count]
    Array addend; // [count], optional
    int64_t count, first_element;
    DropoutMask mask;
} Dropout;

// out[i] = in[places[i]], a row at a time. The backward pass is out[places[i]] = in[i], and does
// not touch the other rows. fp32 keeps its bits, so it can carry ids.
typedef struct {
    Array out, in;         // [count, width] and [N, width], or backward the reverse; of one format
    const int32_t *places; // [count], all different; count > 0
    int64_t count, width;
    bool is_backward;
} Gather;

// losses[n] = -log softmax(logits[n])[targets[n]]. Unless gradient_scale is 0, the logits are
// replaced by their gradient: (softmax - one_hot(target)) * gradient_scale.
// A target of NOT_SCORED (core/rows.h) has a loss and a gradient of zero, whatever its logits are.
typedef struct {
    float *losses;          // [N]
    Array logits;           // [N, V], with rows `stride` apart; the padding is not touched
    const int32_t *targets; // [N]
    int64_t tokens, vocab, stride;
    float gradient_scale;
} CrossEntropy;
