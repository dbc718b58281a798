// The answers cannot be found by rendering ever longer beginnings of a chat, since a template such
// as Qwen3's rewrites earlier turns. The marks of the output say which message each byte came from.
#include "data/chat/answers.h"

#include <inttypes.h>
#include <stdlib.h>

#include "data/chat/jinja/str.h"
#include "data/tokenizer/stages.h"
#include "data/tokenizer/unicode.h"

enum { NO_TURN = -1 };

typedef struct TurnPlace {
    Stretch bytes;   // from its first to its last; `end` is 0 if it has none
    int64_t printed; // the content's characters, other than white space
    bool has_calls, has_reasoning;
} TurnPlace;

// ---- Messages

static bool holds(const Json *value, const Json *part) {
    for (int64_t i = 0; value && i < value->count; i++)
        if (holds(&value->items[i], part)) return true;
    return value == part;
}

// Marks mostly come in the messages' order, so the search starts at the turn found last.
static int64_t find_turn(const Json *messages, const Json *source, int64_t last) {
    for (int64_t i = 0; i < messages->count; i++) {
        int64_t turn = (last + i) % messages->count;
        if (holds(&messages->items[turn], source)) return turn;
    }
    return NO_TURN;
}

// White space is what a template's `trim` takes for it.
static int64_t count_visible(Span text) {
    int64_t count = 0;
    for (; text.bytes > 0; text = span_from(text, unicode_first(text).bytes))
        count += !str_is_space(text);
    return count;
}

static Span text_of(const RenderedChat *rendered, int64_t start, int64_t end) {
    return (Span){text_buffer_span(&rendered->output.text).start + start, end - start};
}

static void extend_turn(TurnPlace *place, const Json *message, JinjaMark mark, Span text) {
    if (place->bytes.end == 0) place->bytes.start = mark.start;
    place->bytes.end = mark.end;
    if (mark.source == json_find(message, "content")) place->printed += count_visible(text);
    place->has_reasoning |= mark.source == json_find(message, "reasoning_content");
    place->has_calls |= holds(json_find(message, "tool_calls"), mark.source);
}

// A role is one of our own four words, so it counts as the template's. Returns whether any tool
// has been printed.
static bool place_turns(RenderedChat *rendered, const ChatFormat *format, const Chat *chat) {
    const JinjaOutput *output = &rendered->output;
    const Json named = {.items = (Json *)format->named_tokens, .count = CHAT_NAMED_TOKENS};
    bool has_tools = false;
    int64_t last = 0;
    for (const JinjaMark *mark = output->marks; mark < output->marks + output->mark_count; mark++) {
        if (holds(&named, mark->source)) continue;
        bool is_tool = holds(&chat->tools, mark->source);
        has_tools |= is_tool;
        if (!is_tool) {
            int64_t turn = find_turn(&chat->messages, mark->source, last);
            if (turn == NO_TURN) continue;
            const Json *message = &chat->messages.items[last = turn];
            if (mark->source == json_find(message, "role")) continue;
            extend_turn(&rendered->turns[turn], message, *mark,
                        text_of(rendered, mark->start, mark->end));
        }
        memset(rendered->is_data + mark->start, true, (size_t)(mark->end - mark->start));
    }
    return has_tools;
}

// Without a <think> block at its start, which a template may drop, as Qwen3's does from all but the
// last answer.
static Span after_reasoning(Span text) {
    Span open = span_of("<think>"), close = span_of("</think>");
    int64_t end = span_find(text, close);
    if (end == text.bytes || count_visible(span_before(text, span_find(text, open))) > 0)
        return text;
    return span_from(text, end + close.bytes);
}

static bool check_turn(RenderedChat *rendered, const Chat *chat, int64_t turn, Error *error) {
    const TurnPlace *place = &rendered->turns[turn];
    const Json *message = &chat->messages.items[turn], *calls = json_find(message, "tool_calls");
    const Json *reasoning = json_find(message, "reasoning_content");
    int64_t visible = count_visible(after_reasoning(chat_content(chat, turn)));
    bool lacks_reasoning = turn == chat->messages.count - 1 && reasoning && !place->has_reasoning &&
                           count_visible((Span){reasoning->text, reasoning->text_bytes}) > 0;
    if (rendered->abridged_turn == 0 && (place->printed < visible || lacks_reasoning))
        rendered->abridged_turn = turn + 1;

    bool lacks_calls = calls && calls->count > 0 && !place->has_calls;
    if (!lacks_calls && (place->printed > 0 || visible == 0)) return true;
    return error_set(error, "the chat template leaves out the %s of turn %" PRId64 " (%s)",
                     lacks_calls ? "\"tool_calls\"" : "text", turn + 1,
                     chat_role_names[chat->turns[turn].role]);
}

// ---- Answers

// The template's own text from `at` up to the next message.
static Span gap_after(const RenderedChat *rendered, int64_t at) {
    int64_t end = at;
    while (end < rendered->output.text.bytes && !rendered->is_data[end]) end++;
    return text_of(rendered, at, end);
}

// The end of the first `part` in the text, or -1.
static int64_t end_of_first(Span text, Span part) {
    int64_t at = part.bytes > 0 ? span_find(text, part) : text.bytes;
    return at < text.bytes ? at + part.bytes : -1;
}

static bool is_special(const void *context, const AddedToken *token, int64_t start) {
    (void)context, (void)start;
    return token->is_special;
}

// The end of the first special token in the text, or -1.
static int64_t end_of_special(Span text, const ChatFormat *format) {
    const Stages *stages = format->tokenizer->stages;
    AddedSearch search = {.text = text, .accepts = is_special};
    return stages && added_next(&search, &stages->added).id != TOKEN_NONE ? search.at : -1;
}

// After the last opening before the answer's first byte, and not before `earliest`. So what the
// template puts in between is scored, such as Qwen3's empty <think> block. Where answers have no
// header, one may also follow the token that closes a tool's result.
static int64_t find_start(const RenderedChat *rendered, const ChatFormat *format, int64_t earliest,
                          int64_t first) {
    Span opening = text_buffer_span(&format->opening);
    int64_t at = first;
    for (; opening.bytes > 0 && at > earliest && !rendered->is_data[at - 1]; at--)
        if (span_ends_with(text_of(rendered, earliest, at), opening)) return at;
    int64_t end = format->has_no_header ? end_of_special(text_of(rendered, at, first), format) : -1;
    return end >= 0 ? at + end : first;
}

// Through the ending, or an earlier special token: Llama 3.1 has another for after a tool call.
static int64_t find_end(const RenderedChat *rendered, const ChatFormat *format, int64_t last) {
    Span gap = gap_after(rendered, last);
    int64_t end = end_of_first(gap, text_buffer_span(&format->ending));
    int64_t special = end_of_special(end >= 0 ? span_before(gap, end) : gap, format);
    return last + larger(special >= 0 ? special : end, 0);
}

// An empty answer has no marks, and is known only by the first generation prompt before the next
// turn that has some. A system turn or the tools may lie on the way. Returns -1 if there is none.
static int64_t find_empty_start(const RenderedChat *rendered, Span opening, const Chat *chat,
                                int64_t turn, int64_t earliest) {
    while (turn < chat->messages.count && rendered->turns[turn].bytes.end == 0) turn++;
    int64_t latest = turn < chat->messages.count ? rendered->turns[turn].bytes.start
                                                 : rendered->output.text.bytes;
    for (int64_t at = earliest; at < latest; at++) {
        Span gap = gap_after(rendered, at);
        int64_t end = end_of_first(gap, opening);
        if (end >= 0) return at + end;
        at += gap.bytes;
    }
    return -1;
}

// `earliest` is the end of the turns before.
static Stretch find_answer(const RenderedChat *rendered, const ChatFormat *format, const Chat *chat,
                           int64_t turn, int64_t earliest) {
    Span opening = text_buffer_span(&format->opening);
    Stretch own = rendered->turns[turn].bytes;
    if (own.end > 0)
        return (Stretch){find_start(rendered, format, earliest, own.start),
                         find_end(rendered, format, own.end)};
    int64_t start = find_empty_start(rendered, opening, chat, turn, earliest);
    return start < 0 ? (Stretch){earliest, earliest}
                     : (Stretch){start, find_end(rendered, format, start)};
}

static bool list_answers(RenderedChat *rendered, const ChatFormat *format, const Chat *chat,
                         Error *error) {
    int64_t earliest = 0;
    for (int64_t turn = 0; turn < chat->messages.count; turn++) {
        if (!check_turn(rendered, chat, turn, error)) return false;
        ChatRole role = chat->turns[turn].role;
        // Some templates move the system turn into a later question.
        if (role != ROLE_ASSISTANT && role != ROLE_SYSTEM)
            earliest = larger(earliest, rendered->turns[turn].bytes.end);
        if (role != ROLE_ASSISTANT) continue;
        Stretch answer = find_answer(rendered, format, chat, turn, earliest);
        if (answer.start < earliest)
            return error_set(error, "the chat template prints turn %" PRId64 " out of order",
                             turn + 1);
        earliest = answer.end;
        if (!chat->turns[turn].is_unscored && answer.end > answer.start)
            rendered->answers[rendered->answer_count++] = answer;
    }
    return true;
}

bool answers_find(RenderedChat *rendered, const ChatFormat *format, const Chat *chat,
                  bool asks_for_answer, Error *error) {
    if (!chat_format_render(&rendered->output, format, chat, asks_for_answer, error)) return false;
    free(rendered->is_data), free(rendered->turns), free(rendered->answers);
    rendered->is_data = heap_allocate(rendered->output.text.bytes + 1, sizeof(bool));
    rendered->turns = heap_allocate(chat->messages.count + 1, sizeof(TurnPlace));
    rendered->answers = heap_allocate(chat->messages.count + 1, sizeof(Stretch));
    rendered->answer_count = rendered->abridged_turn = 0;
    if (!place_turns(rendered, format, chat) && chat->tools.count > 0)
        return error_set(error, "the chat template leaves out the \"tools\"");
    return list_answers(rendered, format, chat, error);
}

void answers_free(RenderedChat *rendered) {
    jinja_output_free(&rendered->output);
    free(rendered->is_data), free(rendered->turns), free(rendered->answers);
    *rendered = (RenderedChat){0};
}
