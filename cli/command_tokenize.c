// `train tokenize`: text to an llm.c shard, or text or chats to stdout. The tokens are written
// as they come, and the header, which counts them, is filled in at the end.
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/chat/show.h"
#include "cli/commands.h"
#include "cli/flags/flag_value.h"
#include "cli/run/pipes.h"
#include "cli/run/start.h"
#include "cli/run/text.h"
#include "core/heap.h"
#include "core/io/file.h"

enum { WRITE_TOKENS = 1 << 14 };

typedef struct {
    const char *path;
    File file; // has a temporary name until it is complete
    int width; // of an id, in bytes
    bool is_too_narrow;
    bool prints_mask, scores_all;
    int64_t tokens, chats, scored;
} Output;

static void print_id(Output *output, int32_t id, bool is_scored) {
    printf("%" PRId32 "%s\n", id, !output->prints_mask ? "" : is_scored ? " 1" : " 0");
    output->tokens++;
    output->scored += is_scored;
}

static bool check_stdout(Error *error) {
    return (fflush(stdout) == 0 && !ferror(stdout)) ||
           error_set(error, "cannot write to stdout: %s", strerror(errno));
}

// Of a text, every token but the first is scored.
static bool print_ids(void *context, const int32_t *ids, int64_t count, Error *error) {
    Output *output = context;
    status_line_show("");
    for (int64_t i = 0; i < count; i++) print_id(output, ids[i], output->tokens > 0);
    return check_stdout(error);
}

static bool print_chat(void *context, const ChatTokens *chat, const char *origin, Error *error) {
    (void)origin;
    Output *output = context;
    status_line_show("");
    for (int64_t i = 0; i < chat->tokens.count; i++)
        print_id(output, chat->tokens.ids[i], chat_is_scored(chat, i, output->scores_all));
    output->chats++;
    return check_stdout(error);
}

static bool write_ids(void *context, const int32_t *ids, int64_t count, Error *error) {
    Output *output = context;
    output->is_too_narrow = shard_width_for(shard_largest_id(ids, count) + 1) > output->width;
    if (output->is_too_narrow) return error_set(error, "%s: an id needs 32 bits", output->path);
    output->tokens += count;
    if (output->tokens > SHARD_MAX_TOKENS)
        return error_set(error,
                         "%s: the data has more than the %d tokens that a shard can count; "
                         "tokenize it in parts, and give the folder of shards to --data",
                         output->path, SHARD_MAX_TOKENS);
    for (int64_t done = 0; done < count; done += WRITE_TOKENS) {
        uint16_t packed[2 * WRITE_TOKENS];
        int64_t piece = smaller(count - done, WRITE_TOKENS);
        shard_pack(packed, ids + done, piece, output->width);
        if (!file_write(&output->file, packed, piece * output->width, error)) return false;
    }
    return true;
}

static bool write_header(const Output *output, Error *error) {
    char header[SHARD_HEADER_BYTES];
    shard_format_header(header, output->width, output->tokens);
    return file_rewind(&output->file, error) &&
           file_write(&output->file, header, sizeof header, error);
}

static bool check_destination(const char *path, const Inputs *inputs, Error *error) {
    if (inputs_are_images(inputs))
        return error_set(error,
                         "%s: holds images, and a shard has no place for their palette; train "
                         "on the images themselves",
                         inputs->name);
    if (inputs_are_chats(inputs))
        return error_set(error,
                         "%s: holds chats, and a shard cannot say where each begins or what is "
                         "scored; train on the chats themselves, or print them with --out -",
                         inputs->name);
    for (int64_t i = 0; i < inputs->count; i++)
        if (file_is_same(path, inputs->files[i].path))
            return error_set(error, "--out %s: is part of the data; choose another file", path);
    File old = {0};
    bool is_replaceable = !file_exists(path) || file_open(&old, path, FILE_READ, error);
    file_close(&old);
    return is_replaceable ||
           error_set(error, "--out %s; name a file, or - for stdout", error->message);
}

static bool write_shard(Output *output, const Inputs *inputs, const CorpusOptions *options,
                        Error *error) {
    if (!check_destination(output->path, inputs, error)) return false;
    char *aside = heap_format("%s" FILE_PARTIAL_SUFFIX, output->path);
    TokenSink sink = {.take = write_ids, .context = output};
    bool ok = file_open(&output->file, aside, FILE_CREATE, error) && write_header(output, error) &&
              token_stream_run(NULL, NULL, inputs, options, &sink, error) &&
              (output->tokens > 0 || error_set(error, "%s: holds no text", inputs->name)) &&
              write_header(output, error) && file_sync(&output->file, error) &&
              file_rename(aside, output->path, error);
    Error ignored;
    if (!ok && output->file.path) file_remove(aside, &ignored);
    file_close(&output->file);
    free(aside);
    return ok;
}

// With no tokenizer named, only the ids themselves tell that 16 bits are too few.
static bool write_wide_enough_shard(Output *output, const Inputs *inputs,
                                    const CorpusOptions *options, Error *error) {
    if (write_shard(output, inputs, options, error)) return true;
    if (!output->is_too_narrow) return false;
    *output = (Output){.path = output->path, .width = 4};
    return write_shard(output, inputs, options, error);
}

static bool write_tokens(const Settings *settings, Inputs *inputs, const CorpusOptions *options,
                         Error *error) {
    bool prints = strcmp(settings->out, "-") == 0;
    Output output = {.path = settings->out,
                     .width = shard_width_for(options->tokenizer->vocab) > 2 ? 4 : 2,
                     .prints_mask = settings->mask,
                     .scores_all = options->scores_all};
    TokenSink printer = {.take = print_ids, .context = &output, .take_chat = print_chat};
    if (prints ? !token_stream_run(NULL, NULL, inputs, options, &printer, error)
               : !write_wide_enough_shard(&output, inputs, options, error))
        return false;

    const char *name = pipes_shorten_names(inputs->name);
    if (output.chats > 0)
        notice("%s: %" PRId64 " chat%s of %" PRId64 " tokens, %" PRId64 " of them scored", name,
               output.chats, plural(output.chats), output.tokens, output.scored);
    else if (prints)
        notice("%s: %" PRId64 " token%s", name, output.tokens, plural(output.tokens));
    else
        notice("%s: %" PRId64 " token%s of %d bits, from %s", output.path, output.tokens,
               plural(output.tokens), 8 * output.width, name);
    return true;
}

static void tokenize(const Settings *settings) {
    Start start;
    Tokenizer tokenizer;
    start_open(&start, &tokenizer, settings);
    start_close(&start);
    Inputs inputs, no_validation;
    ChatFormat format;
    Error error;
    if (!text_find_inputs(&inputs, &no_validation, settings, &tokenizer, &error) ||
        !text_open_format(&format, &inputs, settings, &tokenizer, &error))
        fail("%s", pipes_shorten_names(error.message));

    CorpusOptions options = text_begin_reading(settings, &tokenizer);
    // With no tokenizer named, a file of tokens may hold any id.
    options.vocab = settings->data.tokenizer ? tokenizer.vocab : INT32_MAX;
    options.format = &format;
    if (settings->show ? !show_examples(&inputs, &options, &error)
                       : !write_tokens(settings, &inputs, &options, &error))
        fail("%s", pipes_shorten_names(error.message));
    chat_format_close(&format);
    inputs_free(&inputs);
    tokenizer_free(&tokenizer);
}

static void check_flags(const Settings *settings) {
    if (settings->mask && settings->show)
        fail_usage("--mask prints ids, and --show prints text; give one of them");
    if ((settings->mask || settings->show) && settings->out && strcmp(settings->out, "-") != 0)
        fail_usage("--%s prints to stdout, and writes no shard; give --out -",
                   settings->mask ? "mask" : "show");
}

void command_tokenize(const Settings *given) {
    check_flags(given);
    Settings settings = settings_copy(given);
    pipes_keep_temporarily(&settings.data);
    tokenize(&settings);
    settings_free(&settings);
}
