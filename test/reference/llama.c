#include "test/reference/llama.h"

#include <complex.h>
#include <stdlib.h>
#include <string.h>

#include "core/heap.h"
#include "core/rows.h"

// The pass takes one position at a time, and uses up the tensors in the order of their list.
typedef struct {
    ModelShape shape;
    double *const *next;
    int64_t position;
} Walk;

static double inner_product(const double *a, const double *b, int64_t count) {
    double sum = 0;
    while (count-- > 0) sum += *a++ * *b++;
    return sum;
}

static void normalize(double *out, const double *in, Walk *walk, int64_t rows, int64_t width) {
    const double *gain = *walk->next++;
    for (int64_t first = 0; first < rows * width; first += width) {
        double mean_square = inner_product(in + first, in + first, width) / (double)width;
        for (int64_t c = 0; c < width; c++)
            out[first + c] =
                gain[c] * in[first + c] / sqrt(mean_square + (double)walk->shape.norm_epsilon);
    }
}

static void project(double *out, const double *in, Walk *walk, int64_t inputs, int64_t outputs,
                    bool has_bias) {
    const double *matrix = *walk->next++;
    const double *bias = has_bias ? *walk->next++ : NULL;
    for (int64_t o = 0; o < outputs; o++)
        out[o] = inner_product(matrix + o * inputs, in, inputs) + (bias ? bias[o] : 0);
}

// Queries or keys. A pair is a complex number, which its position turns.
static void make_heads(double *out, const double *in, Walk *walk, int64_t heads) {
    const ModelShape *shape = &walk->shape;
    int64_t size = shape_head_size(shape), half = size / 2;
    project(out, in, walk, shape->width, heads * size, shape->has_qkv_bias);
    if (shape->has_qk_norm) normalize(out, out, walk, heads, size);
    for (double *head = out; head < out + heads * size; head += size) {
        for (int64_t j = 0; j < half; j++) {
            double wavelength = pow(shape->rotary.theta, (double)j / (double)half);
            double complex turn = cexp((double complex)I * (double)walk->position / wavelength);
            double complex pair = (head[j] + (double complex)I * head[j + half]) * turn;
            head[j] = creal(pair);
            head[j + half] = cimag(pair);
        }
    }
}

// `cache` is [positions, 2, K, D].
static void attend(double *out, const double *q, const double *cache, const Walk *walk) {
    int64_t size = shape_head_size(&walk->shape), key_heads = shape_key_heads(&walk->shape);
    for (int64_t head = 0; head < walk->shape.heads; head++, out += size, q += size) {
        const double *k = cache + head * key_heads / walk->shape.heads * size;
        double total = 0;
        memset(out, 0, size * sizeof *out);
        for (int64_t t = 0; t <= walk->position; t++, k += 2 * key_heads * size) {
            double weight = exp(inner_product(q, k, size) / sqrt((double)size));
            for (int64_t i = 0; i < size; i++) out[i] += weight * k[key_heads * size + i];
            total += weight;
        }
        for (int64_t i = 0; i < size; i++) out[i] /= total;
    }
}

static void run_layer(double *x, double *cache, Walk *walk) {
    const ModelShape *shape = &walk->shape;
    int64_t c = shape->width, f = shape->mlp_width, hd = shape->heads * shape_head_size(shape);
    int64_t kd = shape_key_heads(shape) * shape_head_size(shape), most = larger(f, hd);
    double *h = heap_allocate(c + 2 * most, sizeof(double)), *a = h + c, *b = a + most;
    double *k = cache + walk->position * 2 * kd;
    normalize(h, x, walk, 1, c);
    make_heads(a, h, walk, shape->heads);
    make_heads(k, h, walk, shape_key_heads(shape));
    project(k + kd, h, walk, c, kd, shape->has_qkv_bias);
    attend(b, a, cache, walk);
    project(h, b, walk, hd, c, shape->has_attention_out_bias);
    for (int64_t i = 0; i < c; i++) x[i] += h[i];

    normalize(h, x, walk, 1, c);
    project(a, h, walk, c, f, shape->has_mlp_bias);
    project(b, h, walk, c, f, shape->has_mlp_bias);
    for (int64_t i = 0; i < f; i++) b[i] *= a[i] / (1 + exp(-a[i]));
    project(h, b, walk, f, c, shape->has_mlp_bias);
    for (int64_t i = 0; i < c; i++) x[i] += h[i];
    free(h);
}

double reference_llama_loss(double *logits, ModelShape shape, double *const *weights,
                            const int32_t *inputs, const int32_t *targets, int64_t seq_len) {
    int64_t cache_size = seq_len * 2 * shape_key_heads(&shape) * shape_head_size(&shape);
    double *x = heap_allocate(shape.width + shape.layers * cache_size, sizeof(double));
    double loss = 0;
    for (int64_t t = 0; t < seq_len; t++) {
        Walk walk = {shape, weights + 1, t};
        memcpy(x, weights[0] + inputs[t] * shape.width, shape.width * sizeof *x);
        for (int64_t i = 0; i < shape.layers; i++)
            run_layer(x, x + shape.width + i * cache_size, &walk);
        normalize(x, x, &walk, 1, shape.width);
        if (!shape.is_untied) walk.next = weights;
        project(logits, x, &walk, shape.width, shape.vocab, false);
        double total = 0;
        for (int64_t v = 0; v < shape.vocab; v++) total += exp(logits[v]);
        if (targets[t] != NOT_SCORED) loss += log(total) - logits[targets[t]];
    }
    free(x);
    return loss;
}
