#include "cli/chat/show.h"

#include <errno.h>
#include <stdlib.h>

#include "cli/run/pipes.h"
#include "cli/run/terminal.h"
#include "data/chat/builtin_template.h"
#include "data/chat/store.h"

enum { SHOWN_CHATS = 3, SHOWN_TEXT_TOKENS = 512 };

typedef struct {
    const CorpusOptions *options;
    int examples;
    bool has_enough;
} Showing;

bool show_tokens(const Tokenizer *tokenizer, const int32_t *ids, const bool *is_scored,
                 int64_t count, Error *error) {
    TextBuffer text = {0}, visible = {0};
    for (int64_t i = 0; i < count; i++) {
        bool is_inside = is_scored && is_scored[i];
        if (is_inside && (i == 0 || !is_scored[i - 1]))
            text_buffer_append(&text, span_of(SHOW_OPEN));
        tokenizer_decode(&text, tokenizer, ids[i], i == 0);
        if (is_inside && (i == count - 1 || !is_scored[i + 1]))
            text_buffer_append(&text, span_of(SHOW_CLOSE));
    }
    text_buffer_replace(&visible, text_buffer_span(&text), span_of(BUILTIN_ENDING_BYTE),
                        span_of("␃"));
    Terminal terminal = terminal_open(stdout);
    bool ok =
        (terminal_write(&terminal, visible.start, visible.bytes) && terminal_finish(&terminal)) ||
        error_set(error, "cannot write to stdout: %s", strerror(errno));
    free(text.start);
    free(visible.start);
    return ok;
}

// Returns false once there have been enough, which ends the reading.
static bool show_example(Showing *showing, const ChatTokens *example, bool scores_all, int most,
                         Error *error) {
    int64_t count = example->tokens.count;
    bool *is_scored = heap_allocate(count + 1, sizeof(bool));
    for (int64_t i = 0; i < count; i++) is_scored[i] = chat_is_scored(example, i, scores_all);
    bool ok =
        show_tokens(showing->options->tokenizer, example->tokens.ids, is_scored, count, error);
    free(is_scored);
    putchar('\n');
    showing->has_enough = ok && ++showing->examples == most;
    return ok && !showing->has_enough;
}

static bool show_chat(void *context, const ChatTokens *chat, const char *origin, Error *error) {
    Showing *showing = context;
    char *name = pipes_shorten_names(heap_format("%s", origin));
    status_line_show("");
    printf("---- %s\n", name);
    free(name);
    return show_example(showing, chat, showing->options->scores_all, SHOWN_CHATS, error);
}

static bool show_text(void *context, const int32_t *ids, int64_t count, Error *error) {
    ChatTokens text = {.tokens = {(int32_t *)ids, smaller(count, SHOWN_TEXT_TOKENS), 0}};
    status_line_show("");
    return show_example(context, &text, true, 1, error);
}

bool show_examples(const Inputs *inputs, const CorpusOptions *options, Error *error) {
    Showing showing = {.options = options};
    TokenSink sink = {.take = show_text, .context = &showing, .take_chat = show_chat};
    if (!token_stream_run(NULL, NULL, inputs, options, &sink, error) && !showing.has_enough)
        return false;
    notice("what stands between " SHOW_OPEN " and " SHOW_CLOSE " is scored");
    return true;
}
