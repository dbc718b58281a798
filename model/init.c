#include "model/init.h"

#include <math.h>
#include <stdlib.h>

#include "core/heap.h"
#include "core/team.h"

#define DEVIATION 0.02F

typedef struct {
    uint64_t seed;
    const Model *model;
    SourceTensor tensors[];
} Init;

// Box and Muller's transform: each pair of uniform numbers gives a pair of normal ones.
static void draw_four_normals(float normals[4], RandomKey key, int64_t call) {
    RandomBits bits = random_bits(key, (uint64_t)call);
    for (int i = 0; i < 4; i += 2) {
        float radius = sqrtf(-2.0F * logf((float)random_uniform(bits.word[i])));
        float angle = (float)(2 * M_PI * random_uniform(bits.word[i + 1]));
        normals[i] = radius * cosf(angle);
        normals[i + 1] = radius * sinf(angle);
    }
}

// The elements of a matrix from `first` to `end`.
typedef struct {
    float *out;
    RandomKey key;
    float deviation;
    int64_t first, end;
} Drawing;

static void draw_four(const void *context, int64_t nth_call) {
    const Drawing *all = context;
    int64_t call = all->first / 4 + nth_call;
    float normals[4];
    draw_four_normals(normals, all->key, call);
    for (int64_t i = larger(all->first, call * 4); i < smaller(all->end, call * 4 + 4); i++)
        all->out[i - all->first] = all->deviation * normals[i % 4];
}

static bool read_init(void *out, const TensorSource *source, int tensor, int64_t offset,
                      int64_t bytes, Error *error) {
    (void)error;
    const Init *init = source->context;
    TensorRole role = init->model->tensors[tensor].role;
    float *values = out;
    int64_t count = bytes / (int64_t)sizeof(float);
    if (role == ROLE_NORM || role == ROLE_BIAS) {
        for (int64_t i = 0; i < count; i++) values[i] = role == ROLE_NORM ? 1.0F : 0.0F;
        return true;
    }
    float deviation = DEVIATION;
    if (role == ROLE_RESIDUAL_MATRIX) deviation /= sqrtf(2.0F * (float)init->model->shape.layers);
    RandomKey key = {.seed = init->seed, .purpose = RANDOM_INIT, .tensor = (uint32_t)tensor};
    int64_t first = offset / (int64_t)sizeof(float);
    team_for(divide_up(first % 4 + count, 4), draw_four,
             &(Drawing){values, key, deviation, first, first + count});
    return true;
}

TensorSource init_open(const Model *model, uint64_t seed) {
    Init *init = heap_allocate(1, sizeof(Init) + model->tensor_count * sizeof(SourceTensor));
    init->seed = seed;
    init->model = model;
    for (int i = 0; i < model->tensor_count; i++)
        init->tensors[i] = source_tensor_like(&model->tensors[i], ELEMENT_FP32);
    return (TensorSource){.origin = "the random start",
                          .tensors = init->tensors,
                          .count = model->tensor_count,
                          .read = read_init,
                          .context = init};
}

void init_close(TensorSource *source) {
    free(source->context);
}
