#include "cli/run/text.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/chat/template_choice.h"
#include "cli/flags/flags.h"
#include "cli/machine/job.h"
#include "cli/machine/machine.h"
#include "cli/run/evaluate.h"
#include "cli/run/progress.h"
#include "core/clock.h"
#include "core/heap.h"
#include "core/io/file.h"
#include "data/checkpoint/run_files.h"
#include "data/overlap.h"

static ReadingProgress reading;

static void show_reading(int64_t done, int64_t total) {
    progress_of_reading(&reading, done, total, clock_ms());
}

CorpusOptions text_begin_reading(const Settings *settings, const Tokenizer *tokenizer) {
    machine_start_threads(&settings->machine);
    reading = (ReadingProgress){.style = progress_style(settings->quiet), .start_ms = clock_ms()};
    return (CorpusOptions){.tokenizer = tokenizer,
                           .vocab = settings->shape.vocab,
                           .text_key = settings->data.text_key,
                           .progress = show_reading,
                           .seq_len = settings->seq_len,
                           .scores_all = settings->data.train_on == TRAIN_ON_ALL};
}

// A run's disk is preferred, since /tmp is often small or held in memory. Its folder may not have
// been made yet.
static char *choose_scratch_folder(const Settings *settings) {
    const char *named = settings->out ? settings->out : settings->resume;
    if (settings_is_training(settings)) {
        char *folder = path_absolute(named ? named : RUNS_FOLDER);
        while (!file_exists(folder) && strrchr(folder, '/')) *strrchr(folder, '/') = '\0';
        if (file_is_writable_folder(folder)) return folder;
        free(folder);
    }
    return heap_format("%s", folder_for_temporaries());
}

static void check_same_on_all_ranks(const Corpus *corpus) {
    char *contents = heap_format("%" PRId64 " tokens with the checksum %08" PRIx32, corpus->tokens,
                                 corpus_checksum(corpus));
    job_check_same(corpus->name, contents, "every rank must read the same data");
    free(contents);
}

static InputsQuery query_of(const Settings *settings) {
    return (InputsQuery){.format = settings->data.format,
                         .text_key = settings->data.text_key,
                         .out = settings->out ? settings->out : settings->resume,
                         .keeps_former_reading = settings->data.keeps_former_reading};
}

// No paths give no inputs.
static bool select_paths(Inputs *inputs, const TextList *paths, InputsQuery query, Error *error) {
    *inputs = (Inputs){0};
    query.paths = (const char *const *)paths->items;
    query.path_count = paths->count;
    return paths->count == 0 || inputs_select(inputs, &query, error);
}

static void leave_out_tokenized(Inputs *inputs, const Inputs *validation, const Settings *settings,
                                const Tokenizer *tokenizer) {
    if (!tokenizer || inputs->count == 0) return;
    CorpusOptions options = text_begin_reading(settings, tokenizer);
    options.vocab = tokenizer->vocab;
    overlap_leave_out_tokenized(inputs, validation, &options);
}

bool text_find_inputs(Inputs *training, Inputs *validation, const Settings *settings,
                      const Tokenizer *tokenizer, Error *error) {
    InputsQuery query = query_of(settings);
    query.is_quiet = !tokenizer;
    *validation = (Inputs){0};
    bool ok = select_paths(training, &settings->data.paths, query, error) &&
              select_paths(validation, &settings->data.val_paths, query, error);
    if (ok) {
        training->is_read_as_before |= validation->is_read_as_before;
        leave_out_tokenized(training, validation, settings, tokenizer);
        leave_out_tokenized(validation, &(Inputs){0}, settings, tokenizer);
    }
    if (ok && training->count > 0 && validation->count > 0)
        ok = overlap_hold_out(training, validation, &query, error);
    if (!ok) {
        inputs_free(training);
        inputs_free(validation);
    }
    return ok;
}

bool text_is_chats(const Settings *settings) {
    InputsQuery query = query_of(settings);
    query.is_quiet = true;
    Inputs inputs;
    Error ignored;
    notice_set_quiet(true);
    bool is_chats =
        select_paths(&inputs, &settings->data.paths, query, &ignored) && inputs_are_chats(&inputs);
    notice_set_quiet(settings->quiet);
    inputs_free(&inputs);
    return is_chats;
}

bool text_open_format(ChatFormat *format, const Inputs *inputs, const Settings *settings,
                      const Tokenizer *tokenizer, Error *error) {
    *format = (ChatFormat){0};
    const DataSettings *data = &settings->data;
    bool expects_chats =
        settings_given(settings, &data->chat_template) ||
        (settings_given(settings, &data->train_on) && data->train_on == TRAIN_ON_ANSWERS);
    if (expects_chats && !inputs_are_chats(inputs))
        warning(
            "the data is text and not chats, so no template is applied and all of it is scored. "
            "Chats are JSON or a table; if they also have \"%s\", give --text-key none",
            data->text_key);
    if (!inputs_are_chats(inputs) && !data->chat_template) return true;
    if (tokenizer->kind == TOKENIZER_PALETTE)
        return error_set(error, "a model of images reads no chats; give it a folder of images, "
                                "and no --chat-template");
    return template_choice_open(format, tokenizer, settings, error);
}

// ---- Corpora

static bool open_inputs(Corpus *corpus, const Inputs *inputs, const ChatFormat *format,
                        const Settings *settings, const Tokenizer *tokenizer, Error *error) {
    if (settings->data.image_size && tokenizer->kind != TOKENIZER_PALETTE &&
        !inputs_are_images(inputs))
        fail_usage("--image-size is for images, and the data is text; leave it out");
    CorpusOptions options = text_begin_reading(settings, tokenizer);
    char *scratch_folder = choose_scratch_folder(settings);
    options.scratch_folder = scratch_folder;
    options.format = format;
    bool ok = corpus_open(corpus, inputs, &options, error);
    status_line_show("");
    free(scratch_folder);
    if (ok) check_same_on_all_ranks(corpus);
    return ok;
}

static bool open_corpora(TrainingText *text, const Settings *settings, const Tokenizer *tokenizer,
                         Error *error) {
    *text = (TrainingText){0};
    Inputs training, validation;
    if (!text_find_inputs(&training, &validation, settings, tokenizer, error)) return false;
    const Inputs *chats = inputs_are_chats(&validation) ? &validation : &training;
    ChatFormat *format = &text->format;
    bool ok = text_open_format(format, chats, settings, tokenizer, error);
    if (ok && format->jinja) ranks_broadcast(&format->date, sizeof format->date); // time zones vary
    ok = ok && open_inputs(&text->corpus, &training, format, settings, tokenizer, error);
    if (ok && validation.count > 0) {
        ok = open_inputs(&text->validation_corpus, &validation, format, settings, tokenizer, error);
        if (ok)
            overlap_warn_of_copies(&training, &text->corpus, &validation, &text->validation_corpus);
    }
    inputs_free(&training);
    inputs_free(&validation);
    return ok;
}

// ---- Splits

char *text_advise_on_length(const ChatStore *chats, const Settings *settings) {
    if (chats->longest <= settings->shape.context)
        return heap_format("--seq-len %" PRId64 " would fit them all", chats->longest);
    return heap_format("the longest needs %" PRId64 ", but the model's --context is %" PRId64,
                       chats->longest, settings->shape.context);
}

static bool refuse_no_chats(const Split *split, int64_t count, const Settings *settings,
                            Error *error) {
    const ChatStore *chats = &split->corpus->chats;
    char *length = text_advise_on_length(chats, settings);
    bool is_too_long = count > 0 && chats->too_long.count > 0;
    error_set(error, "%s: %s has no chat with an answer", split->corpus->name, split->purpose);
    if (count == 0 && chats->count > 0)
        error_set(error,
                  "%s: its chats are too few to hold any out for validation; add some, or give "
                  "--val-fraction 0",
                  split->corpus->name);
    else if (is_too_long)
        error_set(error, "%s that fits --seq-len %" PRId64 ", as its chats are too long; %s",
                  error->message, chats->seq_len, length);
    else
        error_set(error, "%s to score; add some%s", error->message,
                  count < chats->count ? ", or change --val-fraction" : ", or give --train-on all");
    free(length);
    return false;
}

// Replaces a split of a corpus of chats with the rows of some of them.
static bool pack(Split *split, Packing *packing, PackRequest request, const Settings *settings,
                 Error *error) {
    if (!corpus_is_chats(split->corpus)) return true;
    if (!packing_open(packing, &split->corpus->chats, request, error)) return false;
    *split = split_of_packing(split->corpus, packing, split->purpose);
    return packing->rows > 0 || refuse_no_chats(split, request.count, settings, error);
}

// Validation takes the chats from `first` on, in their order, so it is the same for every seed.
static bool open_validation(TrainingText *text, int64_t first, const Settings *settings,
                            Error *error) {
    Split *split = &text->validation;
    PackRequest request = {.first = first, .count = split->corpus->chats.count - first};
    return pack(split, &text->validation_packing, request, settings, error) &&
           evaluate_check(split, error);
}

bool text_open(TrainingText *text, const Settings *settings, const Tokenizer *tokenizer,
               Error *error) {
    if (!open_corpora(text, settings, tokenizer, error)) return false;
    Batches *batches = &text->batches;
    *batches = (Batches){.split = split_whole(&text->corpus, "training"),
                         .seq_len = settings->seq_len,
                         .shuffled = settings->data.order == ROWS_SHUFFLED,
                         .seed = (uint64_t)settings->seed};
    PackRequest chats = {0, text->corpus.chats.count, batches->shuffled, batches->seed};
    int64_t first_held_out = 0;
    double fraction = settings->data.val_fraction;
    if (settings->data.val_paths.count > 0) {
        text->validation = split_whole(&text->validation_corpus, "validation");
    } else if (fraction > 0) {
        split_by_fraction(&batches->split, &text->validation, &text->corpus, fraction);
        first_held_out = chats.count = (int64_t)((double)chats.count * (1 - fraction));
    }
    return pack(&batches->split, &text->packing, chats, settings, error) &&
           batches_check(batches, error) &&
           (!text->validation.corpus || open_validation(text, first_held_out, settings, error));
}

bool text_open_for_evaluation(TrainingText *text, const Settings *settings,
                              const Tokenizer *tokenizer, Error *error) {
    if (!open_corpora(text, settings, tokenizer, error)) return false;
    text->validation = split_whole(&text->corpus, "evaluation");
    return open_validation(text, 0, settings, error);
}

void text_close(TrainingText *text) {
    packing_close(&text->packing);
    packing_close(&text->validation_packing);
    corpus_close(&text->corpus);
    corpus_close(&text->validation_corpus);
    chat_format_close(&text->format);
}
