// The commands and their flags, as tables. Parsing, --help and the saved settings all read these
// rows, so a new flag is one row in cli/flags/flags.c and one field in Settings.
#pragma once

#include "cli/flags/settings.h"

typedef struct {
    const char *name;
    const char *usage;   // what follows the program's name
    const char *summary; // one line
    const char *operand; // what each word that is not a flag stands for
    int least_operands, most_operands;
} CommandInfo;

extern const CommandInfo commands[COMMAND_COUNT];

typedef enum {
    GROUP_DATA,
    GROUP_MODEL,
    GROUP_SAMPLING,
    GROUP_RUN,
    GROUP_SCHEDULE,
    GROUP_RULE,
    GROUP_VARIANT,
    GROUP_PLACEMENT,
    GROUP_MACHINE,
    GROUP_OUTPUT,
    GROUP_COUNT
} FlagGroup;

extern const char *const group_names[GROUP_COUNT];

typedef enum {
    TYPE_SWITCH,   // bool
    TYPE_INTEGER,  // int64_t
    TYPE_SIZE,     // int64_t bytes, written with K, M, G or T
    TYPE_REAL,     // double
    TYPE_REALS,    // RealList, written with commas
    TYPE_CHOICE,   // an enum or an int
    TYPE_CHOICES,  // ChoiceList, written with commas, or as "all"
    TYPE_TEXT,     // char *
    TYPE_PATH,     // char *, saved as an absolute path
    TYPE_PATHS,    // TextList: the flag is repeatable
    TYPE_PATTERNS, // TextList: the flag is repeatable
    TYPE_TEXTS,    // likewise
    TYPE_DEVICE,   // DeviceChoice
} FlagType;

// What --resume does with a flag.
typedef enum {
    RESUME_INHERITS,       // the saved value, unless the flag is given
    RESUME_FORGETS,        // not saved
    RESUME_FIXES,          // the saved value; another is refused
    RESUME_AXIS,           // inherited, unless --optimizer is given
    RESUME_FOLLOWING_AXIS, // as RESUME_FOLLOWS, unless --optimizer is given
    RESUME_FOLLOWS, // inherited if it was ever given; otherwise derived afresh from the others
} FlagResume;

typedef struct {
    double least, most;
    bool above_least, below_most; // that end itself is refused
} FlagRange;

typedef struct {
    const char *name; // without the dashes
    FlagGroup group;
    unsigned commands; // bit c is set if Command c takes the flag
    size_t offset;     // of its field in Settings
    FlagType type;
    const char *placeholder;          // for the value, in --help
    FlagRange range;                  // of a number
    const char *(*choice)(int value); // the name of a value below CHOICE_CAPACITY, or NULL
    const char *keywords[2];          // values of a TYPE_PATH flag that are not paths
    const char *initial;              // the default, as one would type it
    const char *derived;              // or, in words, the default that settings_resolve gives it
    FlagResume resume;
    const char *forgotten; // a choice that belongs to the machine, and is saved as the default
    bool saves_one_bare;   // a repeatable flag is saved as null or a string, unless it has several
    const char *help;
} Flag;

extern const Flag flags[];
extern const int flag_count;

// NULL if there is none. `name` has no dashes.
const Flag *flag_find(const char *name);
const Flag *flag_of_field(const Settings *settings, const void *field);

// Whether the command line has the flag of this field, as in settings_given(s, &s->batch).
bool settings_given(const Settings *settings, const void *field);

// Whether the command describes a training run.
bool settings_is_training(const Settings *settings);

// Whether other presets may be proposed to the user. A comparison has named its own.
static inline bool settings_may_change_preset(const Settings *settings) {
    return settings_is_training(settings) && settings->command != COMMAND_COMPARE;
}

static inline bool flag_is_for(const Flag *flag, Command command) {
    return (flag->commands >> command & 1U) != 0;
}

static inline bool flag_is_repeatable(const Flag *flag) {
    return flag->type == TYPE_PATHS || flag->type == TYPE_PATTERNS || flag->type == TYPE_TEXTS;
}

static inline bool flag_has_keyword(const Flag *flag, const char *value) {
    for (int i = 0; i < LENGTH(flag->keywords); i++)
        if (flag->keywords[i] && strcmp(flag->keywords[i], value) == 0) return true;
    return false;
}

// Whether a preset sets it.
static inline bool flag_is_axis(const Flag *flag) {
    return flag->resume == RESUME_AXIS || flag->resume == RESUME_FOLLOWING_AXIS;
}

static inline Origin flag_origin(const Settings *settings, const Flag *flag) {
    return settings->origins[flag - flags];
}

static inline const void *flag_field(const Settings *settings, const Flag *flag) {
    return (const char *)settings + flag->offset;
}
