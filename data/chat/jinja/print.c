#include "data/chat/jinja/print.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "data/chat/jinja/str.h"
#include "data/tokenizer/unicode.h"

enum { NUMBER_BYTES = 48, FORMAT_STEPS = 8 }; // for one call of snprintf

// JSON and Python's repr() differ only in their words, quotes and escapes.
typedef struct {
    Task *task;
    Text text;
    bool is_json;
    int64_t indent, level;
} Printer;

static void put(Printer *printer, const char *word, const Json *source) {
    text_add(printer->task, &printer->text, span_of(word), source);
}

// ---- Numbers ----

// As "%e", with the fewest digits that read back as `real`. Returns their count.
static int shortest_digits(char *text, double real) {
    for (int digits = 1;; digits++) {
        snprintf(text, NUMBER_BYTES, "%.*e", digits - 1, real);
        if (digits == DBL_DECIMAL_DIG || strtod(text, NULL) == real) return digits;
        // Doubles lie twice as far apart above a power of two, so rounding up may do instead.
        char *last = strchr(text, 'e') - 1;
        if (*last < '9') ++*last;
        if (strtod(text, NULL) == real) return digits;
    }
}

static void print_real(Printer *printer, double real, const Json *source) {
    if (signbit(real) && !isnan(real)) put(printer, "-", source);
    char text[NUMBER_BYTES];
    if (isnan(real)) {
        put(printer, printer->is_json ? "NaN" : "nan", source);
    } else if (isinf(real)) {
        put(printer, printer->is_json ? "Infinity" : "inf", source);
    } else {
        int digits = shortest_digits(text, fabs(real));
        int exponent = (int)strtol(strchr(text, 'e') + 1, NULL, 10);
        task_spend(printer->task, 4 * FORMAT_STEPS * digits);
        if (exponent >= -4 && exponent < 16)
            snprintf(text, sizeof text, "%.*f", (int)larger(digits - 1 - exponent, 1), fabs(real));
        put(printer, text, source);
    }
}

static void print_integer(Printer *printer, int64_t integer, const Json *source) {
    char text[NUMBER_BYTES];
    task_spend(printer->task, FORMAT_STEPS);
    snprintf(text, sizeof text, "%lld", (long long)integer);
    put(printer, text, source);
}

// ---- Strings ----

// Python's str.isprintable. The tokenizer's table tells letters, numbers and spaces. Of the other
// characters only the common ones are listed, and the rest are refused.
static bool is_printable(Task *task, Span character, uint32_t code) {
    static const uint32_t symbols[][2] = {
        {0x20, 0x7e},     {0xa1, 0xac},     {0xae, 0x36f},      {0x2010, 0x2027},
        {0x2030, 0x205e}, {0x20a0, 0x20bf}, {0x2100, 0x218b},   {0x2190, 0x2426},
        {0x2460, 0x2b73}, {0x3001, 0x303f}, {0x3099, 0x30ff},   {0xfe00, 0xfe0f},
        {0xff01, 0xff9f}, {0xfffc, 0xfffd}, {0x1f300, 0x1f6d7}, {0x1f90c, 0x1f9ff}};
    for (int i = 0; i < LENGTH(symbols); i++)
        if (code >= symbols[i][0] && code <= symbols[i][1]) return true;
    UnicodeClass kind = unicode_first(character).kind;
    if (kind == UNICODE_LETTER || kind == UNICODE_NUMBER) return true;
    if (kind == UNICODE_SPACE || code <= 0xad || (code >= 0x200b && code <= 0x200f)) return false;
    task_fail(task, "printing U+%04X inside a list or a dict is not supported", code);
}

// Writes the escape for the character, if it needs one.
static bool find_escape(char *escape, const Printer *printer, Span character, char quote) {
    const char *bytes = printer->is_json ? JSON_ESCAPED_BYTES : "\\\n\r\t";
    const char *letters = printer->is_json ? JSON_ESCAPE_LETTERS : "\\nrt";
    char first = character.start[0];
    const char *special = first ? strchr(bytes, first) : NULL;
    if (special || first == quote) {
        snprintf(escape, NUMBER_BYTES, "\\%c", special ? letters[special - bytes] : quote);
        return true;
    }
    if (character.bytes == 1 && (uint8_t)first >= 0x80) return false; // not UTF-8: kept as it is
    uint32_t code = unicode_code_point(character.start, (int)character.bytes);
    if (printer->is_json ? code >= ' ' : is_printable(printer->task, character, code)) return false;
    snprintf(escape, NUMBER_BYTES, printer->is_json || code > 0xff ? "\\u%04x" : "\\x%02x", code);
    return true;
}

static void print_quoted(Printer *printer, Value string) {
    Task *task = printer->task;
    Span span = text_span(string.text);
    bool is_double = printer->is_json ||
                     (memchr(span.start, '\'', span.bytes) && !memchr(span.start, '"', span.bytes));
    const char *quote = is_double ? "\"" : "'";
    int64_t copied = 0;
    task_spend(task, span.bytes);
    put(printer, quote, string.source);
    for (int64_t at = 0, width; at < span.bytes; at += width) {
        char escape[NUMBER_BYTES];
        width = str_width(span, at);
        if (!find_escape(escape, printer, (Span){span.start + at, width}, *quote)) continue;
        task_spend(task, FORMAT_STEPS / 2);
        text_append(task, &printer->text, text_slice(string.text, copied, at));
        put(printer, escape, text_source(string.text, at));
        copied = at + width;
    }
    text_append(task, &printer->text, text_slice(string.text, copied, span.bytes));
    put(printer, quote, string.source);
}

// ---- Lists and dicts ----

static void print_value(Printer *printer, Value value);

static void start_line(Printer *printer, const Json *source) {
    if (printer->indent == PRINT_ONE_LINE) return;
    put(printer, "\n", source);
    for (int64_t level = 0; level < printer->level; level++)
        for (int64_t i = 0; i < printer->indent; i++) put(printer, " ", source);
}

static void print_items(Printer *printer, Value value) {
    bool is_dict = value.type == VALUE_DICT;
    bool is_tuple = value.type == VALUE_TUPLE && !printer->is_json;
    List list = is_dict ? (List){value.dict->values, value.dict->count} : value.list;
    task_enter(printer->task);
    put(printer, is_dict ? "{" : is_tuple ? "(" : "[", value.source);
    printer->level++;
    for (int64_t i = 0; i < list.count; i++) {
        if (i > 0) put(printer, printer->indent == PRINT_ONE_LINE ? ", " : ",", value.source);
        start_line(printer, value.source);
        if (is_dict) {
            print_quoted(printer, value.dict->keys[i]);
            put(printer, ": ", value.source);
        }
        print_value(printer, list.items[i]);
    }
    printer->level--;
    if (list.count > 0) start_line(printer, value.source);
    if (is_tuple && list.count == 1) put(printer, ",", value.source);
    put(printer, is_dict ? "}" : is_tuple ? ")" : "]", value.source);
    task_leave(printer->task);
}

static void print_value(Printer *printer, Value value) {
    static const char *const truths[2][2] = {{"False", "True"}, {"false", "true"}};
    switch (value.type) {
    case VALUE_NONE: put(printer, printer->is_json ? "null" : "None", value.source); break;
    case VALUE_BOOL: put(printer, truths[printer->is_json][value.integer], value.source); break;
    case VALUE_INTEGER: print_integer(printer, value.integer, value.source); break;
    case VALUE_REAL: print_real(printer, value.real, value.source); break;
    case VALUE_HUGE: put(printer, value.source->text, value.source); break;
    case VALUE_STRING: print_quoted(printer, value); break;
    case VALUE_LIST:
    case VALUE_TUPLE:
    case VALUE_DICT: print_items(printer, value); break;
    default: value_refuse(printer->task, "printing", value);
    }
}

Text print_str(Task *task, Value value) {
    if (value.type == VALUE_STRING) return value.text;
    Printer printer = {.task = task, .indent = PRINT_ONE_LINE};
    if (value.type != VALUE_UNDEFINED) print_value(&printer, value);
    return printer.text;
}

Text print_json(Task *task, Value value, int64_t indent) {
    Printer printer = {.task = task, .is_json = true, .indent = indent};
    print_value(&printer, value);
    return printer.text;
}
