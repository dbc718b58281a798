// `train chat`: a conversation with a saved model, on a terminal or through pipes.
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/chat/conversation.h"
#include "cli/chat/template_choice.h"
#include "cli/chat/turn_reader.h"
#include "cli/commands.h"
#include "cli/flags/flag_value.h"
#include "cli/machine/engine_open.h"
#include "cli/run/load.h"
#include "cli/run/writer.h"

// The KV cache is allocated whole, and configs claim contexts far longer than fit.
enum { DEFAULT_CONTEXT = 4096 };

static void resolve(Settings *settings, const Start *start, const Tokenizer *tokenizer) {
    Error error;
    if (tokenizer->kind == TOKENIZER_PALETTE)
        fail("%s draws images, and cannot chat; use train sample with --out FILE.png",
             settings->operands.items[0]);
    if (!start_resolve(settings, start, tokenizer, &error)) fail_usage("%s", error.message);
    settings->batch = 1;
    if (!settings_given(settings, &settings->seq_len))
        settings->seq_len = smaller(settings->shape.context, DEFAULT_CONTEXT);
}

static TurnOutcome take_turn(Conversation *conversation, const TurnReader *reader, Error *error) {
    char origin[48] = "this turn";
    if (!reader->is_terminal) snprintf(origin, sizeof origin, "stdin: line %" PRId64, reader->line);
    if (!reader->flaw)
        return conversation_answer(conversation, text_buffer_span(&reader->turn), origin, error);
    error_set(error, "%s: %s", origin, reader->flaw);
    return TURN_REFUSED;
}

// A script may count lines and may not read warnings. So a piped turn that is refused gets an empty
// line for its answer, and is counted in the result.
static int64_t converse(Conversation *conversation) {
    TurnReader reader = turn_reader_open(STDIN_FILENO);
    int64_t unanswered = 0;
    if (reader.is_terminal)
        notice("Ctrl-C ends an answer, /reset starts afresh, and Ctrl-D leaves");
    for (Error error;;) {
        if (!turn_reader_next(&reader, &error)) fail("%s", error.message);
        if (reader.turn.bytes == 0 && !reader.flaw) break;
        if (reader.is_terminal && span_equal(text_buffer_span(&reader.turn), span_of("/reset"))) {
            conversation_reset(conversation);
            notice("starting afresh");
            continue;
        }
        TurnOutcome outcome = take_turn(conversation, &reader, &error);
        if (outcome == TURN_FAILED) fail("%s", error.message);
        if (outcome == TURN_ANSWERED) continue;
        warning("not answered: %s", error.message);
        if (reader.is_terminal) continue;
        unanswered++;
        putchar('\n');
        fflush(stdout);
    }
    turn_reader_close(&reader);
    return unanswered;
}

void command_chat(const Settings *given) {
    writer_check_flags(given);
    Start start;
    Tokenizer tokenizer;
    Settings settings = settings_copy(given);
    start_open(&start, &tokenizer, &settings);
    resolve(&settings, &start, &tokenizer);
    ChatFormat format = {0};
    Error error;
    if (!template_choice_open(&format, &tokenizer, &settings, &error) ||
        !conversation_check(&format, &settings, &error))
        fail("%s", error.message);

    Engine engine;
    load_engine(&engine, &start, &settings, MODE_SAMPLE);
    Conversation conversation = conversation_create(&engine, &format, &settings);
    int64_t unanswered = converse(&conversation);
    conversation_destroy(&conversation);
    engine_close(&engine);
    chat_format_close(&format);
    tokenizer_free(&tokenizer);
    settings_free(&settings);
    if (unanswered > 0)
        fail("%" PRId64 " turn%s got no answer, as the warnings above say", unanswered,
             plural(unanswered));
}
