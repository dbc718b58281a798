#include "cli/chat/chat_report.h"

#include <inttypes.h>
#include <stdlib.h>

#include "cli/chat/show.h"
#include "cli/run/pipes.h"

static void warn_of(const Corpus *corpus, LostChats lost, const char *why, const char *advice) {
    if (lost.count == 0) return;
    char *message =
        heap_format("%" PRId64 " of %" PRId64 " chats %s (%s%s)%s", lost.count, corpus->chats.count,
                    why, lost.count > 1 ? "the first is " : "", lost.first, advice);
    warning("%s", pipes_shorten_names(message));
    free(message);
}

static void warn_of_losses(const Corpus *corpus, const Settings *settings) {
    const ChatStore *chats = &corpus->chats;
    char *advice = text_advise_on_length(chats, settings);
    char *both = heap_format("; a row holds %" PRId64 " tokens, and %s", chats->seq_len, advice);
    warn_of(corpus, chats->cut, "too long, and cut after the last answer that fits", both);
    warn_of(corpus, chats->too_long, "too long, and left out, as no whole answer fits", both);
    warn_of(corpus, chats->unanswered, "left out, with no answer to score", "");
    free(both);
    free(advice);
}

void chat_report_losses(const TrainingText *text, const Settings *settings) {
    warn_of_losses(&text->corpus, settings);
    warn_of_losses(&text->validation_corpus, settings);
}

static int64_t count_too_long(const Corpus *corpus) {
    return corpus->chats.cut.count + corpus->chats.too_long.count;
}

void chat_report_data(const TrainingText *text, const Settings *settings) {
    const Packing *training = &text->packing, *validation = &text->validation_packing;
    int64_t too_long = count_too_long(&text->corpus) + count_too_long(&text->validation_corpus);
    notice("data       %s: %" PRId64 " chat%s to train on, with %" PRId64 " scored tokens; %" PRId64
           " to validate, with %" PRId64,
           text->corpus.name, training->chats, plural(training->chats), training->scored,
           validation->chats, validation->scored);
    notice("packing    %" PRId64 " row%s of %" PRId64 " tokens, %.0f%% full; %" PRId64
           " chat%s too long",
           training->rows, plural(training->rows), settings->seq_len,
           100 * (double)training->places / (double)(training->rows * settings->seq_len), too_long,
           too_long == 1 ? " is" : "s are");
    chat_report_losses(text, settings);
}

bool chat_report_prompt(TokenList *prompt, const TrainingText *text, Error *error) {
    const Packing *packing = text->validation.packing ? &text->validation_packing : &text->packing;
    if (!packing_read_prompt(prompt, packing, error)) return false;
    if (prompt->count == 0) return error_set(error, "no chat has an answer to take as a sample");
    return show_tokens(text->format.tokenizer, prompt->ids, NULL, prompt->count, error);
}
