// A family of models, such as GPT-2: one table of an architecture's tensors, layer and config keys.
// The layer loop, the memory plan, the initialization, config.json and --model all read it, so a
// new architecture is a file like model/gpt2.c, and a row in model/families.c.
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

typedef enum { NORM_LAYER, NORM_RMS } NormKind;

typedef enum {
    // Keys that set a field of the shape.
    CONFIG_SIZE,         // one of its numbers
    CONFIG_SIZE_ALIAS,   // another name for a size, which takes precedence; not written
    CONFIG_SIZE_COPY,    // a size again, for other programs; not read
    CONFIG_DERIVED_SIZE, // a size that follows from the others if it is null
    CONFIG_EPSILON,      // the epsilon of every norm
    CONFIG_OPTION,       // a bool of the shape, which is true if the key's value equals `is_on`
    CONFIG_OPTION_ALIAS, // a second bool that the same key sets; not written
    CONFIG_PADDING,      // the padding token; not written

    // Keys that are read together with others, by data/checkpoint/config_positions.c.
    CONFIG_ROTARY,
    CONFIG_WINDOW,          // a sliding window, unless the key is null
    CONFIG_SWITCHED_WINDOW, // the same, if some layer is said to use it

    // Keys that may have only one value here.
    CONFIG_WIDTH_MULTIPLE, // must be `number` times the width; it is not written
    CONFIG_TEXT,           // must be one of `texts`, of which the first is written
    CONFIG_NUMBER,         // must be `number`
    CONFIG_SWITCH,         // must be `is_on`
    CONFIG_RARE_SWITCH,    // likewise, but not written

    CONFIG_DROPOUT, // is written from --dropout, and not read
} ConfigKind;

// A key of config.json. One that is absent or null has the family's default.
typedef struct {
    const char *name;
    ConfigKind kind;
    size_t field; // of a size or an option: its offset in ModelShape
    const char *texts[5];
    float number;
    bool is_on;
    const char *wanted;        // for the error message: the value that is required
    const Family *only_for[2]; // which of the families that share the list have it; none means all
} ConfigKey;

struct Family {
    const char *name; // for messages
    const NamedShape *shapes;
    int shape_count;

    // Calls model_add_module and model_add_layers, in the order of the forward pass.
    void (*add_modules)(Model *model);
    NormKind norm_kind;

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
    const char *name_prefix; // before all tensors' names but the head's; users may leave it out
    bool keeps_prefix;       // the names that we save have it too, unlike GPT-2's
    // What may follow that prefix, up to a NULL. In a file, anything may stand before one of these.
    const char *const *top_modules;
    bool (*is_buffer)(const char *name); // a tensor that files hold, but that is no parameter
    const char *token_table_name;
    const char *pattern_examples; // for a --freeze that matches nothing
};
