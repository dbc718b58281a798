// What fixes a model's tensors and its answers: its sizes, a few switches, and the family that
// gives them their meaning.
#pragma once

#include "core/rotary.h"

typedef struct Family Family; // model/family.h

typedef struct {
    int64_t layers;  // L
    int64_t heads;   // H
    int64_t width;   // C: the length of one token's vector
    int64_t context; // the most positions in a row
    int64_t vocab;   // V
    const Family *family;

    // GPT-2 leaves all that follows at zero.
    int64_t key_heads; // K, which divides H; read it through shape_key_heads
    int64_t head_size; // D; read it through shape_head_size
    int64_t mlp_width; // F
    float norm_epsilon;
    RotaryFrequencies rotary;
    bool has_qkv_bias, has_attention_out_bias, has_mlp_bias;
    bool has_qk_norm; // an RMSNorm on each head of q and of k
    bool is_untied;   // the head has a matrix of its own, and does not use the token table
    bool has_padding; // as in torch.nn.Embedding, a look-up of this token has no gradient
    int32_t padding_token;
    bool is_windowed; // the context is a sliding window, which is shorter than the config's own
} ModelShape;

// Whether positions rotate q and k, in place of a learned table. No tensor's size then depends on
// the context.
static inline bool shape_is_rotary(const ModelShape *shape) {
    return shape->rotary.theta > 0;
}

static inline int64_t shape_key_heads(const ModelShape *shape) {
    return shape->key_heads > 0 ? shape->key_heads : shape->heads;
}

static inline int64_t shape_head_size(const ModelShape *shape) {
    return shape->head_size > 0 ? shape->head_size : shape->width / shape->heads;
}
