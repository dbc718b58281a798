// The plan of one tensor: how its state is encoded, where each of its arrays lives, and who updates
// it. Everything else in the optimizer follows the plan, and looks at no setting of the variant.
#pragma once

#include "core/arena.h"
#include "core/tensor.h"
#include "optim/disk_file.h"
#include "optim/kernels.h"
#include "optim/placement.h"

// The arrays that an update touches: each StateArray, and these.
enum {
    ARRAY_GRADIENT = STATE_ARRAY_COUNT,
    ARRAY_WEIGHTS, // absent if the weights are the master
    ARRAY_COUNT
};

// Where an array is between updates.
typedef struct {
    Space space;
    char *data;        // NULL for an absent array, and until the arena is committed
    FileArray on_disk; // in place of `data`, once the optimizer has started
} Home;

static inline bool home_exists(Home home) {
    return home.data != NULL || home.on_disk.file != NULL;
}

typedef struct {
    const Tensor *tensor;
    int number; // the tensor's place in the list
    Recipe recipe;
    float decay;
    Placement placement;
    Format weights_format, gradient_format;
    bool weights_are_master; // so of a frozen tensor too, which has no other array
    Home homes[ARRAY_COUNT];
    char *gradient; // where the backward pass writes: its home, or a slot of optim/release.h
    bool gradient_is_released;
    // With the updater, if the second moment has Margins. A step reads the first pair and makes the
    // second, and they change places only if the step is applied.
    Home row, column, next_row, next_column, row_mean;
} TensorPlan;

// A plan for each tensor. Release with free().
TensorPlan *plan_tensors(const OptimizerSettings *settings, const Tensor *tensors, int count);
void plan_layout(TensorPlan *plan, Arena *arena);

// Zeroes the moments, the residual and the margins. A new file is zero already.
void plan_zero_state(const TensorPlan *plan, const Backend *device);

// The bytes of an array's first `count` elements, or 0 if the tensor has no such array.
int64_t plan_array_bytes(const TensorPlan *plan, int array, int64_t count);

// The same, but 0 unless the array's home is a file.
int64_t plan_file_bytes(const TensorPlan *plan, int array, int64_t count);

// The line of the memory plan that an array belongs to.
Use plan_array_use(int array);

// Whether the array must cross between the device and the host to meet its updater.
bool plan_array_travels(const TensorPlan *plan, int array);

// Chunks start at multiples of this many elements.
int64_t plan_chunk_unit(const TensorPlan *plan);

Format plan_master_format(const TensorPlan *plan);

bool plan_has_margins(const TensorPlan *plan);
void plan_zero_next_margins(const TensorPlan *plan, const Backend *device);
void plan_accept_next_margins(TensorPlan *plan);

// Copies between a home and any host memory, between steps.
void home_read(void *out, const Backend *device, Home home, int64_t offset, int64_t bytes);
void home_write(Home home, const Backend *device, int64_t offset, const void *in, int64_t bytes);
