// A template does not say where an answer opens or what ends it. Both are learnt by rendering a
// chat of one question and one answer.
#include "data/chat/format.h"

#include <stdlib.h>

#include "data/tokenizer/stages.h"

static const char *const token_names[CHAT_NAMED_TOKENS] = {"bos_token", "eos_token", "unk_token",
                                                           "pad_token"};

bool chat_format_render(JinjaOutput *output, const ChatFormat *format, const Chat *chat,
                        bool asks_for_answer, Error *error) {
    static char yes[] = "true", no[] = "false", null[] = "null";
    static const Json none = {JSON_NULL, .text = null, .text_bytes = sizeof null - 1};
    static const Json booleans[] = {{JSON_BOOL, .text = no, .text_bytes = sizeof no - 1},
                                    {JSON_BOOL, .text = yes, .text_bytes = sizeof yes - 1}};
    JinjaVariable variables[4 + CHAT_NAMED_TOKENS] = {
        {"messages", &chat->messages},
        {"tools", chat->tools.type == JSON_ARRAY ? &chat->tools : &none},
        {"documents", &none},
        {"add_generation_prompt", &booleans[asks_for_answer]}};
    JinjaInput input = {variables, 4, format->date};
    for (int i = 0; i < CHAT_NAMED_TOKENS; i++)
        if (format->named_tokens[i].text)
            variables[input.count++] = (JinjaVariable){token_names[i], &format->named_tokens[i]};
    return jinja_render(output, format->jinja, &input, error);
}

static void name_tokens(ChatFormat *format) {
    const Tokenizer *tokenizer = format->tokenizer;
    const Stages *stages = tokenizer->stages;
    if (!stages) return;
    int32_t ids[CHAT_NAMED_TOKENS] = {stages->named_begin, tokenizer->end_of_text,
                                      stages->named_unknown, stages->named_padding};
    for (int i = 0; i < CHAT_NAMED_TOKENS; i++) {
        if (ids[i] == TOKEN_NONE) continue;
        const AddedToken *added = added_with_id(&stages->added, ids[i]);
        Span text = added ? added_text(added) : tokenizer_token(tokenizer, ids[i]);
        Json *value = &format->named_tokens[i];
        *value = (Json){JSON_STRING, .text = heap_format("%.*s", (int)text.bytes, text.start)};
        value->text_bytes = (int64_t)strlen(value->text);
    }
}

// ---- The probe

// The last mark of the chat's last turn, or NULL.
static const JinjaMark *find_last_turn(const JinjaOutput *output, const Chat *chat) {
    const char *content = chat_content(chat, chat->messages.count - 1).start;
    for (int64_t i = output->mark_count - 1; i >= 0; i--)
        if (output->marks[i].source->text == content) return &output->marks[i];
    return NULL;
}

static Span trim_end(Span text) {
    while (text.bytes > 0 && strchr(" \t\n", span_last(text))) text.bytes--;
    return text;
}

// `chat` ends with a question. With no generation prompt, it takes what closes the question.
static bool learn_opening(ChatFormat *format, const Chat *chat, Error *error) {
    JinjaOutput without = {0}, with = {0};
    bool ok = chat_format_render(&without, format, chat, false, error) &&
              chat_format_render(&with, format, chat, true, error);
    int64_t start = 0;
    while (start < smaller(without.text.bytes, with.text.bytes) &&
           without.text.start[start] == with.text.start[start])
        start++;
    const JinjaMark *question = find_last_turn(&with, chat);
    format->has_no_header = question && start == with.text.bytes;
    if (format->has_no_header) start = question->end;
    if (ok) text_buffer_append(&format->opening, span_from(text_buffer_span(&with.text), start));
    jinja_output_free(&without);
    jinja_output_free(&with);
    return ok;
}

// A template may have a header for an answer, and still no generation prompt.
static void check_for_header(ChatFormat *format, Span before_answer) {
    Span closing = trim_end(text_buffer_span(&format->opening));
    if (!format->has_no_header ||
        (closing.bytes > 0 && span_ends_with(trim_end(before_answer), closing)))
        return;
    format->has_no_header = false;
    format->opening.bytes = 0;
}

// The first added token after an answer ends it. With none, the text does, less the white space
// that leads on to the next turn. One control character is as good as a special token.
static void take_ending(ChatFormat *format, Span after) {
    const Tokenizer *tokenizer = format->tokenizer;
    const AddedTokens *added = tokenizer->stages ? &tokenizer->stages->added : &(AddedTokens){0};
    format->end_token = added_next(&(AddedSearch){.text = after}, added).id;
    if (format->end_token != TOKEN_NONE) {
        text_buffer_append(&format->ending, added_text(added_with_id(added, format->end_token)));
        return;
    }
    Span trimmed = trim_end(after);
    text_buffer_append(&format->ending, trimmed.bytes > 0 ? trimmed : after);
    if (trimmed.bytes != 1 || span_first(trimmed) >= ' ') return;
    TokenList tokens = {0};
    tokenizer_encode(&tokens, tokenizer, trimmed, START_MIDWAY);
    if (tokens.count == 1) format->end_token = tokens.ids[0];
    free(tokens.ids);
}

// `chat` ends with an answer.
static bool learn_ending(ChatFormat *format, const Chat *chat, const char *origin, Error *error) {
    JinjaOutput output = {0};
    bool ok = chat_format_render(&output, format, chat, false, error);
    const JinjaMark *answer = find_last_turn(&output, chat);
    if (answer) {
        Span text = text_buffer_span(&output.text);
        check_for_header(format, span_before(text, answer->start));
        take_ending(format, span_from(text, answer->end));
    } else if (ok) {
        ok = error_set(error, "%s: does not print the \"content\" of an assistant's message",
                       origin);
    }
    jinja_output_free(&output);
    return ok;
}

static bool probe(ChatFormat *format, bool has_system, const char *origin, Error *error) {
    Chat chat = {0};
    format->opening.bytes = 0;
    if (has_system) chat_add(&chat, ROLE_SYSTEM, span_of("Be brief."));
    chat_add(&chat, ROLE_USER, span_of("Ready?"));
    bool ok = learn_opening(format, &chat, error);
    chat_add(&chat, ROLE_ASSISTANT, span_of("Yes."));
    ok = ok && learn_ending(format, &chat, origin, error);
    chat_free(&chat);
    return ok;
}

bool chat_format_open(ChatFormat *format, const Tokenizer *tokenizer, Span source,
                      const char *origin, struct tm date, Error *error) {
    *format = (ChatFormat){.tokenizer = tokenizer,
                           .source = heap_format("%.*s", (int)source.bytes, source.start),
                           .jinja = jinja_parse(source.start, source.bytes, origin, error),
                           .date = date,
                           .end_token = TOKEN_NONE};
    name_tokens(format);
    Error again; // some templates insist on a system turn
    return format->jinja &&
           (probe(format, false, origin, error) || probe(format, true, origin, &again));
}

void chat_format_close(ChatFormat *format) {
    jinja_free(format->jinja);
    for (int i = 0; i < CHAT_NAMED_TOKENS; i++) json_free(&format->named_tokens[i]);
    free(format->source);
    free(format->opening.start);
    free(format->ending.start);
    *format = (ChatFormat){0};
}
