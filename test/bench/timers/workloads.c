#include "test/bench/timers/workloads.h"

#include <stdlib.h>

#include "core/error.h"
#include "core/heap.h"

const char *const product_names[PRODUCT_COUNT] = {"y", "dx", "dW"};

Array workload_array(const Backend *backend, int64_t count, Format format) {
    int64_t bytes = count * format_bytes(format);
    Array device = {backend->allocate(SPACE_DEVICE, bytes), format};
    if (!device.data) fail("%s has too little free memory for the benchmark", backend->name);
    Array host = {heap_allocate(bytes, 1), format};
    for (int64_t i = 0; i < count; i++) array_store(host, i, (float)(i * 7919 % 1009 - 504) / 4096);
    backend->copy_now(device.data, host.data, bytes);
    free(host.data);
    return device;
}

Linear workload_linear(const Case *shape, int number, int64_t loss_tokens) {
    int64_t tokens = shape->rows * shape->seq_len;
    int64_t width = shape->width;
    Linear layers[LINEAR_COUNT] = {
        {"qkv", tokens, width, .out = 3 * width},
        {"attention out", tokens, width, .out = width},
        {"mlp up", tokens, width, 4 * width, .forward = EPILOGUE_GELU},
        {"mlp down", tokens, 4 * width, width, .backward = EPILOGUE_GELU_BACKWARD},
        {"logits", loss_tokens, width, shape->vocab, .tied = true},
    };
    return layers[number];
}

Matmul workload_matmul(Linear layer, Product product, Array matrix,
                       const Array activations[ACTIVATION_COUNT]) {
    int64_t y_stride = round_up(layer.out, 16);
    int64_t w_stride = layer.tied ? layer.in : layer.out;
    Array x = activations[0];
    Array y = activations[1];
    Array result = activations[2];
    Array gelu_in = activations[3];
    StoreRounding rounding = {.stochastic = true};
    Matmul products[] = {
        {result, x, matrix, layer.tied ? MATMUL_A_BT : MATMUL_A_B, layer.tokens, layer.out,
         layer.in, y_stride, layer.in, w_stride, .epilogue = layer.forward, .gelu_in = gelu_in},
        {result, y, matrix, layer.tied ? MATMUL_A_B : MATMUL_A_BT, layer.tokens, layer.in,
         layer.out, layer.in, y_stride, w_stride, .epilogue = layer.backward, .gelu_in = gelu_in},
        {matrix, x, y, MATMUL_AT_B, layer.in, layer.out, layer.tokens, w_stride, layer.in, y_stride,
         .rounding = rounding},
        {matrix, y, x, MATMUL_AT_B, layer.out, layer.in, layer.tokens, w_stride, y_stride, layer.in,
         .rounding = rounding}, // a tied layer's dW
    };
    return products[product + (product == PRODUCT_DW && layer.tied)];
}

// The FLOPs counted are those of the unmasked half: two products forward and five backward.
AttentionWork workload_attention(const Case *shape, const Array activations[ACTIVATION_COUNT],
                                 float *statistics) {
    int64_t heads = shape->heads;
    int64_t size = shape->width / heads;
    AttentionInput in = {qkv_of_fused(activations[0], heads, heads, size),
                         shape->rows,
                         shape->seq_len,
                         heads,
                         .key_heads = heads,
                         .head_size = size};
    Qkv d_qkv = qkv_of_fused(activations[3], heads, heads, size);
    float *scratch = statistics + shape->rows * shape->heads * shape->seq_len;
    int64_t product = shape->rows * shape->seq_len * (shape->seq_len + 1) * shape->width;
    return (AttentionWork){
        .forward = {activations[2], statistics, .in = in},
        .backward = {d_qkv, scratch, activations[1], activations[2], statistics, in},
        .forward_flops = 2 * product,
        .backward_flops = 5 * product,
    };
}
