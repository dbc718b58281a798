// Everything that a command line can say. cli/flags/flags.c has a row for each field.
//
// A command is given the parsed line (cli/flags/command_line.h), and never changes it.
// cli/run/start.h resolves a copy, once: with a resumed run's saved values
// (cli/flags/settings_json.h), and the defaults that depend on the rest (cli/flags/resolve.h). From
// then on the settings are only read, except that --epochs must wait for the data to be counted,
// and --optimizer auto for the machine to be opened (cli/machine/fit.h).
#pragma once

#include "core/error.h"
#include "cpu/cpu.h"
#include "cuda/cuda.h"
#include "data/export/export_type.h"
#include "data/inputs.h"
#include "model/shape.h"
#include "optim/presets.h"
#include "optim/schedule.h"
#include "optim/settings.h"

#define PROGRAM_VERSION "0.1.0"

typedef enum {
    COMMAND_TRAIN,
    COMMAND_COMPARE,
    COMMAND_PLAN,
    COMMAND_SAMPLE,
    COMMAND_CHAT,
    COMMAND_EVAL,
    COMMAND_TOKENIZE,
    COMMAND_EXPORT,
    COMMAND_PLOT,
    COMMAND_INFO,
    COMMAND_CHECK,
    COMMAND_COUNT
} Command;

typedef enum { ROWS_SHUFFLED, ROWS_SEQUENTIAL, ROW_ORDER_COUNT } RowOrder;

typedef enum { TRAIN_ON_ANSWERS, TRAIN_ON_ALL, TRAIN_ON_COUNT } TrainOn;

enum { ISA_AUTO = ISA_COUNT, PRESET_AUTO = PRESET_COUNT };

typedef struct {
    bool automatic; // the best device there is; the other two fields then mean nothing
    DeviceKind kind;
    int index; // of a GPU
} DeviceChoice;

typedef struct {
    char **items;
    int count;
} TextList;

enum { CHOICE_CAPACITY = 32 };

// Some of a flag's choices, in the order given, none twice.
typedef struct {
    int values[CHOICE_CAPACITY];
    int count;
} ChoiceList;

// In rising order, none twice.
typedef struct {
    double values[CHOICE_CAPACITY];
    int count;
} RealList;

typedef struct {
    TextList paths; // empty for the built-in text
    TextList val_paths;
    double val_fraction; // ignored if there are val_paths
    RowOrder order;
    char *tokenizer; // "bytes" or a folder; NULL for the model's own
    DataFormat format;
    bool keeps_former_reading; // of a resumed run; see data/inputs.h
    char *text_key;
    int64_t image_size; // 0 until given, or set from a palette

    char *chat_template; // a file, "chatml" or "plain"; NULL for the model's own
    char *chat_date;     // YYYY-MM-DD; NULL until given, or needed by the template
    TrainOn train_on;
    bool are_chats;          // of a new run or an evaluation, whose defaults depend on it
    bool has_saved_template; // the checkpoint that is resumed was made with this chat_template
} DataSettings;

typedef enum { MATMUL_OWN, MATMUL_CUBLAS, MATMUL_BF16, MATMUL_CHOICES } MatmulChoice;

// The ranks of a job may differ in these.
typedef struct {
    DeviceChoice device;
    int64_t threads; // 0 is every core that the process may use
    int isa;         // an Isa, or ISA_AUTO
    MatmulChoice matmul;
    bool plain_kernels;
} MachineSettings;

static inline CudaMatmul machine_cuda_matmul(const MachineSettings *settings) {
    return settings->matmul == MATMUL_CUBLAS ? CUDA_MATMUL_CUBLAS : CUDA_MATMUL_OWN;
}

// Where a flag's value came from.
typedef enum { ORIGIN_NONE, ORIGIN_DEFAULT, ORIGIN_SAVED, ORIGIN_GIVEN } Origin;

enum { FLAG_CAPACITY = 128 };

// The settings own their strings. A string with no value is NULL.
typedef struct {
    const char *program; // as it was called; borrowed
    Command command;
    bool help, version; // either ends the parsing: print it and exit
    TextList operands;  // the words that are not flags: MODEL, or the runs to plot

    DataSettings data;

    int model;        // the named shape that `shape` starts from
    ModelShape shape; // complete after settings_resolve
    double dropout;
    char *init;
    TextList freeze; // patterns

    int64_t batch, seq_len, accumulate, seed;
    bool recompute;
    Schedule schedule; // holds --steps
    double epochs;     // 0 if none was given; it sets the steps once the data has been counted
    int64_t patience;  // 0 never stops early

    int preset; // in `presets`, or PRESET_AUTO until the choice; the axes in `optimizer` override
                // it
    OptimizerSettings optimizer;
    TextList keep_fp32; // patterns
    ChoiceList swap_keys;
    char *disk_dir;

    ChoiceList compared; // presets
    TextList variants;   // as typed: cli/compare/variant_text.h
    RealList rates;      // empty unless they are swept
    double max_gap;      // means nothing unless it was given
    int64_t seeds;
    const struct InputChecksums *compared_inputs; // that a run of a comparison must find; borrowed
    int64_t budget, host_budget;                  // bytes; 0 if none was given

    MachineSettings machine;

    char *out, *resume;             // neither is inherited
    int64_t save_every, eval_every; // 0: only at the last step
    int64_t sample_every;           // 0: never; by default --steps, so once, at the end
    int64_t diagnose_every;         // 0: never, and the optimizer has no shadow
    int64_t keep, eval_batches;
    int64_t stop_after; // 0 runs to the end
    bool no_save, quiet, json, tensorboard;
    ChoiceList measures; // that `plot` draws
    bool mask, show;     // what `tokenize` prints
    ExportType dtype;

    char *prompt, *system;
    int64_t tokens, top_k; // top_k 0 is off
    double temperature, top_p, repeat_penalty;
    TextList stops;
    bool ignore_eos;

    Origin origins[FLAG_CAPACITY]; // by row of the flag table
} Settings;
