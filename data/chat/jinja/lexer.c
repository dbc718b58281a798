#include "data/chat/jinja/lexer.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>

#include "core/io/utf8.h"
#include "data/chat/jinja/str.h"

#define DIGITS "0123456789"
#define NAME_BYTES "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_" DIGITS

// Every kind of line end becomes "\n", and the template's last is dropped.
Lexer lexer_start(Task *task, Span source) {
    char *copy = task_allocate(task, source.bytes + 1, 1);
    int64_t bytes = 0;
    for (int64_t at = 0; at < source.bytes; at++) {
        if (span_starts_with(span_from(source, at), span_of("\r\n"))) continue;
        copy[bytes++] = source.start[at] == '\r' ? '\n' : source.start[at];
    }
    if (bytes > 0 && copy[bytes - 1] == '\n') bytes--;
    copy[bytes] = '\0';
    return (Lexer){.task = task, .source = {copy, bytes}, .rest = {copy, bytes}, .line = 1};
}

static Span take(Lexer *lexer, int64_t bytes) {
    Span taken = span_before(lexer->rest, bytes);
    for (int64_t at = 0; at < bytes; at++) lexer->line += taken.start[at] == '\n';
    lexer->rest = span_from(lexer->rest, bytes);
    return taken;
}

static bool skip(Lexer *lexer, const char *word) {
    if (!span_starts_with(lexer->rest, span_of(word))) return false;
    take(lexer, span_of(word).bytes);
    return true;
}

static void skip_spaces(Lexer *lexer) {
    take(lexer, lexer->rest.bytes - str_strip(lexer->task, lexer->rest, STRIP_LEFT, NULL).bytes);
}

// Skips the end of a tag and the white space that goes with it, if that comes next.
static bool skip_closer(Lexer *lexer, const char *closer) {
    bool is_print = closer[0] == '}';
    char sign = lexer->rest.start[0];
    bool has_sign = sign == '-' || (sign == '+' && !is_print);
    if (!span_starts_with(span_from(lexer->rest, has_sign), span_of(closer))) return false;
    take(lexer, has_sign + 2);
    if (sign == '-') skip_spaces(lexer);
    if (!has_sign && !is_print) skip(lexer, "\n");
    return true;
}

// ---- Between tags ----

static bool is_opener(const char *at) {
    return at[0] == '{' && (at[1] == '{' || at[1] == '%' || at[1] == '#');
}

static Span take_text(Lexer *lexer) {
    int64_t bytes = 0;
    while (bytes < lexer->rest.bytes && !is_opener(lexer->rest.start + bytes)) bytes++;
    Span text = take(lexer, bytes);
    const char *opener = lexer->rest.start;
    if (lexer->rest.bytes == 0 || opener[2] == '+') return text;
    if (opener[2] == '-') return str_strip(lexer->task, text, STRIP_RIGHT, NULL);
    if (opener[1] == '{') return text;
    int64_t line = bytes; // where the tag's line starts
    while (line > 0 && text.start[line - 1] != '\n') line--;
    bool starts_line = text.start + line == lexer->source.start || text.start[line - 1] == '\n';
    bool is_blank = str_strip(lexer->task, span_from(text, line), STRIP_LEFT, NULL).bytes == 0;
    return starts_line && is_blank ? span_before(text, line) : text;
}

static Lexeme next_outside(Lexer *lexer) {
    for (;;) {
        int line = lexer->task->line = lexer->line;
        if (lexer->rest.bytes == 0) return (Lexeme){.kind = LEXEME_END, .line = line};
        if (!is_opener(lexer->rest.start)) {
            Span text = take_text(lexer);
            if (text.bytes == 0) continue;
            return (Lexeme){LEXEME_TEXT, text, value_string(text_borrow(lexer->task, text, NULL)),
                            line};
        }
        Span opener = take(lexer, 2);
        if (!skip(lexer, "-")) skip(lexer, "+");
        if (opener.start[1] != '#') {
            bool is_print = opener.start[1] == '{';
            lexer->closer = is_print ? "}}" : "%}";
            return (Lexeme){is_print ? LEXEME_OPEN_PRINT : LEXEME_OPEN_BLOCK, opener, {0}, line};
        }
        for (; !skip_closer(lexer, "#}"); take(lexer, 1))
            if (lexer->rest.bytes == 0) task_fail(lexer->task, "a comment is never closed");
    }
}

// ---- Within a tag ----

// Takes from `fewest` to `most` digits.
static uint32_t take_code_point(Lexer *lexer, int base, int fewest, int most) {
    char digits[9] = "";
    memcpy(digits, lexer->rest.start, smaller(most, lexer->rest.bytes));
    int count = (int)strspn(digits, base == 8 ? "01234567" : DIGITS "abcdefABCDEF");
    digits[count] = '\0';
    unsigned long code = strtoul(digits, NULL, base);
    if (count < fewest || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff))
        task_fail(lexer->task, "an escape in a string names no character");
    take(lexer, count);
    return (uint32_t)code;
}

// What follows a backslash, by Python's rules. Returns the number of bytes written.
static int take_escape(char *out, Lexer *lexer) {
    static const char letters[] = "\\'\"abfnrtv", bytes[] = "\\'\"\a\b\f\n\r\t\v";
    char letter = lexer->rest.start[0];
    const char *simple = letter ? strchr(letters, letter) : NULL;
    if (skip(lexer, "\n")) return 0;
    if (skip(lexer, "x")) return utf8_encode(out, take_code_point(lexer, 16, 2, 2));
    if (skip(lexer, "u")) return utf8_encode(out, take_code_point(lexer, 16, 4, 4));
    if (skip(lexer, "U")) return utf8_encode(out, take_code_point(lexer, 16, 8, 8));
    if (letter >= '0' && letter <= '7') return utf8_encode(out, take_code_point(lexer, 8, 1, 3));
    if (letter == 'N' || (uint8_t)letter >= 0x80)
        task_fail(lexer->task, "the escape '\\%.*s' is not supported", str_width(lexer->rest, 0),
                  lexer->rest.start);
    if (simple) take(lexer, 1);
    *out = simple ? bytes[simple - letters] : '\\';
    return 1;
}

static Value take_string(Lexer *lexer) {
    char quote = take(lexer, 1).start[0];
    int64_t end = 0, bytes = 0;
    while (end < lexer->rest.bytes && lexer->rest.start[end] != quote)
        end += lexer->rest.start[end] == '\\' ? 2 : 1;
    if (end >= lexer->rest.bytes) task_fail(lexer->task, "a string is never closed");
    char *text = task_allocate(lexer->task, end, 1); // no escape is shorter than its meaning
    for (char byte; (byte = take(lexer, 1).start[0]) != quote;) {
        if (byte == '\\')
            bytes += take_escape(text + bytes, lexer);
        else
            text[bytes++] = byte;
    }
    return value_string(text_borrow(lexer->task, (Span){text, bytes}, NULL));
}

static Value take_number(Lexer *lexer) {
    const char *start = lexer->rest.start;
    int64_t whole = (int64_t)strspn(start, DIGITS), bytes = whole;
    if (start[-1] != '.') { // a.0.1 is two look-ups
        if (start[bytes] == '.' && strspn(start + bytes + 1, DIGITS) > 0)
            bytes += 1 + (int64_t)strspn(start + bytes + 1, DIGITS);
        if (start[bytes] == 'e' || start[bytes] == 'E') {
            int64_t at = bytes + 1 + (start[bytes + 1] == '+' || start[bytes + 1] == '-');
            if (strspn(start + at, DIGITS) > 0) bytes = at + (int64_t)strspn(start + at, DIGITS);
        }
    }
    errno = 0;
    Value number = bytes > whole ? (Value){.type = VALUE_REAL, .real = strtod(start, NULL)}
                                 : value_integer(strtoll(start, NULL, 10));
    Span word = take(lexer, bytes + (int64_t)strspn(start + bytes, NAME_BYTES));
    if (errno == ERANGE || word.bytes > bytes || (start[0] == '0' && whole > 1))
        task_fail(lexer->task, "the number '%.*s' is not supported", SHOWN(word));
    return number;
}

static void take_symbol(Lexer *lexer) {
    static const char *const pairs[] = {"//", "**", "==", "!=", "<=", ">="};
    for (int i = 0; i < LENGTH(pairs); i++)
        if (skip(lexer, pairs[i])) return;
    Span symbol = take(lexer, str_width(lexer->rest, 0));
    if (!symbol.start[0] || !strchr("+-*/%~<>=.,:|()[]{}", symbol.start[0]))
        task_fail(lexer->task, "the character '%.*s' is not supported in a tag", SHOWN(symbol));
    if (strchr("([{", symbol.start[0])) lexer->open_brackets++;
    if (strchr(")]}", symbol.start[0])) lexer->open_brackets--;
}

static Lexeme next_inside(Lexer *lexer) {
    skip_spaces(lexer);
    const char *start = lexer->rest.start;
    Lexeme next = {.kind = LEXEME_LITERAL, .line = lexer->task->line = lexer->line};
    if (lexer->rest.bytes == 0) return (Lexeme){.kind = LEXEME_END, .line = next.line};
    if (lexer->open_brackets == 0 && skip_closer(lexer, lexer->closer)) {
        next = (Lexeme){LEXEME_CLOSE, span_of(lexer->closer), {0}, next.line};
        lexer->closer = NULL;
        return next;
    }
    if (*start == '"' || *start == '\'') {
        next.value = take_string(lexer);
    } else if (*start >= '0' && *start <= '9') {
        next.value = take_number(lexer);
    } else if (take(lexer, (int64_t)strspn(start, NAME_BYTES)).bytes > 0) {
        next.kind = LEXEME_NAME;
    } else {
        next.kind = LEXEME_SYMBOL;
        take_symbol(lexer);
    }
    next.spelling = (Span){start, lexer->rest.start - start};
    return next;
}

Lexeme lexer_next(Lexer *lexer) {
    return lexer->closer ? next_inside(lexer) : next_outside(lexer);
}
