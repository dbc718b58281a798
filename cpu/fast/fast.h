// The tuned kernels, written once with the primitives of cpu/fast/vector.h. Each kernels_TARGET.c
// includes its own vector_TARGET.h, this file and a header of pairs, and so compiles a copy for its
// instruction set.
#pragma once

#include "cpu/fast/attention.h"
#include "cpu/fast/matmul/matmul.h"
#include "cpu/fast/norms.h"
#include "cpu/fast/rows.h"
#include "cpu/fast/swiglu.h"

static void fast_install(Backend *table) {
    table->layer_norm = fast_layer_norm;
    table->layer_norm_backward = fast_layer_norm_backward;
    table->rms_norm = fast_rms_norm;
    table->rms_norm_backward = fast_rms_norm_backward;
    table->rotate = fast_rotate;
    table->swiglu = fast_swiglu;
    table->swiglu_backward = fast_swiglu_backward;
    table->matmul = fast_matmul;
    table->bias_backward = fast_bias_backward;
    table->attention = fast_attention;
    table->attention_backward = fast_attention_backward;
    table->dropout = fast_dropout;
    table->cross_entropy = fast_cross_entropy;
}
