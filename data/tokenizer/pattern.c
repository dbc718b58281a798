// The `tokenizers` package matches with Oniguruma, and PCRE2 differs from it in two ways.
//
// Syntax: a pattern may use only what means the same in both. No group may repeat, so a match needs
// no stack that grows with the text, and cannot take exponential time.
//
// Characters: PCRE2 may know another version of Unicode, takes U+180E for a space, and needs valid
// UTF-8. So it searches a copy of the text, in which each character that it would class wrongly is
// replaced by a stand-in of the right class and the same length.
#include "data/tokenizer/pattern.h"

#ifdef HAVE_PCRE2

#define PCRE2_CODE_UNIT_WIDTH 8
#include <ctype.h>
#include <pcre2.h>
#include <stdlib.h>

#include "core/io/utf8.h"
#include "data/tokenizer/unicode.h"

#define CLASS_PATTERN "(\\p{L})|(\\p{N})|(\\s)|(?s:.)" // a group's number is its UnicodeClass
enum { MAX_PATTERN_BYTES = 1024, CHECKED_CHARACTERS = 4096 };

struct Pattern {
    pcre2_code *code, *classes;
    pcre2_match_context *limits;
};

struct PatternSearch {
    const Pattern *pattern;
    pcre2_match_data *match;
    Span text;
    TextBuffer copy;
    uint32_t agreed[CHECKED_CHARACTERS]; // code points that PCRE2 classes rightly; the latest wins
};

bool pattern_is_built_in(void) {
    return true;
}

// ---- Compiling

static bool starts_with_any(const char *text, const char *const *parts, int count) {
    for (int i = 0; i < count; i++)
        if (strncmp(text, parts[i], strlen(parts[i])) == 0) return true;
    return false;
}

static bool is_shared_escape(const char *escape) {
    if (escape[1] != 'p' && escape[1] != 'P')
        return escape[1] && (strchr("sSdDrntf", escape[1]) || ispunct((uint8_t)escape[1]));
    return escape[2] == '{' && strcspn(escape + 3, "}") <= 2; // a general category
}

// The first construct that the two may read differently, or that repeats a group; or NULL.
static const char *find_unshared_syntax(const char *source) {
    static const char *const groups[] = {"(?:", "(?i:", "(?=", "(?!"};
    static const char *const in_class[] = {"[", "&&"};
    static const char *const outside[] = {"^",  "$",  ".",  "(*", "[]", "[^]",
                                          "{,", "}+", "}?", ")*", ")+", "){"};
    bool is_in_class = false;
    for (const char *at = source; *at; at++) {
        if (*at == '\\') {
            if (!is_shared_escape(at)) return at;
            at += tolower((uint8_t)at[1]) == 'p' ? strcspn(at, "}") : 1;
            if (!*at) break;
        } else if (is_in_class) {
            if (starts_with_any(at, in_class, LENGTH(in_class))) return at;
            is_in_class = *at != ']';
        } else {
            bool is_extension = at[0] == '(' && at[1] == '?';
            if (is_extension ? !starts_with_any(at, groups, LENGTH(groups))
                             : starts_with_any(at, outside, LENGTH(outside)))
                return at;
            is_in_class = *at == '[';
        }
    }
    return NULL;
}

// A match nearly always starts where the last one ended. Scanning ahead for its start would gain
// nothing, and reads past the text's end, which valgrind reports.
static pcre2_code *compile(const char *source, Error *error) {
    int problem = 0;
    PCRE2_SIZE at = 0;
    pcre2_code *code =
        pcre2_compile((PCRE2_SPTR)source, PCRE2_ZERO_TERMINATED,
                      PCRE2_UTF | PCRE2_UCP | PCRE2_NO_START_OPTIMIZE, &problem, &at, NULL);
    if (code) {
        pcre2_jit_compile(code, PCRE2_JIT_COMPLETE); // where it cannot, PCRE2 interprets
        return code;
    }
    PCRE2_UCHAR reason[200];
    pcre2_get_error_message(problem, reason, sizeof reason);
    error_set(error, "the pattern is wrong at byte %zu: %s", at, (char *)reason);
    return NULL;
}

static bool check_source(const char *source, Error *error) {
    if (strlen(source) > MAX_PATTERN_BYTES)
        return error_set(error, "the pattern is above the limit of %d bytes", MAX_PATTERN_BYTES);
    const char *unshared = find_unshared_syntax(source);
    return !unshared ||
           error_set(error, "the pattern has syntax that is not supported, at \"%.20s\"", unshared);
}

static bool check_never_empty(const pcre2_code *code, Error *error) {
    uint32_t may_be_empty = 0;
    pcre2_pattern_info(code, PCRE2_INFO_MATCHEMPTY, &may_be_empty);
    return !may_be_empty ||
           error_set(error, "the pattern may match nothing, which is not supported");
}

static void *checked(void *allocated) {
    if (!allocated) fail("out of memory: cannot allocate for the tokenizer's pattern");
    return allocated;
}

Pattern *pattern_compile(const char *source, Error *error) {
    Pattern *pattern = heap_allocate(1, sizeof *pattern);
    pattern->limits = checked(pcre2_match_context_create(NULL));
    pcre2_set_match_limit(pattern->limits, UINT32_MAX); // a long run of spaces passes the default
    if (check_source(source, error) && (pattern->code = compile(source, error)) &&
        check_never_empty(pattern->code, error) &&
        (pattern->classes = compile(CLASS_PATTERN, error)))
        return pattern;
    pattern_free(pattern);
    return NULL;
}

void pattern_free(Pattern *pattern) {
    if (!pattern) return;
    pcre2_code_free(pattern->code);
    pcre2_code_free(pattern->classes);
    pcre2_match_context_free(pattern->limits);
    free(pattern);
}

// ---- Matching

// Returns the number of the last group that matched, or -1 if there is no match.
static int match(PatternSearch *search, const pcre2_code *code, Span text, int64_t at) {
    int result = pcre2_match(code, (PCRE2_SPTR)text.start, text.bytes, at, PCRE2_NO_UTF_CHECK,
                             search->match, search->pattern->limits);
    if (result == PCRE2_ERROR_NOMATCH) return -1;
    if (result >= 0) return result > 0 ? result - 1 : 0; // 0 is a match with groups left out
    PCRE2_UCHAR reason[200];
    pcre2_get_error_message(result, reason, sizeof reason);
    fail("the tokenizer's pattern cannot be matched in this text: %s", (char *)reason);
}

static bool is_classed_rightly(PatternSearch *search, const char *text, Character character) {
    if (character.bytes == 1) return character.is_valid;
    uint32_t code_point = unicode_code_point(text, character.bytes);
    uint32_t *agreed = &search->agreed[code_point % CHECKED_CHARACTERS];
    if (*agreed != code_point &&
        match(search, search->pattern->classes, (Span){text, character.bytes}, 0) == character.kind)
        *agreed = code_point;
    return *agreed == code_point;
}

void pattern_search_start(PatternSearch **made, const Pattern *pattern, Span text) {
    // By class and length. Every version agrees on the spaces that the package has.
    static const uint32_t stand_ins[][UTF8_MAX_BYTES + 1] = {
        [UNICODE_OTHER] = {0, 0x1a, 0xad, 0x2060, 0xe0001},
        [UNICODE_LETTER] = {0, 'a', 0x1bb, 0xa500, 0x10000},
        [UNICODE_NUMBER] = {0, '0', 0x660, 0xa620, 0x104a0},
        [UNICODE_SPACE] = {0, ' ', 0xa0, 0x3000}};
    PatternSearch *search = *made;
    if (!search) {
        search = *made = heap_allocate(1, sizeof *search);
        search->pattern = pattern;
        search->match = checked(pcre2_match_data_create_from_pattern(pattern->classes, NULL));
    }
    search->text = text;
    search->copy.bytes = 0;
    text_buffer_append(&search->copy, text);
    for (int64_t at = 0; at < text.bytes; at++) {
        if ((uint8_t)text.start[at] < 0x80) continue;
        Character character = unicode_first(span_from(text, at));
        if (!is_classed_rightly(search, text.start + at, character))
            utf8_encode(search->copy.start + at, stand_ins[character.kind][character.bytes]);
        at += character.bytes - 1;
    }
}

Span pattern_search_next(PatternSearch *search, int64_t at) {
    if (match(search, search->pattern->code, text_buffer_span(&search->copy), at) < 0)
        return span_from(search->text, search->text.bytes);
    const PCRE2_SIZE *ends = pcre2_get_ovector_pointer(search->match);
    return (Span){search->text.start + ends[0], (int64_t)(ends[1] - ends[0])};
}

void pattern_search_free(PatternSearch *search) {
    if (!search) return;
    pcre2_match_data_free(search->match);
    free(search->copy.start);
    free(search);
}

#else

bool pattern_is_built_in(void) {
    return false;
}

Pattern *pattern_compile(const char *source, Error *error) {
    (void)source;
    error_set(error, "needs PCRE2, which this build lacks; run `make setup`, and then `make`");
    return NULL;
}

// With no pattern there is no search.

void pattern_free(Pattern *pattern) {
    (void)pattern;
}

void pattern_search_start(PatternSearch **made, const Pattern *pattern, Span text) {
    (void)made, (void)pattern, (void)text;
}

Span pattern_search_next(PatternSearch *search, int64_t at) {
    (void)search, (void)at;
    return span_of("");
}

void pattern_search_free(PatternSearch *search) {
    (void)search;
}

#endif
