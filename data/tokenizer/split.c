#include "data/tokenizer/split.h"

#include <stdlib.h>

#include "data/tokenizer/unicode.h"

// The pattern of Llama 3 and of Qwen, which differ in how many digits make a word.
#define LLAMA_PATTERN(digits)                                                                      \
    "(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\\r\\n\\p{L}\\p{N}]?\\p{L}+|\\p{N}" digits                     \
    "| ?[^\\s\\p{L}\\p{N}]+[\\r\\n]*|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"

// ---- Reading

static SplitStep *add_step(Splitter *splitter, SplitKind kind) {
    SplitStep *step = &splitter->steps[splitter->count++];
    *step = (SplitStep){.kind = kind, .splits = true, .space = " "};
    return step;
}

static bool read_digits(void *stage, const Json *step, Error *error) {
    return json_get_bool(&add_step(stage, SPLIT_DIGITS)->splits, step, "individual_digits", error);
}

static bool read_pattern(void *stage, const Json *step, Error *error) {
    SplitStep *added = add_step(stage, SPLIT_PATTERN);
    const Json *pattern = NULL, *behavior = NULL;
    const char *source = NULL;
    bool inverts = false;
    if (!json_get(&pattern, step, "pattern", JSON_OBJECT, error) ||
        !setting_check_off(pattern, "String", error) ||
        !json_get_string(&source, pattern, "Regex", error) ||
        !json_get(&behavior, step, "behavior", JSON_STRING, error) ||
        !setting_read_switch(&inverts, step, "invert", error))
        return false;
    added->drops_gaps = inverts && json_is(behavior, "Removed");
    if (!added->drops_gaps && !json_is(behavior, "Isolated"))
        return json_refuse(behavior, "\"Isolated\", or \"Removed\" with \"invert\"", error);
    added->source = heap_format("%s", source);
    if (strcmp(source, LLAMA_PATTERN("{1,3}")) == 0) added->known = PATTERN_LLAMA3;
    if (strcmp(source, LLAMA_PATTERN("")) == 0) added->known = PATTERN_QWEN2;
    added->pattern = pattern_compile(source, error);
    return added->pattern || error_set(error, "%s: %s", step->origin, error->message);
}

static bool read_metaspace(void *stage, const Json *step, Error *error) {
    SplitStep *added = add_step(stage, SPLIT_METASPACE);
    return step_read_metaspace(added->space, &added->prefix, step, error) &&
           setting_read_switch(&added->splits, step, "split", error);
}

static bool read_byte_level(void *stage, const Json *step, Error *error) {
    SplitStep *added = add_step(stage, SPLIT_BYTE_LEVEL);
    bool adds_prefix = false;
    if (!setting_read_switch(&adds_prefix, step, "add_prefix_space", error)) return false;
    added->prefix = adds_prefix ? PREFIX_ALWAYS : PREFIX_NEVER;
    return setting_read_switch(&added->splits, step, "use_regex", error);
}

bool splitter_read(Splitter *splitter, const Json *root, Error *error) {
    static const StepType types[] = {{"ByteLevel", read_byte_level},
                                     {"Digits", read_digits},
                                     {"Metaspace", read_metaspace},
                                     {"Split", read_pattern}};
    static const StageFormat format = {"pre_tokenizer", "pretokenizers", types, LENGTH(types)};
    if (!stage_read(splitter, &format, root, error)) return false;
    for (int i = 0; i + 1 < splitter->count; i++)
        if (splitter->steps[i].kind == SPLIT_BYTE_LEVEL)
            return error_set(error, "%s: ByteLevel is supported only as the last step of \"%s\"",
                             root->origin, format.key);
    return true;
}

Splitter splitter_of_gpt2(bool adds_prefix) {
    Splitter splitter = {0};
    add_step(&splitter, SPLIT_BYTE_LEVEL)->prefix = adds_prefix ? PREFIX_ALWAYS : PREFIX_NEVER;
    return splitter;
}

void splitter_free(Splitter *splitter) {
    for (int i = 0; i < splitter->count; i++) {
        free(splitter->steps[i].source);
        pattern_free(splitter->steps[i].pattern);
    }
}

bool splitter_equal(const Splitter *a, const Splitter *b) {
    bool equal = a->count == b->count;
    for (int i = 0; equal && i < a->count; i++) {
        const SplitStep *x = &a->steps[i], *y = &b->steps[i];
        equal = x->kind == y->kind && x->splits == y->splits && x->prefix == y->prefix &&
                strcmp(x->space, y->space) == 0 && x->drops_gaps == y->drops_gaps &&
                (x->kind != SPLIT_PATTERN || strcmp(x->source, y->source) == 0);
    }
    return equal;
}

bool splitter_is_byte_level(const Splitter *splitter) {
    return splitter->count > 0 && splitter->steps[splitter->count - 1].kind == SPLIT_BYTE_LEVEL;
}

// ---- One word

static int64_t contraction_bytes(Span text) {
    static const char *const contractions[] = {"'s", "'t", "'re", "'ve", "'m", "'ll", "'d"};
    for (int i = 0; text.start[0] == '\'' && i < LENGTH(contractions); i++)
        if (span_starts_with(text, span_of(contractions[i]))) return span_of(contractions[i]).bytes;
    return 0;
}

// A match of  's|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+  which is
// a contraction, or a run of one class of character, with the space before it if any.
int64_t split_gpt2_word(Span text) {
    int64_t contraction = contraction_bytes(text);
    if (contraction > 0) return contraction;
    int64_t last = text.start[0] == ' ' && text.bytes > 1; // where the last character so far starts
    Character first = unicode_first(span_from(text, last));
    for (int64_t end = last + first.bytes; end < text.bytes;) {
        Character next = unicode_first(span_from(text, end));
        // A run of white space leaves its last character, which may start the next word.
        if (next.kind != first.kind) return first.kind == UNICODE_SPACE && last > 0 ? last : end;
        last = end;
        end += next.bytes;
    }
    return text.bytes;
}

static int64_t digits_word(Span text, bool splits_numbers) {
    Character first = unicode_first(text);
    int64_t end = first.bytes;
    for (Character next; end < text.bytes && !(first.is_digit && splits_numbers);
         end += next.bytes) {
        next = unicode_first(span_from(text, end));
        if (next.is_digit != first.is_digit) break;
    }
    return end;
}

static int64_t word_bytes(const SplitStep *step, Span text) {
    if (step->kind == SPLIT_DIGITS) return digits_word(text, step->splits);
    if (!step->splits) return text.bytes;
    if (step->kind == SPLIT_BYTE_LEVEL) return split_gpt2_word(text);
    return 1 + span_find(span_from(text, 1), span_of(step->space));
}

// ---- All words

// The text with the step's spaces: one before it if that is due, and each in the step's spelling.
static Span write_spaces(TextBuffer *out, const SplitStep *step, Span text, TextStart start) {
    bool is_due = step->prefix == PREFIX_ALWAYS
                      ? start != START_MIDWAY
                      : step->prefix == PREFIX_FIRST && start == START_OF_DOCUMENT;
    if (!is_due && step->kind != SPLIT_METASPACE) return text;
    Span space = span_of(step->space);
    out->bytes = 0;
    if (is_due && text.start[0] != ' ' && !span_starts_with(text, space))
        text_buffer_append(out, space);
    text_buffer_replace(out, text, span_of(" "), space);
    return text_buffer_span(out);
}

static void split_from(SplitWork *work, int index, Span text, TextStart start);

// Hands a word of `text` to the step after `index`. A text is cut only where that step would not
// put a space, or else between words.
static void pass_on(SplitWork *work, int index, Span word, Span text, TextStart start) {
    if (word.bytes == 0) return;
    if (index + 1 == work->splitter->count)
        work->take_word(work->context, word);
    else
        split_from(work, index + 1, word,
                   start == START_OF_DOCUMENT && word.start == text.start ? start
                                                                          : START_AFTER_TOKEN);
}

static void split_by_pattern(SplitWork *work, int index, Span text, TextStart start) {
    const SplitStep *step = &work->splitter->steps[index];
    pattern_search_start(&work->searches[index], step->pattern, text);
    for (int64_t at = 0; at < text.bytes;) {
        Span match = pattern_search_next(work->searches[index], at);
        Span gap = {text.start + at, match.start - text.start - at};
        if (!step->drops_gaps) pass_on(work, index, gap, text, start);
        pass_on(work, index, match, text, start);
        at += gap.bytes + match.bytes;
    }
}

static void split_from(SplitWork *work, int index, Span text, TextStart start) {
    const SplitStep *step = &work->splitter->steps[index];
    if (step->kind == SPLIT_PATTERN) {
        split_by_pattern(work, index, text, start);
        return;
    }
    text = write_spaces(&work->buffers[index], step, text, start);
    for (int64_t at = 0, bytes = 0; at < text.bytes; at += bytes) {
        bytes = word_bytes(step, span_from(text, at));
        pass_on(work, index, (Span){text.start + at, bytes}, text, start);
    }
}

void split_text(SplitWork *work, Span text, TextStart start) {
    if (text.bytes == 0) return;
    if (work->splitter->count == 0)
        work->take_word(work->context, text);
    else
        split_from(work, 0, text, start);
}

void split_work_free(SplitWork *work) {
    for (int i = 0; i < STAGE_MAX_STEPS; i++) {
        free(work->buffers[i].start);
        pattern_search_free(work->searches[i]);
    }
}
