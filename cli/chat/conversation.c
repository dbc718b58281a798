#include "cli/chat/conversation.h"

#include <inttypes.h>

#include "cli/chat/answer.h"
#include "cli/machine/signals.h"
#include "cli/run/generate.h"

enum { EXCHANGE_TURNS = 2 };

// The tokens of one pass. An interrupt has to wait for it, but each pass reads all the weights
// again. So a model of 135M takes 512 at a time, and one of 0.6B or more takes 128.
static int64_t prefill_tokens(const Model *model) {
    return larger(128, smaller(512, 70000000000 / model_parameter_count(model)));
}

static Chat opening_of(const Settings *settings) {
    Chat chat = {0};
    if (settings->system) chat_add(&chat, ROLE_SYSTEM, span_of(settings->system));
    return chat;
}

static int64_t opening_turns(const Settings *settings) {
    return settings->system ? 1 : 0;
}

Conversation conversation_create(const Engine *engine, const ChatFormat *format,
                                 const Settings *settings) {
    SamplerSettings sampling = generate_sampling(format->tokenizer, settings, 0);
    return (Conversation){.format = format,
                          .settings = settings,
                          .chat = opening_of(settings),
                          .sampler = sampler_create(&engine->model, engine->machine.device,
                                                    &engine->activations, sampling, NULL, 0)};
}

void conversation_destroy(Conversation *conversation) {
    sampler_destroy(&conversation->sampler);
    chat_tokens_free(&conversation->encoded);
    chat_free(&conversation->chat);
}

void conversation_reset(Conversation *conversation) {
    int64_t first = opening_turns(conversation->settings);
    chat_remove(&conversation->chat, first, conversation->chat.messages.count - first);
}

// ---- Room in the context

static bool context_can_grow(const Settings *settings) {
    return settings->seq_len < settings->shape.context;
}

// Whether the turn would fit if every exchange were forgotten.
static bool fits_alone(const ChatFormat *format, const Settings *settings, Span turn,
                       const char *origin, Error *error) {
    Chat chat = opening_of(settings);
    chat.origin = origin;
    chat_add(&chat, ROLE_USER, turn);
    ChatTokens encoded = {0};
    bool ok = chat_encode(&encoded, format, &chat, true, error);
    if (ok && encoded.tokens.count > settings->seq_len)
        ok = error_set(error,
                       "%s: is %" PRId64
                       " tokens with %sthe template, and the context holds %" PRId64 "; %s%s",
                       origin, encoded.tokens.count, settings->system ? "--system and " : "",
                       settings->seq_len, context_can_grow(settings) ? "raise --seq-len, or " : "",
                       turn.bytes > 1     ? "shorten it"
                       : settings->system ? "shorten --system"
                                          : "give a shorter --chat-template");
    chat_tokens_free(&encoded);
    chat_free(&chat);
    return ok;
}

bool conversation_check(const ChatFormat *format, const Settings *settings, Error *error) {
    return fits_alone(format, settings, span_of("?"), "the shortest turn", error);
}

// Of those before the turn that is being answered.
static int64_t exchange_count(const Conversation *conversation) {
    return (conversation->chat.messages.count - opening_turns(conversation->settings)) /
           EXCHANGE_TURNS;
}

// The chat's ids, and then those of the answer so far.
static bool encode(Conversation *conversation, const TokenList *answer, Error *error) {
    if (!chat_encode(&conversation->encoded, conversation->format, &conversation->chat, true,
                     error))
        return false;
    for (int64_t i = 0; i < answer->count; i++)
        token_list_add(&conversation->encoded.tokens, answer->ids[i]);
    return true;
}

// Forgetting moves every later token, so the cache must be computed again. To make that rare, it
// frees half of the context.
static bool make_room(Conversation *conversation, const TokenList *answer, Error *error) {
    const Settings *settings = conversation->settings;
    const TokenList *tokens = &conversation->encoded.tokens;
    do {
        chat_remove(&conversation->chat, opening_turns(settings), EXCHANGE_TURNS);
        if (!encode(conversation, answer, error)) return false;
    } while (exchange_count(conversation) > 0 && tokens->count > settings->seq_len / 2);
    return true;
}

// ---- An answer

static bool is_full(const Conversation *conversation) {
    return conversation->encoded.tokens.count > conversation->settings->seq_len;
}

// Until the answer is over, is interrupted, or has filled the context by itself.
static bool draw_answer(Conversation *conversation, Writer *writer, Error *error) {
    Sampler *sampler = &conversation->sampler;
    TokenList *tokens = &conversation->encoded.tokens;
    while (writer_wants_more(writer) && !signals_were_interrupted()) {
        if (is_full(conversation)) {
            if (exchange_count(conversation) == 0) break;
            if (!make_room(conversation, &writer->tokens, error)) return false;
            continue;
        }
        sampler_set_prompt(sampler, tokens->ids, tokens->count);
        if (sampler_prefill(sampler, prefill_tokens(sampler->pass.model))) continue;
        if (!writer_draw(writer, sampler, error)) return false;
        if (!writer->has_ended)
            token_list_add(tokens, writer->tokens.ids[writer->tokens.count - 1]);
    }
    return true;
}

// After the answer's newline, so as not to break into it on a terminal.
static void report(const Settings *settings, const Writer *writer, int64_t forgotten) {
    if (forgotten > 0)
        notice("the context of %" PRId64 " tokens was full: forgot %" PRId64
               " exchange%s, oldest first",
               settings->seq_len, forgotten, plural(forgotten));
    if (writer->has_ended) return;
    if (writer->tokens.count == settings->tokens)
        notice("the answer was cut at --tokens %" PRId64, settings->tokens);
    else if (signals_were_interrupted())
        notice("the answer was interrupted");
    else
        warning("the answer was cut, as it filled the context of %" PRId64 " tokens%s",
                settings->seq_len, context_can_grow(settings) ? "; raise --seq-len" : "");
}

static bool add_turn(Conversation *conversation, Span turn, const char *origin, Error *error) {
    conversation->chat.origin = origin;
    chat_add(&conversation->chat, ROLE_USER, turn);
    return encode(conversation, &(TokenList){0}, error);
}

TurnOutcome conversation_answer(Conversation *conversation, Span turn, const char *origin,
                                Error *error) {
    if (!fits_alone(conversation->format, conversation->settings, turn, origin, error))
        return TURN_REFUSED;
    // A model may write an answer that its template refuses, which would block every later turn.
    if (!add_turn(conversation, turn, origin, error)) {
        warning("forgot the earlier turns: %s", error->message);
        conversation_reset(conversation);
        if (!add_turn(conversation, turn, origin, error)) return TURN_FAILED;
    }
    int64_t exchanges = exchange_count(conversation);
    Writer writer = answer_writer(conversation->format, conversation->settings);
    signals_catch_interrupt();
    bool ok = draw_answer(conversation, &writer, error);
    signals_release_interrupt();
    ok = ok && writer_finish(&writer, error);
    if (ok) report(conversation->settings, &writer, exchanges - exchange_count(conversation));
    chat_add(&conversation->chat, ROLE_ASSISTANT, text_buffer_span(&writer.text));
    writer_destroy(&writer);
    return ok ? TURN_ANSWERED : TURN_FAILED;
}
