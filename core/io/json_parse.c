// Recursive descent over JSON's grammar. A value is linked into the tree before it is parsed, so
// that after a failure json_free releases all that was built.
#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "core/io/file.h"
#include "core/io/git_lfs.h"
#include "core/io/json.h"
#include "core/io/utf8.h"
#include "core/list.h"

typedef struct {
    const char *start, *next, *end;
    char *origin;
    int64_t line, column; // of `start`
    bool is_lenient;
    int64_t values;
    Error *error;
} Parser;

enum { END_OF_TEXT = -1 };

static int peek(const Parser *parser) {
    return parser->next < parser->end ? (unsigned char)*parser->next : END_OF_TEXT;
}

static bool refuse(const Parser *parser, const char *reason) {
    int64_t line = parser->line;
    int64_t column = parser->column;
    for (const char *c = parser->start; c < parser->next; c++) {
        line += *c == '\n';
        bool continues_character = ((unsigned char)*c & 0xc0U) == 0x80;
        column = *c == '\n' ? 1 : column + !continues_character;
    }
    return error_set(parser->error, "%s: bad JSON at line %" PRId64 ", column %" PRId64 ": %s",
                     parser->origin, line, column, reason);
}

static bool expected(const Parser *parser, const char *what) {
    int found = peek(parser);
    if (found == END_OF_TEXT)
        error_set(parser->error, "expected %s, but the text ends", what);
    else if (found >= ' ' && found <= '~')
        error_set(parser->error, "expected %s, but found '%c'", what, found);
    else
        error_set(parser->error, "expected %s, but found the byte 0x%02x", what, found);
    return refuse(parser, parser->error->message);
}

// Steps over `word` if it comes next.
static bool take(Parser *parser, const char *word) {
    int64_t length = (int64_t)strlen(word);
    if (parser->end - parser->next < length || memcmp(parser->next, word, length) != 0)
        return false;
    parser->next += length;
    return true;
}

// Steps over any run of these characters, and says if there was one.
static bool take_run(Parser *parser, const char *characters) {
    const char *first = parser->next;
    while (peek(parser) > 0 && strchr(characters, peek(parser))) parser->next++;
    return parser->next > first;
}

// Most of an indented tokenizer.json is this.
static void skip_space(Parser *parser) {
    for (int c = peek(parser); c == ' ' || c == '\n' || c == '\t' || c == '\r'; c = peek(parser))
        parser->next++;
}

static bool parse_digits(Parser *parser) {
    return take_run(parser, "0123456789") || expected(parser, "a digit");
}

static bool parse_number(Parser *parser) {
    take(parser, "-");
    if (!take(parser, "0") && !parse_digits(parser)) return false;
    if (take(parser, ".") && !parse_digits(parser)) return false;
    if (!take(parser, "e") && !take(parser, "E")) return true;
    if (!take(parser, "+")) take(parser, "-");
    return parse_digits(parser);
}

static bool parse_hex(uint32_t *unit, Parser *parser) {
    char digits[5] = "";
    for (int i = 0; i < 4; i++) {
        if (!isxdigit(peek(parser))) return expected(parser, "a hexadecimal digit");
        digits[i] = *parser->next++;
    }
    *unit = (uint32_t)strtoul(digits, NULL, 16);
    return true;
}

// Steps over the escape of a pair's second half if it comes next, and returns its ten bits, or -1.
static int take_low_surrogate(Parser *parser) {
    const char *first = parser->next;
    uint32_t unit = 0;
    bool is_low = parser->end - first >= 6 && take(parser, "\\u") && parse_hex(&unit, parser) &&
                  unit >= 0xdc00 && unit <= 0xdfff;
    if (!is_low) parser->next = first;
    return is_low ? (int)unit - 0xdc00 : -1;
}

// What follows "\u": a UTF-16 unit, or two for a code point above U+FFFF.
static bool parse_unicode_escape(char **out, Parser *parser) {
    uint32_t code_point = 0;
    if (!parse_hex(&code_point, parser)) return false;
    if (!parser->is_lenient && code_point >= 0xdc80 && code_point <= 0xdcff) {
        *(*out)++ = (char)(code_point & 0xffU);
        return true;
    }
    if (code_point >= 0xd800 && code_point <= 0xdfff) {
        int low = code_point < 0xdc00 ? take_low_surrogate(parser) : -1;
        if (low < 0 && !parser->is_lenient) return refuse(parser, "half of a surrogate pair");
        code_point = low < 0 ? UTF8_REPLACEMENT : 0x10000 + ((code_point - 0xd800) << 10) + low;
    }
    *out += utf8_encode(*out, code_point);
    return true;
}

static bool parse_character(char **out, Parser *parser) {
    static const char letters[] = JSON_ESCAPE_LETTERS "/";
    static const char meanings[] = JSON_ESCAPED_BYTES "/";
    if (take(parser, "\\u")) return parse_unicode_escape(out, parser);
    if (take(parser, "\\")) {
        const char *letter = peek(parser) > 0 ? strchr(letters, peek(parser)) : NULL;
        if (!letter) return expected(parser, "an escape such as \\n or \\\\");
        *(*out)++ = meanings[letter - letters];
        parser->next++;
        return true;
    }
    if (peek(parser) < ' ') return expected(parser, "a closing quote");
    int length = utf8_length(parser->next, parser->end - parser->next);
    if (length == 0 && !parser->is_lenient) return expected(parser, "UTF-8");
    for (int i = 0; i < larger(length, 1); i++) *(*out)++ = *parser->next++;
    return true;
}

// What follows the opening quote. A string is never longer than its spelling.
static bool parse_string(char **text, int64_t *bytes, Parser *parser) {
    int64_t spelling = 0;
    while (spelling < parser->end - parser->next && parser->next[spelling] != '"')
        spelling += parser->next[spelling] == '\\' ? 2 : 1;
    char *out = *text = heap_allocate(spelling + 1, 1);
    while (!take(parser, "\""))
        if (!parse_character(&out, parser)) return false;
    *bytes = out - *text;
    return true;
}

static bool parse_key(Json *member, Parser *parser) {
    skip_space(parser);
    if (!take(parser, "\"")) return expected(parser, "a key in double quotes");
    if (!parse_string(&member->key, &member->key_bytes, parser)) return false;
    skip_space(parser);
    return take(parser, ":") || expected(parser, "':'");
}

static bool parse_value(Json *value, Parser *parser, int depth);

// What follows the opening bracket or brace.
static bool parse_items(Json *parent, Parser *parser, JsonType type, int depth) {
    const char *closer = type == JSON_OBJECT ? "}" : "]";
    parent->type = type;
    if (depth > JSON_MAX_DEPTH) {
        error_set(parser->error, "nested deeper than the limit of %d", JSON_MAX_DEPTH);
        return refuse(parser, parser->error->message);
    }
    skip_space(parser);
    if (take(parser, closer)) return true;
    do {
        parent->items = list_grow(parent->items, parent->count, sizeof(Json));
        Json *item = &parent->items[parent->count++];
        *item = (Json){.origin = parser->origin};
        if (type == JSON_OBJECT && !parse_key(item, parser)) return false;
        if (!parse_value(item, parser, depth)) return false;
        skip_space(parser);
    } while (take(parser, ","));
    return take(parser, closer) ||
           expected(parser, type == JSON_OBJECT ? "',' or '}'" : "',' or ']'");
}

static bool parse_value(Json *value, Parser *parser, int depth) {
    if (++parser->values > JSON_MAX_VALUES) {
        error_set(parser->error, "more values than the limit of %d", JSON_MAX_VALUES);
        return refuse(parser, parser->error->message);
    }
    skip_space(parser);
    const char *first = parser->next;
    if (take(parser, "{")) return parse_items(value, parser, JSON_OBJECT, depth + 1);
    if (take(parser, "[")) return parse_items(value, parser, JSON_ARRAY, depth + 1);
    if (take(parser, "\"")) {
        value->type = JSON_STRING;
        return parse_string(&value->text, &value->text_bytes, parser);
    }
    if (take(parser, "true") || take(parser, "false")) {
        value->type = JSON_BOOL;
    } else if (parser->is_lenient &&
               (take(parser, "NaN") || take(parser, "Infinity") || take(parser, "-Infinity"))) {
        value->type = JSON_NUMBER;
    } else if (peek(parser) == '-' || isdigit(peek(parser))) {
        value->type = JSON_NUMBER;
        if (!parse_number(parser)) return false;
    } else if (!take(parser, "null")) {
        return expected(parser, "a value");
    }
    value->text_bytes = parser->next - first;
    value->text = memcpy(heap_allocate(value->text_bytes + 1, 1), first, value->text_bytes);
    return true;
}

static bool parse_root(Json *root, Parser parser, const char *origin) {
    *root = (Json){.origin = heap_format("%s", origin)};
    parser.origin = root->origin;
    take(&parser, UTF8_BYTE_ORDER_MARK);
    parser.start = parser.next;
    if (parse_value(root, &parser, 0)) {
        skip_space(&parser);
        if (peek(&parser) == END_OF_TEXT) return true;
        expected(&parser, "nothing more");
    }
    json_free(root);
    return false;
}

bool json_parse(Json *root, const char *text, int64_t bytes, const char *origin, Error *error) {
    Parser parser = {.next = text, .end = text + bytes, .line = 1, .column = 1, .error = error};
    return parse_root(root, parser, origin);
}

bool json_parse_lenient(Json *root, const char *text, int64_t bytes, const char *origin,
                        int64_t line, int64_t column, Error *error) {
    Parser parser = {.next = text,
                     .end = text + bytes,
                     .line = line,
                     .column = column,
                     .is_lenient = true,
                     .error = error};
    return parse_root(root, parser, origin);
}

bool json_read_text(char **text, int64_t *bytes, const char *path, Error *error) {
    return file_read_all(text, bytes, path, JSON_MAX_BYTES, error) &&
           git_lfs_check(*text, *bytes, path, error);
}

bool json_load(Json *root, const char *path, Error *error) {
    char *text = NULL;
    int64_t bytes = 0;
    *root = (Json){0};
    bool ok =
        json_read_text(&text, &bytes, path, error) && json_parse(root, text, bytes, path, error);
    free(text);
    return ok;
}

bool json_load_in(Json *root, const char *folder, const char *name, Error *error) {
    char *path = path_join(folder, name);
    bool ok = json_load(root, path, error);
    free(path);
    return ok;
}

static void free_value(Json *value) {
    for (int64_t i = 0; i < value->count; i++) free_value(&value->items[i]);
    free(value->items);
    free(value->key);
    free(value->text);
}

void json_free(Json *root) {
    free_value(root);
    free(root->origin);
    *root = (Json){0};
}
