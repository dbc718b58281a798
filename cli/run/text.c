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
#include "cli/run/run_files.h"
#include "core/clock.h"
#include "core/heap.h"
#include "core/io/file.h"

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

bool text_open_corpus(Corpus *corpus, const TextList *paths, const Settings *settings,
                      const Tokenizer *tokenizer, Error *error) {
    Inputs inputs = {0};
    if (paths->count > 0 && !inputs_find(&inputs, (const char *const *)paths->items, paths->count,
                                         settings->data.format, error))
        return false;
    if (settings->data.image_size && tokenizer->kind != TOKENIZER_PALETTE &&
        !inputs_are_images(&inputs))
        fail_usage("--image-size is for images, and the data is text; leave it out");
    CorpusOptions options = text_begin_reading(settings, tokenizer);
    char *scratch_folder = choose_scratch_folder(settings);
    options.scratch_folder = scratch_folder;
    bool ok = corpus_open(corpus, &inputs, &options, error);
    status_line_show("");
    free(scratch_folder);
    inputs_free(&inputs);
    if (ok) check_same_on_all_ranks(corpus);
    return ok;
}

bool text_open(TrainingText *text, const Settings *settings, const Tokenizer *tokenizer,
               Error *error) {
    *text = (TrainingText){0};
    if (!text_open_corpus(&text->corpus, &settings->data.paths, settings, tokenizer, error))
        return false;
    text->batches = (Batches){.split = split_whole(&text->corpus, "training"),
                              .seq_len = settings->seq_len,
                              .shuffled = settings->data.order == ROWS_SHUFFLED,
                              .seed = (uint64_t)settings->seed};
    if (settings->data.val_paths.count > 0) {
        if (!text_open_corpus(&text->validation_corpus, &settings->data.val_paths, settings,
                              tokenizer, error))
            return false;
        text->validation = split_whole(&text->validation_corpus, "validation");
    } else if (settings->data.val_fraction > 0) {
        split_by_fraction(&text->batches.split, &text->validation, &text->corpus,
                          settings->data.val_fraction);
    }
    return batches_check(&text->batches, error) &&
           (!text->validation.corpus || evaluate_check(&text->validation, error));
}

void text_close(TrainingText *text) {
    corpus_close(&text->corpus);
    corpus_close(&text->validation_corpus);
}
