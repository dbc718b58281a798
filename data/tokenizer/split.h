// The stage "pre_tokenizer", which splits a text into words. No token crosses the edge of a word.
// Each step splits the words of the step before it.
#pragma once

#include "data/tokenizer/pattern.h"
#include "data/tokenizer/stage_json.h"

typedef enum {
    SPLIT_DIGITS,
    SPLIT_PATTERN,
    SPLIT_METASPACE,  // writes spaces as another character, which starts a word if it `splits`
    SPLIT_BYTE_LEVEL, // makes bytes the units of merging, in GPT-2's words if it `splits`
} SplitKind;

typedef enum { PATTERN_OTHER, PATTERN_LLAMA3, PATTERN_QWEN2 } KnownPattern;

typedef struct {
    SplitKind kind;
    bool splits;         // for SPLIT_DIGITS, a number into its digits
    PrefixRule prefix;   // which texts get a space before them, if they lack one
    StepCharacter space; // how a space is written

    char *source; // of SPLIT_PATTERN
    Pattern *pattern;
    KnownPattern known;
    bool drops_gaps; // the text between its matches
} SplitStep;

typedef struct {
    SplitStep steps[STAGE_MAX_STEPS];
    int count;
} Splitter;

// The splitter starts zeroed, and is to be freed whatever the outcome.
bool splitter_read(Splitter *splitter, const Json *root, Error *error);
Splitter splitter_of_gpt2(bool adds_prefix);
void splitter_free(Splitter *splitter);
bool splitter_equal(const Splitter *a, const Splitter *b);
bool splitter_is_byte_level(const Splitter *splitter);

// One thread's working memory. Start with all but the first three zeroed.
typedef struct {
    const Splitter *splitter;
    void (*take_word)(void *context, Span word); // which is never empty
    void *context;
    TextBuffer buffers[STAGE_MAX_STEPS];
    PatternSearch *searches[STAGE_MAX_STEPS];
} SplitWork;

void split_text(SplitWork *work, Span text, TextStart start);
void split_work_free(SplitWork *work);

// The length of GPT-2's first word in a text that is not empty.
int64_t split_gpt2_word(Span text);
