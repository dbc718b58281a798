// The text is cut at the special tokens that the template itself wrote, and each piece between two
// is encoded whole, as the tokenizer would encode it. An answer may therefore start in the middle
// of a token. A token that holds any of an answer's text is scored.
#include "data/chat/encode.h"

#include <stdlib.h>

#include "data/chat/answers.h"
#include "data/tokenizer/encode.h"

typedef struct ChatWork {
    const ChatFormat *format;
    RenderedChat rendered;
    Encoder *encoder; // NULL for the byte tokenizer
    TokenList scratch;
    TextBuffer decoded;
    int64_t edges_passed; // the starts and ends of answers: an odd number is within one
} ChatWork;

// ---- Special tokens

static bool is_reserved(const ChatFormat *format, const AddedToken *token) {
    return token->is_special || token->id == format->end_token;
}

static bool is_template_token(const void *context, const AddedToken *token, int64_t start) {
    const ChatWork *work = context;
    return is_reserved(work->format, token) &&
           !memchr(work->rendered.is_data + start, true, (size_t)token->bytes);
}

// Other added tokens, such as Qwen3's <think>, are meant to stand in messages.
static bool is_text_token(const void *context, const AddedToken *token, int64_t start) {
    (void)start;
    return !is_reserved(((const ChatWork *)context)->format, token);
}

// Such a byte has no other spelling.
static bool check_for_ending_byte(const ChatWork *work, Error *error) {
    const ChatFormat *format = work->format;
    Span text = text_buffer_span(&work->rendered.output.text);
    if (format->end_token == TOKEN_NONE || format->ending.bytes != 1) return true;
    for (int64_t i = 0; i < text.bytes; i++)
        if (text.start[i] == format->ending.start[0] && work->rendered.is_data[i])
            return error_set(error, "a message holds U+%04X, with which the template ends a turn",
                             (unsigned)text.start[i]);
    return true;
}

// ---- Pieces

static void encode(TokenList *out, const ChatWork *work, Span text, TextStart start) {
    if (work->encoder)
        encoder_encode(out, work->encoder, text, start);
    else
        tokenizer_encode(out, work->format->tokenizer, text, start);
}

// A normalizer may change a text's length, so tokens and places are both measured after decoding.
static int64_t decoded_bytes(ChatWork *work, const int32_t *ids, int64_t count) {
    work->decoded.bytes = 0;
    for (int64_t i = 0; i < count; i++)
        tokenizer_decode(&work->decoded, work->format->tokenizer, ids[i], false);
    return work->decoded.bytes;
}

static int64_t measure(ChatWork *work, Span text, TextStart start) {
    work->scratch.count = 0;
    encode(&work->scratch, work, text, start);
    return decoded_bytes(work, work->scratch.ids, work->scratch.count);
}

// Where the next answer starts, or this one ends.
static int64_t next_edge(const ChatWork *work) {
    const RenderedChat *rendered = &work->rendered;
    if (work->edges_passed == 2 * rendered->answer_count) return INT64_MAX;
    Stretch answer = rendered->answers[work->edges_passed / 2];
    return work->edges_passed % 2 ? answer.end : answer.start;
}

// Returns whether the byte at `place` is in an answer.
static bool pass_edges_up_to(ChatWork *work, int64_t place) {
    while (next_edge(work) <= place) work->edges_passed++;
    return work->edges_passed % 2 == 1;
}

static void reserve_marks(ChatTokens *out) {
    token_list_reserve(&out->tokens, 1);
    out->is_answer = heap_resize(out->is_answer, out->tokens.capacity, sizeof(bool));
}

static void add_piece(ChatTokens *out, Span piece, TextStart start) {
    ChatWork *work = out->work;
    const char *text = text_buffer_span(&work->rendered.output.text).start;
    int64_t token = out->tokens.count, at = piece.start - text, end = at + piece.bytes;
    encode(&out->tokens, work, piece, start);
    reserve_marks(out);

    bool is_answer = pass_edges_up_to(work, at);
    int64_t token_start = 0, edge_place = 0; // in the decoded piece
    for (int64_t edge; (edge = next_edge(work)) < end; at = edge, start = START_MIDWAY) {
        edge_place += measure(work, (Span){text + at, edge - at}, start);
        for (; token < out->tokens.count && token_start < edge_place; token++) {
            int64_t bytes = decoded_bytes(work, &out->tokens.ids[token], 1);
            out->is_answer[token] = is_answer || token_start + bytes > edge_place;
            token_start += bytes;
        }
        is_answer = pass_edges_up_to(work, edge);
    }
    for (; token < out->tokens.count; token++) out->is_answer[token] = is_answer;
}

static void add_text(ChatTokens *out) {
    ChatWork *work = out->work;
    const Stages *stages = work->format->tokenizer->stages;
    AddedSearch search = {.text = text_buffer_span(&work->rendered.output.text),
                          .accepts = is_template_token,
                          .context = work};
    for (TextStart start = START_OF_DOCUMENT;; start = START_AFTER_TOKEN) {
        AddedMatch match =
            stages ? added_next(&search, &stages->added) : (AddedMatch){search.text, TOKEN_NONE};
        add_piece(out, match.before, start);
        if (match.id == TOKEN_NONE) return;
        out->is_answer[out->tokens.count] = pass_edges_up_to(work, search.at - 1);
        token_list_add(&out->tokens, match.id);
    }
}

bool chat_encode(ChatTokens *out, const ChatFormat *format, const Chat *chat, bool asks_for_answer,
                 Error *error) {
    if (!out->work) {
        const Stages *stages = format->tokenizer->stages;
        out->work = heap_allocate(1, sizeof(ChatWork));
        out->work->format = format;
        if (stages) out->work->encoder = encoder_create(stages, is_text_token, out->work);
    }
    out->tokens.count = out->work->edges_passed = 0;
    if (!answers_find(&out->work->rendered, format, chat, asks_for_answer, error) ||
        !check_for_ending_byte(out->work, error))
        return error_set(error, "%s: %s; change the chat, or give another --chat-template",
                         chat->origin ? chat->origin : "the conversation", error->message);
    out->abridged_turn = out->work->rendered.abridged_turn;
    add_text(out);
    return true;
}

void chat_tokens_free(ChatTokens *tokens) {
    ChatWork *work = tokens->work;
    if (work) {
        answers_free(&work->rendered);
        encoder_free(work->encoder);
        free(work->scratch.ids);
        free(work->decoded.start);
    }
    free(work);
    free(tokens->tokens.ids);
    free(tokens->is_answer);
    *tokens = (ChatTokens){0};
}
