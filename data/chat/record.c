#include "data/chat/record.h"

#include <inttypes.h>
#include <stdlib.h>

#include "data/chat/record_turns.h"

const char *const record_field_names[FIELD_COUNT] = {
    [FIELD_MESSAGES] = "messages",
    [FIELD_CONVERSATIONS] = "conversations",
    [FIELD_CONVERSATION] = "conversation",
    [FIELD_PROMPT] = "prompt",
    [FIELD_COMPLETION] = "completion",
    [FIELD_INSTRUCTION] = "instruction",
    [FIELD_INPUT] = "input",
    [FIELD_CONTEXT] = "context",
    [FIELD_OUTPUT] = "output",
    [FIELD_RESPONSE] = "response",
    [FIELD_SYSTEM] = "system",
    [FIELD_SYSTEM_PROMPT] = "system_prompt",
    [FIELD_HISTORY] = "history",
    [FIELD_TOOLS] = "tools",
    [FIELD_IMAGE] = "image",
    [FIELD_IMAGES] = "images",
    [FIELD_AUDIO] = "audio",
    [FIELD_AUDIOS] = "audios",
    [FIELD_VIDEO] = "video",
    [FIELD_VIDEOS] = "videos",
};

typedef struct {
    RecordField opening, answer; // a list of messages has no answer apart from it
} Layout;

static const Layout layouts[] = {
    {FIELD_MESSAGES, FIELD_NONE},        {FIELD_CONVERSATIONS, FIELD_NONE},
    {FIELD_CONVERSATION, FIELD_NONE},    {FIELD_PROMPT, FIELD_COMPLETION},
    {FIELD_PROMPT, FIELD_RESPONSE},      {FIELD_INSTRUCTION, FIELD_OUTPUT},
    {FIELD_INSTRUCTION, FIELD_RESPONSE},
};

// ---- Fields and layouts ----

RecordField record_field_named(Span name) {
    for (int field = FIELD_NONE + 1; field < FIELD_COUNT; field++)
        if (record_is_word(name, record_field_names[field])) return (RecordField)field;
    return FIELD_NONE;
}

bool record_key_suggests_chat(Span name) {
    static const char *const others[] = {"question", "answer", "chosen", "rejected", "role"};
    for (int i = 0; i < LENGTH(others); i++)
        if (record_is_word(name, others[i])) return true;
    RecordField field = record_field_named(name);
    return field != FIELD_NONE && field < FIELD_IMAGE;
}

Record record_of(const Json *object) {
    Record record = {0};
    for (int64_t i = 0; object->type == JSON_OBJECT && i < object->count; i++) {
        const Json *member = &object->items[i];
        RecordField field = record_field_named((Span){member->key, member->key_bytes});
        if (field != FIELD_NONE) record.fields[field] = member;
    }
    return record;
}

// How much of a layout a record fills. Data sets that were joined have the keys of several.
typedef enum { FIT_NONE, FIT_KEYS, FIT_NULL_ANSWER, FIT_EMPTY_ANSWER, FIT_FILLED } Fit;

static Fit fit_of(const Record *record, const Layout *layout) {
    const Json *opening = record->fields[layout->opening];
    const Json *answer = layout->answer ? record->fields[layout->answer] : opening;
    if (!opening || !answer) return FIT_NONE;
    if (record_is_empty(opening)) return FIT_KEYS;
    if (record_is_null(answer)) return FIT_NULL_ANSWER;
    return record_is_empty(answer) ? FIT_EMPTY_ANSWER : FIT_FILLED;
}

static const Layout *best_layout(const Record *record) {
    const Layout *best = NULL;
    for (const Layout *layout = layouts; layout < layouts + LENGTH(layouts); layout++)
        if (fit_of(record, layout) > (best ? fit_of(record, best) : FIT_NONE)) best = layout;
    return best;
}

RecordField record_layout(const Record *record) {
    const Layout *layout = best_layout(record);
    return layout ? layout->opening : FIELD_NONE;
}

// ---- What a record must not have ----

static bool refuse_both(RecordField first, RecordField second, Error *error) {
    return error_set(error, "has both \"%s\" and \"%s\", and a chat takes one; remove the other",
                     record_field_names[first], record_field_names[second]);
}

static bool check_fields(const Record *record, const Layout *layout, Error *error) {
    for (const Layout *other = layout + 1; other < layouts + LENGTH(layouts); other++)
        if (fit_of(record, other) == FIT_FILLED)
            return other->opening == layout->opening
                       ? refuse_both(layout->answer, other->answer, error)
                       : refuse_both(layout->opening, other->opening, error);
    for (int field = FIELD_IMAGE; field < FIELD_COUNT; field++)
        if (record_has_items(record->fields[field]))
            return error_set(error, "has \"%s\", " RECORD_ONLY_TEXT, record_field_names[field]);
    return true;
}

// Of two names for one thing, the one that is not empty. If neither is filled, it is the first.
static bool choose_field(RecordField *chosen, const Record *record, RecordField first,
                         RecordField second, Error *error) {
    *chosen = record_is_empty(record->fields[second]) ? first : second;
    return *chosen == first || record_is_empty(record->fields[first]) ||
           refuse_both(first, second, error);
}

// ---- The turns ----

static bool append_field(TextBuffer *text, const Record *record, RecordField field, Error *error) {
    return record_append_text(text, record->fields[field], record_field_names[field], error);
}

static bool add_field(Chat *chat, ChatRole role, const Record *record, RecordField field,
                      Error *error) {
    return record_add_turn(chat, role, record->fields[field], record_field_names[field], error);
}

static bool add_list(Chat *chat, const Record *record, RecordField field, Error *error) {
    return record_add_messages(chat, record->fields[field], record_field_names[field], error);
}

// Alpaca's earlier rounds: [["question", "answer"], ...].
static bool add_history(Chat *chat, const Json *history, Error *error) {
    if (!record_has_items(history)) return true;
    Json parsed;
    bool ok = record_get_list(&history, &parsed, "history", error);
    for (int64_t i = 0; ok && i < history->count; i++) {
        const Json *pair = &history->items[i];
        ok = pair->type == JSON_ARRAY && pair->count == 2
                 ? record_add_turn(chat, ROLE_USER, &pair->items[0], "question", error) &&
                       record_add_turn(chat, ROLE_ASSISTANT, &pair->items[1], "answer", error)
                 : error_set(error, "must be a pair, [\"question\", \"answer\"]");
        if (!ok) error_set(error, "item %" PRId64 " of \"history\": %s", i + 1, error->message);
    }
    json_free(&parsed);
    return ok;
}

static bool add_instruction(Chat *chat, const Record *record, RecordField input, Error *error) {
    TextBuffer text = {0};
    bool ok = append_field(&text, record, FIELD_INSTRUCTION, error);
    if (ok && !record_is_empty(record->fields[input])) {
        text_buffer_append(&text, span_of("\n\n"));
        ok = append_field(&text, record, input, error);
    }
    if (ok) chat_add(chat, ROLE_USER, text_buffer_span(&text));
    free(text.start);
    return ok;
}

// Either side may be a list of messages. As in TRL, answers within the prompt are only context.
static bool add_prompt_and_answer(Chat *chat, const Record *record, RecordField answer,
                                  Error *error) {
    const Json *prompt = record->fields[FIELD_PROMPT], *completion = record->fields[answer];
    bool are_spelled = record_spells_messages(prompt) && record_spells_messages(completion);
    int64_t first = chat->messages.count;
    if (!(are_spelled || record_is_messages(prompt)
              ? add_list(chat, record, FIELD_PROMPT, error)
              : add_field(chat, ROLE_USER, record, FIELD_PROMPT, error)))
        return false;
    for (int64_t i = first; i < chat->messages.count; i++)
        chat->turns[i].is_unscored |= chat->turns[i].role == ROLE_ASSISTANT;
    return are_spelled || record_is_messages(completion)
               ? add_list(chat, record, answer, error)
               : add_field(chat, ROLE_ASSISTANT, record, answer, error);
}

static bool add_turns(Chat *chat, const Record *record, const Layout *layout, Error *error) {
    if (!layout->answer)
        return record_has_items(record->fields[FIELD_HISTORY])
                   ? refuse_both(layout->opening, FIELD_HISTORY, error)
                   : add_list(chat, record, layout->opening, error);
    RecordField input;
    if (!choose_field(&input, record, FIELD_INPUT, FIELD_CONTEXT, error) ||
        !add_history(chat, record->fields[FIELD_HISTORY], error))
        return false;
    if (layout->opening == FIELD_INSTRUCTION)
        return add_instruction(chat, record, input, error) &&
               add_field(chat, ROLE_ASSISTANT, record, layout->answer, error);
    if (!record_is_empty(record->fields[input]))
        return error_set(error,
                         "has \"%s\", which goes with \"instruction\" and not with \"prompt\"; "
                         "rename \"prompt\", or remove it",
                         record_field_names[input]);
    return add_prompt_and_answer(chat, record, layout->answer, error);
}

static bool add_tools(Chat *chat, const Json *tools, Error *error) {
    if (!record_has_items(tools)) return true;
    Json parsed;
    bool ok = record_get_list(&tools, &parsed, "tools", error);
    if (ok && tools->count > 0) chat_set_tools(chat, tools);
    json_free(&parsed);
    return ok;
}

static bool read_chat(Chat *chat, const Record *record, Error *error) {
    const Layout *layout = best_layout(record);
    RecordField system;
    if (!choose_field(&system, record, FIELD_SYSTEM, FIELD_SYSTEM_PROMPT, error)) return false;
    bool has_system = !record_is_empty(record->fields[system]);
    if ((has_system && !add_field(chat, ROLE_SYSTEM, record, system, error)) ||
        !add_turns(chat, record, layout, error) || !check_fields(record, layout, error))
        return false;
    // Some data sets have the system prompt both as a member and as the first message.
    if (has_system && chat->turns[1].role == ROLE_SYSTEM &&
        span_equal(chat_content(chat, 0), chat_content(chat, 1)))
        chat_remove(chat, 0, 1);
    return add_tools(chat, record->fields[FIELD_TOOLS], error);
}

bool record_send(const DocumentSink *sink, const Record *record, const char *origin, Error *error) {
    if (!sink->chat)
        return error_set(error,
                         "%s: is a chat, but only text can be read here; give --text-key a member, "
                         "or --data-format text",
                         origin);
    Chat chat = {.origin = origin};
    bool ok = read_chat(&chat, record, error) ? sink->chat(sink->context, &chat, error)
                                              : error_set(error, "%s: %s", origin, error->message);
    chat_free(&chat);
    return ok;
}
