// An optimizer is a choice on independent axes. A preset only sets the axes.
#pragma once

#include "core/format.h"

// The most precise copy of the weights, to which the update goes.
typedef enum {
    MASTER_FP32,  // an fp32 copy; fp32 weights on the device are their own
    MASTER_BF16,  // the bf16 weights themselves
    MASTER_KAHAN, // the bf16 weights, and a bf16 residual that keeps what rounding dropped
    MASTER_COUNT
} Master;

// How a moment is stored.
typedef enum {
    ENCODING_FP32,
    ENCODING_BF16,
    ENCODING_8BIT,
    ENCODING_4BIT,
    ENCODING_4BIT_BLOCK, // second moment only
    ENCODING_FACTORED,   // second moment only
    ENCODING_NONE,       // first moment only
    ENCODING_COUNT
} Encoding;

// Where the masters and moments live.
typedef enum {
    PLACEMENT_DEVICE,
    PLACEMENT_HOST, // in RAM, updated by the CPU
    PLACEMENT_SWAP, // in pinned RAM, sent to the device and back for each update
    PLACEMENT_DISK, // in a file, updated by the CPU
    PLACEMENT_COUNT
} Placement;

typedef enum {
    ROUNDING_AUTO,       // bf16 stochastically, codes to nearest
    ROUNDING_NEAREST,    // both to nearest
    ROUNDING_STOCHASTIC, // bf16 and the first moment's codes stochastically
    ROUNDING_COUNT
} Rounding;

typedef struct {
    Format precision; // of the weights that the passes read
    Format grads;
    Master master;
    Encoding moment1, moment2;
    Placement state;
} Variant;

// What --swap-keys can name. A moment's scales go with it, and Kahan's residual with the master.
typedef enum { SWAP_MASTER, SWAP_M, SWAP_V, SWAP_VMAX, SWAP_KEY_COUNT } SwapKey;

// The numbers and switches of the update rule.
typedef struct {
    double beta1, beta2, eps, weight_decay;
    double clip; // the largest global norm; 0 is off
    bool decay_all, l2, amsgrad, maximize, no_bias_correction;
} RuleSettings;

typedef struct {
    Variant variant;
    RuleSettings rule;
    uint64_t seed;
    int64_t rank, ranks; // the state is sharded if there are several; optim/shard.h
    bool release_grads;
    Rounding rounding;
    int64_t quantize_above;  // a tensor of at most this many elements is not quantized
    int64_t swap_batches;    // the least number of batches in which state is swapped
    int64_t swap_min_size;   // a tensor of fewer elements is not swapped
    unsigned swap_keys;      // bit k is set if SwapKey k is swapped
    double offload_fraction; // the share of the state that leaves the device
    double disk_fraction;    // the share of that which goes to a file, under --state disk
    const char *disk_folder; // for that file; it exists by the time the optimizer starts
    int64_t batch_bytes;     // the most that one staged batch may hold
} OptimizerSettings;

// Whether each layer is updated during the backward pass, as soon as its gradient is made.
static inline bool optimizer_updates_early(const OptimizerSettings *settings) {
    Placement state = settings->variant.state;
    return settings->release_grads && (state == PLACEMENT_DEVICE || state == PLACEMENT_SWAP);
}
