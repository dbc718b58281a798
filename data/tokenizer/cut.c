// A place is safe after a document, after an added token, between two words, or within a word where
// no merge can reach across. Each stage is asked in turn, about the characters next to the place.
// The rules may miss a safe place, but never name an unsafe one.
#include "data/tokenizer/cut.h"

#include "data/tokenizer/merge.h"
#include "data/tokenizer/unicode.h"

typedef enum {
    BETWEEN_WORDS,
    WITHIN_WORD,
    UNDECIDED, // it depends on more than the two characters
} WordEdge;

// ---- Words

// A word ends where the class changes, except within a contraction, and after white space, whose
// words depend on what follows.
static bool ends_gpt2_word(Sides sides) {
    UnicodeClass before = unicode_last(sides.before).kind, after = unicode_first(sides.after).kind;
    return before != after && before != UNICODE_SPACE &&
           (span_last(sides.before) != '\'' || after != UNICODE_LETTER);
}

static bool is_newline(uint8_t byte) {
    return byte == '\n' || byte == '\r';
}

// Here any one character but a digit or a newline joins the letters after it, and punctuation takes
// the newlines after it.
static bool ends_llama_word(Sides sides, KnownPattern pattern) {
    UnicodeClass before = unicode_last(sides.before).kind, after = unicode_first(sides.after).kind;
    switch (before) {
    case UNICODE_LETTER: return after != UNICODE_LETTER;
    case UNICODE_NUMBER: return after != UNICODE_NUMBER || pattern == PATTERN_QWEN2;
    case UNICODE_SPACE: return after != UNICODE_SPACE && is_newline(span_last(sides.before));
    case UNICODE_OTHER: break;
    }
    return after == UNICODE_NUMBER ||
           (after == UNICODE_SPACE && !is_newline(span_first(sides.after)));
}

static WordEdge digits_edge(const SplitStep *step, Sides sides) {
    bool before = unicode_last(sides.before).is_digit, after = unicode_first(sides.after).is_digit;
    return before != after || (before && step->splits) ? BETWEEN_WORDS : WITHIN_WORD;
}

// A Metaspace step also rewrites the spaces in `sides`, for the steps after it.
static WordEdge step_edge(Sides *sides, const SplitStep *step) {
    switch (step->kind) {
    case SPLIT_DIGITS: return digits_edge(step, *sides);
    case SPLIT_PATTERN:
        return step->known && ends_llama_word(*sides, step->known) ? BETWEEN_WORDS : UNDECIDED;
    case SPLIT_BYTE_LEVEL:
        if (!step->splits) return WITHIN_WORD;
        return ends_gpt2_word(*sides) ? BETWEEN_WORDS : UNDECIDED;
    case SPLIT_METASPACE: break;
    }
    Span space = span_of(step->space);
    if (span_last(sides->before) == ' ') sides->before = space;
    if (span_first(sides->after) == ' ') sides->after = space;
    return step->splits && span_starts_with(sides->after, space) ? BETWEEN_WORDS : WITHIN_WORD;
}

// Only the first step knows that a piece starts midway. A later step that prepends a space would
// put one at the cut, so it must find a space there already.
static WordEdge word_edge(Sides *sides, const Splitter *splitter) {
    WordEdge edge = WITHIN_WORD;
    for (int i = 0; edge == WITHIN_WORD && i < splitter->count; i++) {
        const SplitStep *step = &splitter->steps[i];
        bool would_prefix =
            i > 0 && step->prefix == PREFIX_ALWAYS && span_first(sides->after) != ' ';
        edge = would_prefix ? UNDECIDED : step_edge(sides, step);
    }
    return edge;
}

// ---- All stages

// Whether a token might start or end between two characters of a text.
static bool may_hold_edge(const AddedTokens *added, Span text) {
    for (int64_t at = unicode_first(text).bytes; at < text.bytes; at++)
        if (added->ends[(uint8_t)text.start[at - 1]] || added->starts[(uint8_t)text.start[at]])
            return true;
    return false;
}

// Whether the stages after the raw tokens allow it.
static bool can_part(NormalizeWork *work, const Stages *stages, Sides sides) {
    if (stages->normalizer.count > 0) {
        if (!normalize_narrow(&sides, &stages->normalizer) ||
            may_hold_edge(&stages->raw_tokens, sides.before) ||
            may_hold_edge(&stages->raw_tokens, sides.after))
            return false;
        sides = normalize_sides(work, &stages->normalizer, sides);
    }
    Sides written = sides;
    WordEdge edge = word_edge(&written, &stages->splitter);
    return (edge == BETWEEN_WORDS ||
            (edge == WITHIN_WORD && merge_can_part(&stages->bpe, written))) &&
           added_is_clear(&stages->normalized_tokens, sides);
}

static bool may_be_within_break(Span text, int64_t at) {
    Span mark = span_of(DOCUMENT_BREAK);
    int64_t back = smaller(at, mark.bytes - 1);
    return memchr(text.start + at - back, mark.start[0], back) != NULL;
}

static bool can_cut(TextStart *start, NormalizeWork *work, const Stages *stages, Span text,
                    int64_t at) {
    Sides sides = {span_before(text, at), span_from(text, at)};
    if (stages->parts_documents && span_ends_with(sides.before, span_of(DOCUMENT_BREAK))) {
        *start = START_OF_DOCUMENT;
        return true;
    }
    if (utf8_length(sides.after.start, sides.after.bytes) == 0) return false;
    bool parts = can_part(work, stages, sides);
    if ((!parts && !stages->raw_tokens.ends[span_last(sides.before)]) ||
        may_be_within_break(text, at))
        return false;
    AddedEdge edge = added_edge(&stages->raw_tokens, text, at);
    if (edge != ADDED_ENDS && !(edge == ADDED_CLEAR && parts)) return false;
    *start = edge == ADDED_ENDS ? START_AFTER_TOKEN : START_MIDWAY;
    return true;
}

int64_t cut_find_next(TextStart *start, const Stages *stages, Span text, int64_t least) {
    NormalizeWork work = {0};
    int64_t at = smaller(least, text.bytes);
    while (at < text.bytes && !can_cut(start, &work, stages, text, at)) at++;
    normalize_work_free(&work);
    return at;
}

int64_t cut_find_last(TextStart *start, const Stages *stages, Span text) {
    NormalizeWork work = {0};
    int64_t at = larger(text.bytes - 1, 0);
    while (at > 0 && !can_cut(start, &work, stages, text, at)) at--;
    normalize_work_free(&work);
    return at;
}
