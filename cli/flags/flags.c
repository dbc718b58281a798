#include "cli/flags/flags.h"

#include "data/checkpoint/model_folder.h"
#include "model/families.h"
#include "optim/math/encoding.h"
#include "optim/presets.h"
#include "optim/shadow/diagnosis.h"

const CommandInfo commands[COMMAND_COUNT] = {
    [COMMAND_TRAIN] = {"train", "[flags]",
                       "Trains a GPT; with no flags, a small one on the built-in text.", NULL, 0,
                       0},
    [COMMAND_COMPARE] =
        {"compare", "compare --optimizers A,B,... | --variant FLAGS... [flags]",
         "Trains variants from the same weights on the same batches, and compares them.", NULL, 0,
         0},
    [COMMAND_PLAN] = {"plan", "plan [--budget SIZE] [flags]",
                      "Prints the memory that a run would take, or what fits in a budget.", NULL, 0,
                      0},
    [COMMAND_PLOT] = {"plot", "plot RUN... --out FILE.svg",
                      "Draws the losses and diagnostics of runs, as SVG or PNG.", "RUN", 1,
                      INT32_MAX},
    [COMMAND_SAMPLE] = {"sample", "sample MODEL [flags]",
                        "Prints a prompt and the text that a model writes after it.", "MODEL", 1,
                        1},
    [COMMAND_CHAT] = {"chat", "chat MODEL [flags]",
                      "Holds a conversation with a model; piped, it takes one turn a line.",
                      "MODEL", 1, 1},
    [COMMAND_EVAL] = {"eval", "eval MODEL --data PATH [flags]",
                      "Prints a model's loss and perplexity over all of the data.", "MODEL", 1, 1},
    [COMMAND_TOKENIZE] =
        {"tokenize", "tokenize --tokenizer DIR --data PATH --out FILE",
         "Writes the data's tokens as an llm.c shard; --out - prints them, one a line.", NULL, 0,
         0},
    [COMMAND_EXPORT] = {"export", "export MODEL --out FILE.gguf|DIR [flags]",
                        "Writes a model for llama.cpp and Ollama, or as a Hugging Face folder.",
                        "MODEL", 1, 1},
    [COMMAND_INFO] = {"info", "info [flags]",
                      "Prints the version, and what this build and this machine have.", NULL, 0, 0},
    [COMMAND_CHECK] = {"check", "check [flags]",
                       "Holds the device's kernels to the CPU's plain ones, and times them.", NULL,
                       0, 0},
};

const char *const group_names[GROUP_COUNT] = {
    [GROUP_DATA] = "Data",       [GROUP_MODEL] = "Model",         [GROUP_SAMPLING] = "Sampling",
    [GROUP_RUN] = "Run",         [GROUP_SCHEDULE] = "Schedule",   [GROUP_RULE] = "Update rule",
    [GROUP_VARIANT] = "Variant", [GROUP_PLACEMENT] = "Placement", [GROUP_MACHINE] = "Machine",
    [GROUP_OUTPUT] = "Output",
};

// The names of each flag's choices.

static const char *order_choice(int value) {
    return value == ROWS_SHUFFLED ? "shuffled" : value == ROWS_SEQUENTIAL ? "sequential" : NULL;
}

static const char *train_on_choice(int value) {
    return value == TRAIN_ON_ANSWERS ? "answers" : value == TRAIN_ON_ALL ? "all" : NULL;
}

static const char *data_format_choice(int value) {
    return value < DATA_FORMAT_COUNT ? data_format_names[value] : NULL;
}

static const char *model_choice(int value) {
    return families_named_shape(value) ? families_named_shape(value)->name : NULL;
}

static const char *schedule_choice(int value) {
    return value < SCHEDULE_COUNT ? schedule_names[value] : NULL;
}

static const char *preset_choice(int value) {
    return value < PRESET_COUNT ? presets[value].name : NULL;
}

static const char *optimizer_choice(int value) {
    return value == PRESET_AUTO ? "auto" : preset_choice(value);
}

static const char *precision_choice(int value) {
    return value < FORMAT_COUNT ? format_name((Format)value) : NULL;
}

static const char *master_choice(int value) {
    return value < MASTER_COUNT ? master_names[value] : NULL;
}

static const char *moment1_choice(int value) {
    return encoding_is_for((Encoding)value, FOR_M) ? encoding_names[value] : NULL;
}

static const char *moment2_choice(int value) {
    return encoding_is_for((Encoding)value, FOR_V) ? encoding_names[value] : NULL;
}

static const char *state_choice(int value) {
    return value < PLACEMENT_COUNT ? placement_names[value] : NULL;
}

static const char *weights_choice(int value) {
    return value < TIER_COUNT ? tier_names[value] : NULL;
}

static const char *rounding_choice(int value) {
    return value < ROUNDING_COUNT ? rounding_names[value] : NULL;
}

static const char *swap_key_choice(int value) {
    return value < SWAP_KEY_COUNT ? swap_key_names[value] : NULL;
}

static const char *isa_choice(int value) {
    return value < ISA_COUNT ? isa_names[value] : value == ISA_AUTO ? "auto" : NULL;
}

static const char *matmul_choice(int value) {
    static const char *const names[MATMUL_CHOICES] = {"own", "cublas", "bf16"};
    return value < MATMUL_CHOICES ? names[value] : NULL;
}

static const char *measure_choice(int value) {
    return value < MEASURE_COUNT ? measure_names[value] : NULL;
}

static const char *dtype_choice(int value) {
    return value < EXPORT_TYPE_COUNT ? export_type_name((ExportType)value) : NULL;
}

enum {
    COMPARE = 1U << COMMAND_COMPARE,
    PLAN = 1U << COMMAND_PLAN,
    PLOT = 1U << COMMAND_PLOT,
    ONE_RUN = 1U << COMMAND_TRAIN | PLAN,
    TRAIN = ONE_RUN | COMPARE, // every command that describes training
    SAMPLE = 1U << COMMAND_SAMPLE,
    CHAT = 1U << COMMAND_CHAT,
    WRITERS = SAMPLE | CHAT,
    EVAL = 1U << COMMAND_EVAL,
    TOKENIZE = 1U << COMMAND_TOKENIZE,
    READERS = TRAIN | EVAL | TOKENIZE,
    EXPORT = 1U << COMMAND_EXPORT,
    INFO = 1U << COMMAND_INFO,
    CHECK = 1U << COMMAND_CHECK,
    MODEL_COMMANDS = TRAIN | WRITERS | EVAL,
    ON_A_DEVICE = MODEL_COMMANDS | CHECK,
    ALL_COMMANDS = (1U << COMMAND_COUNT) - 1,
};

// With the checks in cli/flags/resolve.c, these limits keep every size within int64_t and every
// counter within its field of RandomKey.
#define MOST_STEPS 2e9
#define MOST_WIDTH 65536
#define MOST_ROWS 1048576
#define MOST_PASSES 65536
#define MOST_EXACT 9007199254740991.0 // 2^53 - 1: any reader of JSON gets it back exactly
#define MOST_FLOAT 1e38

// A field that is not of the flag's type does not compile.
// NOLINTBEGIN(bugprone-macro-parentheses): a type and a member's name cannot have them
#define FIELD(member, c_type)                                                                      \
    .offset = _Generic(((Settings *)NULL)->member, c_type : offsetof(Settings, member))
#define ENUM_FIELD(member)                                                                         \
    .offset = _Generic(((Settings *)NULL)->member, int                                             \
                       : offsetof(Settings, member), unsigned                                      \
                       : offsetof(Settings, member))
// NOLINTEND(bugprone-macro-parentheses)

#define SWITCH(member) FIELD(member, bool), .type = TYPE_SWITCH
#define INTEGER(member, ...)                                                                       \
    FIELD(member, int64_t), .type = TYPE_INTEGER, .placeholder = "N",                              \
                            .range = {.least = __VA_ARGS__}
#define REAL(member, ...)                                                                          \
    FIELD(member, double), .type = TYPE_REAL, .placeholder = "X", .range = {.least = __VA_ARGS__}
#define REALS(member, ...)                                                                         \
    FIELD(member, RealList), .type = TYPE_REALS, .placeholder = "A,B,...",                         \
                             .range = {.least = __VA_ARGS__}
#define FRACTION(member) REAL(member, 0, 1, .below_most = true)
#define CHOICE(member, names)                                                                      \
    ENUM_FIELD(member), .type = TYPE_CHOICE, .placeholder = "NAME", .choice = (names)
#define CHOICES(member, names)                                                                     \
    FIELD(member, ChoiceList), .type = TYPE_CHOICES, .placeholder = "A,B,...", .choice = (names)
#define SIZE(member)                                                                               \
    FIELD(member, int64_t), .type = TYPE_SIZE, .placeholder = "SIZE",                              \
                            .range = {.least = 1, MOST_EXACT}
#define PATTERNS(member) FIELD(member, TextList), .type = TYPE_PATTERNS, .placeholder = "GLOB"
#define TEXT(member) FIELD(member, char *), .type = TYPE_TEXT, .placeholder = "TEXT"
#define TEXTS(member) FIELD(member, TextList), .type = TYPE_TEXTS, .placeholder = "TEXT"
#define PATH(member, word) FIELD(member, char *), .type = TYPE_PATH, .placeholder = (word)
#define PATHS(member) FIELD(member, TextList), .type = TYPE_PATHS, .placeholder = "PATH"
#define DEVICE(member) FIELD(member, DeviceChoice), .type = TYPE_DEVICE, .placeholder = "NAME"

// A saved run that lacks a flag takes the flag's default, so a new flag's default must be what
// the program did before, and a name never changes.
// clang-format off
const Flag flags[] = {
    {"data", GROUP_DATA, READERS, PATHS(data.paths),
     .help = "a file, folder or glob to read, or - for stdin; repeatable"},
    {"val-data", GROUP_DATA, TRAIN, PATHS(data.val_paths), .saves_one_bare = true,
     .help = "the text to validate on, in place of the tail of the data; repeatable"},
    {"val-fraction", GROUP_DATA, TRAIN, FRACTION(data.val_fraction), .initial = "0.1",
     .help = "the tail of the data that is kept for validation; 0 is none"},
    {"order", GROUP_DATA, TRAIN, CHOICE(data.order, order_choice), .initial = "shuffled",
     .help = "the order of the rows"},
    {"tokenizer", GROUP_DATA, MODEL_COMMANDS | TOKENIZE | EXPORT, PATH(data.tokenizer, "bytes|DIR"),
     .keywords = {"bytes"}, .derived = "the model's own, else bytes",
     .help = "how text becomes tokens: bytes, or the tokenizer of a folder or hf:OWNER/NAME"},
    {"data-format", GROUP_DATA, READERS, CHOICE(data.format, data_format_choice), .initial = "auto",
     .help = "how the files are read"},
    {"text-key", GROUP_DATA, READERS, TEXT(data.text_key), .initial = "text",
     .help = "the member of each record, or the column of a table, that holds the text"},
    {"image-size", GROUP_DATA, TRAIN, INTEGER(data.image_size, 2, PALETTE_MAX_SIDE),
     .derived = "16, or the model's",
     .help = "images are shrunk to N x N, which is then the context"},
    {"chat-template", GROUP_DATA, READERS | CHAT, PATH(data.chat_template, "FILE|chatml|plain"),
     .keywords = {"chatml", "plain"}, .derived = "the model's own",
     .help = "how a chat becomes text; it is saved with each checkpoint"},
    {"chat-date", GROUP_DATA, READERS | CHAT, FIELD(data.chat_date, char *), .type = TYPE_TEXT,
     .placeholder = "YYYY-MM-DD", .derived = "today, or the day that the run began",
     .help = "the date for a chat template that prints one"},
    {"train-on", GROUP_DATA, READERS, CHOICE(data.train_on, train_on_choice), .initial = "answers",
     .help = "which tokens of a chat are scored"},

    {"model", GROUP_MODEL, TRAIN, CHOICE(model, model_choice),
     .derived = "tiny",
     .help = "a named shape"},
    {"layers", GROUP_MODEL, TRAIN, INTEGER(shape.layers, 1, MODEL_MAX_LAYERS),
     .derived = "from --model", .resume = RESUME_FIXES,
     .help = "transformer blocks"},
    {"heads", GROUP_MODEL, TRAIN, INTEGER(shape.heads, 1, MOST_WIDTH),
     .derived = "from --model", .resume = RESUME_FIXES,
     .help = "attention heads; must divide the width"},
    {"kv-heads", GROUP_MODEL, TRAIN, INTEGER(shape.key_heads, 1, MOST_WIDTH),
     .derived = "from --model", .resume = RESUME_FIXES,
     .help = "heads of keys and values in a Llama-style shape; must divide --heads"},
    {"width", GROUP_MODEL, TRAIN, INTEGER(shape.width, 1, MOST_WIDTH),
     .derived = "from --model", .resume = RESUME_FIXES,
     .help = "the size of a token's vector"},
    {"mlp-width", GROUP_MODEL, TRAIN, INTEGER(shape.mlp_width, 1, 4 * MOST_WIDTH),
     .derived = "from --model", .resume = RESUME_FIXES,
     .help = "the size of the MLP's hidden vector in a Llama-style shape"},
    {"context", GROUP_MODEL, TRAIN, INTEGER(shape.context, 1, MODEL_MAX_CONTEXT),
     .derived = "from --model", .resume = RESUME_FIXES,
     .help = "the most tokens that the model sees at once"},
    {"vocab", GROUP_MODEL, TRAIN, INTEGER(shape.vocab, 1, MODEL_MAX_DIMENSION),
     .derived = "from --model; the tokenizer's for the tiny shapes", .resume = RESUME_FIXES,
     .help = "rows of the token table"},
    {"dropout", GROUP_MODEL, TRAIN, FRACTION(dropout), .initial = "0",
     .help = "the probability of dropping an activation"},
    {"init", GROUP_MODEL, TRAIN, PATH(init, "MODEL"), .resume = RESUME_FIXES,
     .help = "start from this model: a folder, a run, or hf:OWNER/NAME"},
    {"freeze", GROUP_MODEL, TRAIN, PATTERNS(freeze),
     .help = "do not train the tensors whose names match, as in 'h.0.*'; repeatable"},

    {"prompt", GROUP_SAMPLING, SAMPLE, TEXT(prompt), .initial = "", .resume = RESUME_FORGETS,
     .help = "the text to go on from; - or a pipe reads it from stdin"},
    {"system", GROUP_SAMPLING, CHAT, TEXT(system), .derived = "the template's own, if any",
     .resume = RESUME_FORGETS,
     .help = "the system turn that opens the conversation"},
    {"tokens", GROUP_SAMPLING, WRITERS, INTEGER(tokens, 0, MOST_STEPS),
     .initial = "256", .resume = RESUME_FORGETS,
     .help = "the most tokens to write, or in one answer"},
    {"ignore-eos", GROUP_SAMPLING, SAMPLE, SWITCH(ignore_eos), .resume = RESUME_FORGETS,
     .help = "go on past the end-of-text token"},
    {"temperature", GROUP_SAMPLING, WRITERS, REAL(temperature, 0, MOST_FLOAT),
     .initial = "0.8", .resume = RESUME_FORGETS,
     .help = "divides the logits; 0 always takes the likeliest token; images default to 1"},
    {"top-k", GROUP_SAMPLING, WRITERS, INTEGER(top_k, 0, MODEL_MAX_DIMENSION),
     .initial = "0", .resume = RESUME_FORGETS,
     .help = "draw from the N likeliest tokens; 0 is all"},
    {"top-p", GROUP_SAMPLING, WRITERS, REAL(top_p, 0, 1, .above_least = true),
     .initial = "1", .resume = RESUME_FORGETS,
     .help = "draw from the fewest tokens whose probabilities add up to X"},
    {"repeat-penalty", GROUP_SAMPLING, WRITERS,
     REAL(repeat_penalty, 0, 1000, .above_least = true), .initial = "1", .resume = RESUME_FORGETS,
     .help = "above 1, makes the tokens that have come before less likely"},
    {"stop", GROUP_SAMPLING, WRITERS, TEXTS(stops), .resume = RESUME_FORGETS,
     .help = "end before this text; repeatable"},

    {"batch", GROUP_RUN, TRAIN | EVAL | CHECK, INTEGER(batch, 1, MOST_ROWS),
     .derived = "12; 4 with --init, in eval, and in check on a GPU; fewer for long rows of chats",
     .help = "rows in one pass"},
    {"seq-len", GROUP_RUN, TRAIN | EVAL | CHAT, INTEGER(seq_len, 1, MODEL_MAX_CONTEXT),
     .derived = "the context; at most 256 with --init (1024 for chats), and 512 if Llama-style",
     .help = "tokens in a row"},
    {"accumulate", GROUP_RUN, TRAIN, INTEGER(accumulate, 1, MOST_PASSES), .initial = "1",
     .help = "passes in one step"},
    {"recompute", GROUP_RUN, TRAIN, SWITCH(recompute),
     .help = "keep only each layer's input, and run the layer again in the backward pass"},
    {"steps", GROUP_RUN, TRAIN, INTEGER(schedule.steps, 1, MOST_STEPS), .initial = "2000",
     .help = "steps in the whole run"},
    {"epochs", GROUP_RUN, TRAIN, REAL(epochs, 0, MOST_STEPS, .above_least = true),
     .derived = "3 for chats",
     .help = "in place of --steps: as many as pass over the data X times"},
    {"patience", GROUP_RUN, ONE_RUN, INTEGER(patience, 0, MOST_STEPS), .initial = "0",
     .help = "stop after N validations without a new best; 0 is never"},
    {"seed", GROUP_RUN, TRAIN | WRITERS, INTEGER(seed, 0, MOST_EXACT), .initial = "1",
     .help = "fixes every random choice"},
    {"seeds", GROUP_RUN, COMPARE, INTEGER(seeds, 1, 1000), .initial = "3", .resume = RESUME_FORGETS,
     .help = "runs of each variant, with seeds from --seed on"},
    {"max-gap", GROUP_RUN, COMPARE, REAL(max_gap, 0, MOST_FLOAT),
     .resume = RESUME_FORGETS,
     .help = "exit with 1 if a variant ends more than X above the first, or diverges"},

    {"lr", GROUP_SCHEDULE, TRAIN, REAL(schedule.lr, 0, MOST_FLOAT),
     .derived = "1e-3; with --init 1e-4, or 0.04 / width for a wider Llama-style model",
     .help = "the peak learning rate"},
    {"lrs", GROUP_SCHEDULE, COMPARE, REALS(rates, 0, MOST_FLOAT, .above_least = true),
     .resume = RESUME_FORGETS,
     .help = "in place of --lr: train every variant at each rate, and compare it at its best"},
    {"min-lr", GROUP_SCHEDULE, TRAIN, REAL(schedule.min_lr, 0, MOST_FLOAT),
     .derived = "a tenth of --lr", .resume = RESUME_FOLLOWS,
     .help = "the rate at the last step"},
    {"warmup", GROUP_SCHEDULE, TRAIN, INTEGER(schedule.warmup, 0, MOST_STEPS),
     .derived = "a twentieth of --steps",
     .help = "steps in which the rate rises from 0"},
    {"schedule", GROUP_SCHEDULE, TRAIN, CHOICE(schedule.kind, schedule_choice), .initial = "cosine",
     .help = "how the rate falls"},

    {"beta1", GROUP_RULE, TRAIN, FRACTION(optimizer.rule.beta1), .initial = "0.9",
     .help = "the decay of the first moment"},
    {"beta2", GROUP_RULE, TRAIN, FRACTION(optimizer.rule.beta2), .initial = "0.999",
     .help = "the decay of the second moment"},
    {"eps", GROUP_RULE, TRAIN, REAL(optimizer.rule.eps, 1e-37, MOST_FLOAT), .initial = "1e-8",
     .help = "added to the root of the second moment"},
    {"weight-decay", GROUP_RULE, TRAIN, REAL(optimizer.rule.weight_decay, 0, MOST_FLOAT),
     .initial = "0.01",
     .help = "decoupled decay of matrices and embeddings"},
    {"decay-all", GROUP_RULE, TRAIN, SWITCH(optimizer.rule.decay_all),
     .help = "decay the biases and the norms too"},
    {"l2", GROUP_RULE, TRAIN, SWITCH(optimizer.rule.l2),
     .help = "add the decay to the gradient, as plain Adam does"},
    {"amsgrad", GROUP_RULE, TRAIN, SWITCH(optimizer.rule.amsgrad),
     .help = "divide by the largest second moment so far"},
    {"maximize", GROUP_RULE, TRAIN, SWITCH(optimizer.rule.maximize),
     .help = "climb the loss"},
    {"no-bias-correction", GROUP_RULE, TRAIN, SWITCH(optimizer.rule.no_bias_correction),
     .help = "do not make up for the moments' start at zero"},
    {"clip", GROUP_RULE, TRAIN, REAL(optimizer.rule.clip, 0, MOST_FLOAT), .initial = "1",
     .help = "the largest global norm of the gradient; 0 is off"},

    {"optimizers", GROUP_VARIANT, COMPARE, CHOICES(compared, preset_choice),
     .resume = RESUME_FORGETS,
     .help = "the presets to compare with the first, or all"},
    {"variant", GROUP_VARIANT, COMPARE, FIELD(variants, TextList), .type = TYPE_TEXTS,
     .placeholder = "FLAGS", .resume = RESUME_FORGETS,
     .help = "flags to compare, in quotes, as \"FLAGS\" or \"LABEL: FLAGS\"; repeatable"},
    {"optimizer", GROUP_VARIANT, TRAIN, CHOICE(preset, optimizer_choice), .initial = "adamw",
     .help = "a preset of the flags below, or the fastest settings that fit"},
    {"precision", GROUP_VARIANT, MODEL_COMMANDS,
     CHOICE(optimizer.variant.precision, precision_choice),
     .derived = "fp32, or the preset's", .resume = RESUME_AXIS,
     .help = "the weights that the passes read"},
    {"grads", GROUP_VARIANT, TRAIN, CHOICE(optimizer.variant.grads, precision_choice),
     .derived = "the precision", .resume = RESUME_FOLLOWING_AXIS,
     .help = "the format of the gradients"},
    {"master", GROUP_VARIANT, TRAIN, CHOICE(optimizer.variant.master, master_choice),
     .derived = "the preset's", .resume = RESUME_AXIS,
     .help = "the weights that the update goes to"},
    {"moment1", GROUP_VARIANT, TRAIN, CHOICE(optimizer.variant.moment1, moment1_choice),
     .derived = "the preset's", .resume = RESUME_AXIS,
     .help = "how the first moment is stored"},
    {"moment2", GROUP_VARIANT, TRAIN, CHOICE(optimizer.variant.moment2, moment2_choice),
     .derived = "the preset's", .resume = RESUME_AXIS,
     .help = "how the second moment is stored"},
    {"state", GROUP_VARIANT, TRAIN, CHOICE(optimizer.variant.state, state_choice),
     .derived = "the preset's", .resume = RESUME_AXIS,
     .help = "where masters and moments live"},
    {"rounding", GROUP_VARIANT, TRAIN, CHOICE(optimizer.rounding, rounding_choice),
     .initial = "auto",
     .help = "auto is stochastic for 16-bit numbers, split, ratios and roots"},
    {"quantize-above", GROUP_VARIANT, TRAIN, INTEGER(optimizer.quantize_above, 0, MOST_EXACT),
     .initial = "4096",
     .help = "a tensor of at most N elements is not quantized"},
    {"keep-fp32", GROUP_VARIANT, TRAIN, PATTERNS(keep_fp32),
     .help = "give plain fp32 moments to the tensors whose names match; repeatable"},

    {"weights", GROUP_PLACEMENT, MODEL_COMMANDS, CHOICE(optimizer.weights, weights_choice),
     .initial = "device",
     .help = "where the weights live between their uses; host and disk stream them a layer at a "
             "time, and imply --recompute and --release-grads"},
    {"release-grads", GROUP_PLACEMENT, TRAIN, SWITCH(optimizer.release_grads),
     .help = "keep the gradients of only a layer or two on the device"},
    {"offload-fraction", GROUP_PLACEMENT, TRAIN, REAL(optimizer.offload_fraction, 0, 1),
     .initial = "1",
     .help = "the share of the state that leaves the device"},
    {"disk-fraction", GROUP_PLACEMENT, TRAIN, REAL(optimizer.disk_fraction, 0, 1), .initial = "1",
     .help = "the share of that which goes to the file; the rest stays in RAM"},
    {"disk-dir", GROUP_PLACEMENT, MODEL_COMMANDS, PATH(disk_dir, "DIR"),
     .derived = "the run's folder, or else the working folder",
     .help = "where --state disk and --weights disk keep their files"},
    {"swap-batches", GROUP_PLACEMENT, TRAIN, INTEGER(optimizer.swap_batches, 1, 65536),
     .initial = "16",
     .help = "the least number of batches in which the state is swapped"},
    {"swap-keys", GROUP_PLACEMENT, TRAIN, CHOICES(swap_keys, swap_key_choice), .initial = "all",
     .help = "what is swapped"},
    {"swap-min-size", GROUP_PLACEMENT, TRAIN, INTEGER(optimizer.swap_min_size, 0, MOST_EXACT),
     .initial = "1024",
     .help = "a tensor of fewer elements stays on the device"},

    {"budget", GROUP_MACHINE, ONE_RUN, SIZE(budget), .derived = "what is free",
     .resume = RESUME_FORGETS,
     .help = "the most RAM, or GPU memory, that a run may take; plan lists what fits in it"},
    {"host-budget", GROUP_MACHINE, ONE_RUN, SIZE(host_budget), .derived = "what is free",
     .resume = RESUME_FORGETS,
     .help = "the most RAM that a run may take, also on a GPU"},
    {"ranks", GROUP_MACHINE, PLAN, INTEGER(optimizer.ranks, 1, 65536),
     .initial = "1", .resume = RESUME_FORGETS,
     .help = "plan for one of N ranks, as under mpirun -n N"},
    {"device", GROUP_MACHINE, ON_A_DEVICE, DEVICE(machine.device),
     .initial = "auto", .resume = RESUME_FORGETS,
     .help = "what computes: auto, cpu, cuda, or cuda:N for GPU number N"},
    {"threads", GROUP_MACHINE, ON_A_DEVICE | TOKENIZE, INTEGER(machine.threads, 1, 1024),
     .derived = "the cores that the process may use", .resume = RESUME_FORGETS,
     .help = "CPU threads"},
    {"isa", GROUP_MACHINE, ON_A_DEVICE, CHOICE(machine.isa, isa_choice),
     .initial = "auto", .resume = RESUME_FORGETS,
     .help = "the CPU's instruction set"},
    {"matmul", GROUP_MACHINE, ON_A_DEVICE, CHOICE(machine.matmul, matmul_choice),
     .initial = "own", .forgotten = "cublas",
     .help = "the matrix product: cublas is for a GPU, and bf16, which rounds, for the CPU"},
    {"plain-kernels", GROUP_MACHINE, ON_A_DEVICE, SWITCH(machine.plain_kernels),
     .resume = RESUME_FORGETS,
     .help = "on a GPU, run the plain kernels in place of our tensor-core ones"},

    {"out", GROUP_OUTPUT, TRAIN | SAMPLE | TOKENIZE | EXPORT | PLOT, PATH(out, "PATH"),
     .derived = "for a run, the first free runs/NNN", .resume = RESUME_FORGETS,
     .help = "the folder of a run; where an export, a figure, a shard or a grid of images goes"},
    {"mask", GROUP_OUTPUT, TOKENIZE, SWITCH(mask), .resume = RESUME_FORGETS,
     .help = "with --out -, print after each id 1 if it is scored, or else 0"},
    {"show", GROUP_OUTPUT, TOKENIZE, SWITCH(show), .resume = RESUME_FORGETS,
     .help = "print the first examples as text, with the scored parts marked"},
    {"dtype", GROUP_OUTPUT, EXPORT, CHOICE(dtype, dtype_choice),
     .initial = "bf16", .resume = RESUME_FORGETS,
     .help = "how the matrices are stored"},
    {"save-every", GROUP_OUTPUT, TRAIN, INTEGER(save_every, 0, MOST_STEPS), .initial = "500",
     .help = "steps between checkpoints; 0 saves only the best and the last"},
    {"no-save", GROUP_OUTPUT, TRAIN, SWITCH(no_save),
     .help = "write no checkpoints"},
    {"keep", GROUP_OUTPUT, TRAIN, INTEGER(keep, 1, MOST_STEPS), .initial = "2",
     .help = "checkpoints to keep, besides the best"},
    {"eval-every", GROUP_OUTPUT, TRAIN, INTEGER(eval_every, 0, MOST_STEPS), .initial = "250",
     .help = "steps between validations; 0 validates only at the end"},
    {"eval-batches", GROUP_OUTPUT, TRAIN, INTEGER(eval_batches, 0, MOST_STEPS), .initial = "20",
     .help = "batches in a validation; 0 is all"},
    {"sample-every", GROUP_OUTPUT, TRAIN, INTEGER(sample_every, 0, MOST_STEPS),
     .derived = "only at the end; never with --weights disk", .resume = RESUME_FOLLOWS,
     .help = "steps between samples; 0 is never"},
    {"diagnose-every", GROUP_OUTPUT, TRAIN, INTEGER(diagnose_every, 0, MOST_STEPS), .initial = "0",
     .help = "steps between comparisons of the update with exact AdamW's; 0 is never"},
    {"tensorboard", GROUP_OUTPUT, TRAIN, SWITCH(tensorboard),
     .help = "also write the metrics as an event file for TensorBoard"},
    {"measures", GROUP_OUTPUT, PLOT, CHOICES(measures, measure_choice), .initial = "update_error",
     .resume = RESUME_FORGETS,
     .help = "what to draw of a run's diagnostics"},
    {"stop-after", GROUP_OUTPUT, TRAIN, INTEGER(stop_after, 1, MOST_STEPS),
     .resume = RESUME_FORGETS,
     .help = "save and stop at this step of the schedule"},
    {"resume", GROUP_OUTPUT, ONE_RUN, PATH(resume, "RUN"), .resume = RESUME_FORGETS,
     .help = "go on with this run, or branch from a checkpoint; other flags override its own"},
    {"json", GROUP_OUTPUT, COMPARE | PLAN | EVAL | INFO | CHECK, SWITCH(json),
     .resume = RESUME_FORGETS,
     .help = "print the result as JSON"},
    {"quiet", GROUP_OUTPUT, MODEL_COMMANDS | TOKENIZE | EXPORT, SWITCH(quiet),
     .resume = RESUME_FORGETS,
     .help = "print no progress and no notices"},
    {"help", GROUP_OUTPUT, ALL_COMMANDS, SWITCH(help), .resume = RESUME_FORGETS,
     .help = "print the command's flags"},
    {"version", GROUP_OUTPUT, ALL_COMMANDS, SWITCH(version), .resume = RESUME_FORGETS,
     .help = "print the version"},
};
// clang-format on

const int flag_count = LENGTH(flags);
_Static_assert(LENGTH(flags) <= FLAG_CAPACITY, "raise FLAG_CAPACITY");
_Static_assert((int)PRESET_AUTO < CHOICE_CAPACITY, "raise CHOICE_CAPACITY");

const Flag *flag_find(const char *name) {
    for (const Flag *flag = flags; flag < flags + flag_count; flag++)
        if (strcmp(flag->name, name) == 0) return flag;
    return NULL;
}

const Flag *flag_of_field(const Settings *settings, const void *field) {
    for (const Flag *flag = flags; flag < flags + flag_count; flag++)
        if (flag_field(settings, flag) == field) return flag;
    return NULL;
}

bool settings_given(const Settings *settings, const void *field) {
    const Flag *flag = flag_of_field(settings, field);
    return flag && flag_origin(settings, flag) == ORIGIN_GIVEN;
}

bool settings_is_training(const Settings *settings) {
    return flag_is_for(flag_find("lr"), settings->command);
}
