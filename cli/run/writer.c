#include "cli/run/writer.h"

#include <errno.h>
#include <stdlib.h>

void writer_check_flags(const Settings *settings) {
    for (int i = 0; i < settings->stops.count; i++)
        if (settings->stops.items[i][0] == '\0')
            fail_usage("--stop '': the text is empty; give one to end before, or leave it out");
}

Writer writer_create(const Tokenizer *tokenizer, const Settings *settings) {
    return (Writer){.tokenizer = tokenizer,
                    .settings = settings,
                    .end_token = TOKEN_NONE,
                    .terminal = terminal_open(stdout)};
}

void writer_destroy(Writer *writer) {
    free(writer->tokens.ids);
    free(writer->text.start);
}

static bool write_failed(Error *error) {
    return error_set(error, "cannot write the sample to stdout: %s", strerror(errno));
}

static bool print(Writer *writer, Span text, Error *error) {
    return terminal_write(&writer->terminal, text.start, text.bytes) || write_failed(error);
}

bool writer_print_prompt(Writer *writer, Span prompt, Error *error) {
    writer->follows_prompt = prompt.bytes > 0;
    return print(writer, prompt, error);
}

// ---- Stop texts

typedef enum { MATCH_NONE, MATCH_SO_FAR, MATCH_WHOLE } Match;

static Match match_stop(Span text, Span stop) {
    if (span_starts_with(text, stop)) return MATCH_WHOLE;
    return span_starts_with(stop, text) ? MATCH_SO_FAR : MATCH_NONE;
}

// The best match of any stop text with the start of `text`.
static Match match_stops(const Writer *writer, Span text) {
    const TextList *stops = &writer->settings->stops;
    Match best = writer->ending.bytes > 0 ? match_stop(text, writer->ending) : MATCH_NONE;
    for (int i = 0; i < stops->count; i++) {
        Match match = match_stop(text, span_of(stops->items[i]));
        if (match > best) best = match;
    }
    return best;
}

// The stop text that starts first wins, however the text was cut into tokens.
static bool print_up_to_stop(Writer *writer, bool may_go_on, Error *error) {
    Span held = span_from(text_buffer_span(&writer->text), writer->printed);
    int64_t clear = 0;
    for (; clear < held.bytes; clear++) {
        Match match = match_stops(writer, span_from(held, clear));
        if (match == MATCH_WHOLE) {
            writer->has_ended = true;
            writer->text.bytes = writer->printed + clear;
        }
        if (match == MATCH_WHOLE || (match == MATCH_SO_FAR && may_go_on)) break;
    }
    writer->printed += clear;
    return print(writer, span_before(held, clear), error);
}

bool writer_add(Writer *writer, Span piece, Error *error) {
    text_buffer_append(&writer->text, piece);
    return print_up_to_stop(writer, true, error);
}

bool writer_finish(Writer *writer, Error *error) {
    return print_up_to_stop(writer, false, error) &&
           (terminal_finish(&writer->terminal) || write_failed(error)) &&
           print(writer, span_of("\n"), error);
}

// ---- Tokens

bool writer_wants_more(const Writer *writer) {
    return !writer->has_ended && writer->tokens.count < writer->settings->tokens;
}

bool writer_draw(Writer *writer, Sampler *sampler, Error *error) {
    int32_t token = sampler_next(sampler);
    if (token < 0) return error_set(error, "cannot sample: the model's logits are not finite");
    writer->has_ended = token == writer->end_token || (!writer->settings->ignore_eos &&
                                                       tokenizer_is_stop(writer->tokenizer, token));
    if (writer->has_ended) return true;

    TextBuffer piece = {0};
    tokenizer_decode(&piece, writer->tokenizer, token,
                     writer->tokens.count == 0 && !writer->follows_prompt);
    token_list_add(&writer->tokens, token);
    bool ok = writer_add(writer, text_buffer_span(&piece), error);
    free(piece.start);
    return ok;
}

bool writer_run(Writer *writer, Sampler *sampler, Error *error) {
    while (writer_wants_more(writer))
        if (!writer_draw(writer, sampler, error)) return false;
    return writer_finish(writer, error);
}
