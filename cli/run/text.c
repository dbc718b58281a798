#include "cli/run/text.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#ifdef _OPENMP
#include <omp.h>
#endif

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
#ifdef _OPENMP
    omp_set_num_threads(machine_threads(&settings->machine));
#endif
    reading = (ReadingProgress){.style = progress_style(settings->quiet), .start_ms = clock_ms()};
    return (CorpusOptions){.tokenizer = tokenizer,
                           .vocab = settings->shape.vocab,
                           .text_key = settings->data.text_key,
                           .progress = show_reading};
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

static bool open_inputs(Corpus *corpus, const Inputs *inputs, const Settings *settings,
                        const Tokenizer *tokenizer, Error *error) {
    if (settings->data.image_size && tokenizer->kind != TOKENIZER_PALETTE &&
        !inputs_are_images(inputs))
        fail_usage("--image-size is for images, and the data is text; leave it out");
    CorpusOptions options = text_begin_reading(settings, tokenizer);
    char *scratch_folder = choose_scratch_folder(settings);
    options.scratch_folder = scratch_folder;
    bool ok = corpus_open(corpus, inputs, &options, error);
    status_line_show("");
    free(scratch_folder);
    if (ok) check_same_on_all_ranks(corpus);
    return ok;
}

bool text_open_corpus(Corpus *corpus, const TextList *paths, const Settings *settings,
                      const Tokenizer *tokenizer, Error *error) {
    Inputs inputs;
    if (!select_paths(&inputs, paths, query_of(settings), error)) return false;
    leave_out_tokenized(&inputs, &(Inputs){0}, settings, tokenizer);
    bool ok = open_inputs(corpus, &inputs, settings, tokenizer, error);
    inputs_free(&inputs);
    return ok;
}

static bool open_corpora(TrainingText *text, const Settings *settings, const Tokenizer *tokenizer,
                         Error *error) {
    Inputs training, validation;
    if (!text_find_inputs(&training, &validation, settings, tokenizer, error)) return false;
    bool ok = open_inputs(&text->corpus, &training, settings, tokenizer, error);
    if (ok && validation.count > 0) {
        ok = open_inputs(&text->validation_corpus, &validation, settings, tokenizer, error);
        if (ok)
            overlap_warn_of_copies(&training, &text->corpus, &validation, &text->validation_corpus);
    }
    inputs_free(&training);
    inputs_free(&validation);
    return ok;
}

bool text_open(TrainingText *text, const Settings *settings, const Tokenizer *tokenizer,
               Error *error) {
    *text = (TrainingText){0};
    if (!open_corpora(text, settings, tokenizer, error)) return false;
    text->batches = (Batches){.split = split_whole(&text->corpus, "training"),
                              .seq_len = settings->seq_len,
                              .shuffled = settings->data.order == ROWS_SHUFFLED,
                              .seed = (uint64_t)settings->seed};
    if (settings->data.val_paths.count > 0)
        text->validation = split_whole(&text->validation_corpus, "validation");
    else if (settings->data.val_fraction > 0)
        split_by_fraction(&text->batches.split, &text->validation, &text->corpus,
                          settings->data.val_fraction);
    return batches_check(&text->batches, error) &&
           (!text->validation.corpus || evaluate_check(&text->validation, error));
}

void text_close(TrainingText *text) {
    corpus_close(&text->corpus);
    corpus_close(&text->validation_corpus);
}
