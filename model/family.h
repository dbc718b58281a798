// A family of models, such as GPT-2: one table of an architecture's tensors, layer and config keys.
// The layer loop, the memory plan, the initialization, config.json and --model all read it, so a
// new architecture is a file like model/gpt2.c, and a row in model/families.c.
//
// The shared code still assumes these of every family, and one that differs must change it:
//
//   model/pass.c         a learned position table, a final layer norm, and a tied head
//   model/shape.h        five sizes; any other key of config.json has a fixed value
//   model/modules.c      q, k and v in one array, with equally many heads
//   core/operations.h    layer norm and GELU; there is no RMSNorm, rotary embedding or gated MLP
#pragma once

#include "core/format.h"
#include "model/shape.h"

typedef struct Model Model;           // model/model.h
typedef struct TokenArena TokenArena; // model/activations.h
typedef struct Pass Pass;             // model/pass_context.h

// A choice of --model.
typedef struct {
    const char *name;
    ModelShape shape; // a vocabulary of 0 is the tokenizer's
} NamedShape;

typedef enum {
    CONFIG_SIZE,           // one of the shape's numbers
    CONFIG_SIZE_ALIAS,     // another name for a size, which takes precedence; not written
    CONFIG_SIZE_COPY,      // a size again, for other programs; not read
    CONFIG_WIDTH_MULTIPLE, // must be `number` times the width; it is not written
    CONFIG_TEXT,           // must be one of `texts`, of which the first is written
    CONFIG_NUMBER,         // must be `number`
    CONFIG_SWITCH,         // must be `is_on`
    CONFIG_DROPOUT,        // is written from --dropout, and not read
} ConfigKind;

// A key of config.json. One that is absent or null has the family's default.
typedef struct {
    const char *name;
    ConfigKind kind;
    size_t field; // of a size: its offset in ModelShape
    const char *texts[5];
    float number;
    bool is_on;
    const char *wanted; // for the error message: the value that is required
} ConfigKey;

struct Family {
    const char *name; // for messages
    const NamedShape *shapes;
    int shape_count;

    // Calls model_add_module and model_add_layers, in the order of the forward pass.
    void (*add_modules)(Model *model);

    // What a layer keeps for its backward pass, and that pass's own buffers. Each is a struct that
    // the family defines: here are its size, and the function that allocates its buffers.
    size_t activations_bytes, gradients_bytes;
    void (*take_activations)(void *activations, const TokenArena *arena);
    void (*take_gradients)(void *gradients, const TokenArena *arena);

    // From the layer's input to the next layer's.
    void (*layer_forward)(const Pass *pass, int64_t layer);
    // For --recompute: recomputes the layer's activations, but not its output.
    void (*layer_recompute)(const Pass *pass, int64_t layer);
    // d.stream enters as the gradient of the layer's output, and leaves as that of its input.
    void (*layer_backward)(const Pass *pass, int64_t layer);

    // The model as Hugging Face's transformers saves it.
    const char *model_type, *class_name;
    const ModelShape *default_shape;
    const ConfigKey *config_keys; // in the order in which they are written
    int config_key_count;
    const char *name_prefix; // which users may put before a tensor's name
    // What a tensor's name may begin with, up to a NULL. In a file, what stands before is a prefix.
    const char *const *top_modules;
    bool (*is_buffer)(const char *name); // a tensor that files hold, but that is no parameter
    const char *token_table_name;
    const char *pattern_examples; // for a --freeze that matches nothing
};
