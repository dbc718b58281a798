#include "data/chat/record_turns.h"

#include <inttypes.h>
#include <stdlib.h>
#include <strings.h>

static const struct {
    const char *name;
    ChatRole role;
} role_spellings[] = {
    {"user", ROLE_USER},           {"human", ROLE_USER},       {"prompter", ROLE_USER},
    {"assistant", ROLE_ASSISTANT}, {"gpt", ROLE_ASSISTANT},    {"chatgpt", ROLE_ASSISTANT},
    {"bot", ROLE_ASSISTANT},       {"model", ROLE_ASSISTANT},  {"ai", ROLE_ASSISTANT},
    {"system", ROLE_SYSTEM},       {"developer", ROLE_SYSTEM}, {"tool", ROLE_TOOL},
    {"function", ROLE_TOOL},       {"ipython", ROLE_TOOL},     {"observation", ROLE_TOOL},
};

// ---- Values ----

static Span text_of(const Json *value) {
    return (Span){value->text, value->text_bytes};
}

bool record_is_word(Span text, const char *word) {
    return text.bytes == (int64_t)strlen(word) && strncasecmp(text.start, word, text.bytes) == 0;
}

bool record_is_null(const Json *value) {
    return !value || value->type == JSON_NULL ||
           (value->type == JSON_NUMBER && strcmp(value->text, "NaN") == 0);
}

bool record_is_empty(const Json *value) {
    return record_is_null(value) || (value->text_bytes == 0 && value->count == 0);
}

bool record_has_items(const Json *value) {
    return !record_is_empty(value) && !json_is(value, "[]");
}

// NULL if it is missing or null.
static const Json *member_of(const Json *object, const char *key) {
    const Json *member = json_find(object, key);
    return record_is_null(member) ? NULL : member;
}

static const Json *role_of(const Json *message) {
    const Json *role = member_of(message, "role");
    return role ? role : member_of(message, "from");
}

static bool refuse_value(const Json *value, const char *name, const char *wanted, Error *error) {
    if (!value) return error_set(error, "\"%s\" is missing", name);
    const char *quote = value->type == JSON_STRING ? "\"" : "";
    const char *shown = value->type == JSON_ARRAY    ? "an array"
                        : value->type == JSON_OBJECT ? "an object"
                                                     : value->text;
    return error_set(error, "\"%s\" is %s%.*s%s, but must be %s", name, quote,
                     (int)smaller((int64_t)strcspn(shown, "\r\n"), 60), shown, quote, wanted);
}

// ---- Lists ----

bool record_is_messages(const Json *value) {
    return value->type == JSON_ARRAY && (value->count == 0 || role_of(&value->items[0]));
}

// What follows the brackets and the space with which a string begins.
static const char *past_brackets(const Json *string) {
    return string->text + strspn(string->text, "[{( \t\n");
}

bool record_spells_messages(const Json *value) {
    static const char *const keys[] = {"role", "content", "from", "value"};
    if (value->type != JSON_STRING || value->text[0] != '[') return false;
    const char *quote = past_brackets(value);
    if (*quote != '"' && *quote != '\'') return false;
    Span key = {quote + 1, (int64_t)strcspn(quote + 1, "\"'")};
    for (int i = 0; i < LENGTH(keys); i++)
        if (record_is_word(key, keys[i]) && key.start[key.bytes] && key.start[key.bytes + 1] == ':')
            return true;
    return false;
}

bool record_get_list(const Json **list, Json *parsed, const char *name, Error *error) {
    const Json *value = *list;
    *parsed = (Json){0};
    if (value->type == JSON_ARRAY) return true;
    if (value->type != JSON_STRING || value->text[strspn(value->text, " \t\n")] != '[')
        return refuse_value(value, name, "a list", error);
    *list = parsed;
    if (json_parse_lenient(parsed, value->text, value->text_bytes, name, 1, 1, error)) return true;
    *parsed = (Json){0};
    if (*past_brackets(value) == '\'')
        return error_set(error,
                         "\"%s\" holds a list as Python prints it, which is not JSON; save the "
                         "data with to_json, or apply json.dumps to that column",
                         name);
    return error_set(error, "within \"%s\"%s", name, error->message + strlen(name));
}

// ---- Texts ----

// A string, or {"type": "text", "text": "..."}.
static bool append_part(TextBuffer *text, const Json *part, const char *name, Error *error) {
    const Json *type = member_of(part, "type");
    bool is_text = !type || json_is(type, "text") || json_is(type, "input_text") ||
                   json_is(type, "output_text");
    const Json *string = part->type == JSON_OBJECT ? member_of(part, "text") : part;
    if (is_text && string && string->type == JSON_STRING) {
        text_buffer_append(text, text_of(string));
        return true;
    }
    const char *kind = !is_text ? type->text : !type && part->count ? part->items[0].key : NULL;
    if (!kind) return error_set(error, "\"%s\" has a part with no string as its \"text\"", name);
    return error_set(error, "\"%s\" has a part of the kind \"%.60s\", " RECORD_ONLY_TEXT, name,
                     kind);
}

bool record_append_text(TextBuffer *text, const Json *value, const char *name, Error *error) {
    if (record_is_null(value) || value->type == JSON_BOOL)
        return refuse_value(value, name, "a string", error);
    if (value->type == JSON_OBJECT)
        return member_of(value, "type") ? append_part(text, value, name, error)
                                        : refuse_value(value, name, "a string", error);
    if (value->type != JSON_ARRAY) text_buffer_append(text, text_of(value));
    for (int64_t i = 0; i < value->count; i++)
        if (!append_part(text, &value->items[i], name, error)) return false;
    return true;
}

bool record_add_turn(Chat *chat, ChatRole role, const Json *text, const char *name, Error *error) {
    TextBuffer content = {0};
    bool ok = record_append_text(&content, text, name, error);
    if (ok) chat_add(chat, role, text_buffer_span(&content));
    free(content.start);
    return ok;
}

// ---- Messages ----

#define USE_TOOL_CALLS "; write it as an assistant's turn with \"tool_calls\""

static bool read_role(ChatRole *role, const Json *message, Error *error) {
    const Json *name = role_of(message);
    if (!name) return error_set(error, "has no \"role\" or \"from\"");
    if (name->type != JSON_STRING) return refuse_value(name, name->key, "a string", error);
    Span word = span_from(text_of(name), (int64_t)strspn(name->text, " "));
    while (span_ends_with(word, span_of(" "))) word.bytes--;
    for (int i = 0; i < LENGTH(role_spellings); i++) {
        *role = role_spellings[i].role;
        if (record_is_word(word, role_spellings[i].name)) return true;
    }
    if (record_is_word(word, "function_call"))
        return error_set(error, "is a \"function_call\", which no template renders" USE_TOOL_CALLS);
    return refuse_value(name, name->key, "system, user, assistant or tool", error);
}

static bool check_members(const Json *message, Error *error) {
    static const char *const media[] = {"image", "images", "audio", "audios", "video", "videos"};
    for (int i = 0; i < LENGTH(media); i++)
        if (record_has_items(json_find(message, media[i])))
            return error_set(error, "has \"%s\", " RECORD_ONLY_TEXT, media[i]);
    if (member_of(message, "content") && member_of(message, "value"))
        return error_set(error, "has both \"content\" and \"value\"; remove one");
    return record_is_empty(json_find(message, "function_call")) ||
           error_set(error, "has a \"function_call\", which no template renders" USE_TOOL_CALLS);
}

static bool add_content(Chat *chat, ChatRole role, const Json *message, Error *error) {
    bool has_value = member_of(message, "value") ||
                     (member_of(message, "from") && !json_find(message, "content"));
    const char *key = has_value ? "value" : "content";
    if (member_of(message, key) || !record_has_items(json_find(message, "tool_calls")))
        return record_add_turn(chat, role, json_find(message, key), key, error);
    chat_add(chat, role, span_of(""));
    return true;
}

// What a template may read besides the role and the content.
static bool pass_on_members(Chat *chat, const Json *message, Error *error) {
    static const char *const keys[] = {"tool_call_id", "name", "reasoning_content"};
    for (int i = 0; i < LENGTH(keys); i++) {
        const Json *member = member_of(message, keys[i]);
        if (member) chat_add_member(chat, keys[i], member);
    }
    const Json *calls = json_find(message, "tool_calls");
    if (!record_has_items(calls)) return true;
    Json parsed;
    bool ok = record_get_list(&calls, &parsed, "tool_calls", error);
    if (ok) chat_add_member(chat, "tool_calls", calls);
    json_free(&parsed);
    return ok;
}

static bool read_weight(ChatTurn *turn, const Json *weight, Error *error) {
    if (!weight) return true;
    double value = weight->type == JSON_NUMBER ? strtod(weight->text, NULL) : -1;
    turn->is_unscored = value == 0;
    return value == 0 || value == 1 || refuse_value(weight, "weight", "0 or 1", error);
}

static bool add_message(Chat *chat, const Json *message, Error *error) {
    if (message->type != JSON_OBJECT)
        return error_set(error, "is not an object with a \"role\" and a \"content\"");
    ChatRole role = ROLE_USER;
    return read_role(&role, message, error) && check_members(message, error) &&
           add_content(chat, role, message, error) && pass_on_members(chat, message, error) &&
           read_weight(&chat->turns[chat->messages.count - 1], member_of(message, "weight"), error);
}

bool record_add_messages(Chat *chat, const Json *list, const char *name, Error *error) {
    Json parsed;
    bool ok = record_get_list(&list, &parsed, name, error) &&
              (list->count > 0 || error_set(error, "\"%s\" has no turns; remove the record", name));
    for (int64_t i = 0; ok && i < list->count; i++)
        ok = add_message(chat, &list->items[i], error) ||
             error_set(error, "turn %" PRId64 " of \"%s\": %s", i + 1, name, error->message);
    json_free(&parsed);
    return ok;
}
