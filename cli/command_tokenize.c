// `train tokenize`: text to a shard of token ids.
#include "cli/commands.h"
#include "cli/pipes.h"
#include "cli/start.h"

void command_tokenize(Settings *settings) {
    Start start;
    Tokenizer tokenizer;
    pipes_keep_for_now(settings);
    start_open(&start, &tokenizer, settings);
    fail("tokenize is not written yet");
}
