#include "cli/text.h"

#include "cli/evaluate.h"

bool text_open_corpus(Corpus *corpus, const TextList *paths, const Settings *settings,
                      const Tokenizer *tokenizer, Error *error) {
    (void)settings;
    return corpus_open(corpus, (const char *const *)paths->items, paths->count, tokenizer, error);
}

bool text_open(TrainingText *text, const Settings *settings, const Tokenizer *tokenizer,
               Error *error) {
    *text = (TrainingText){0};
    if (!text_open_corpus(&text->corpus, &settings->data, settings, tokenizer, error)) return false;
    text->batches = (Batches){.split = split_whole(&text->corpus, "training"),
                              .seq_len = settings->seq_len,
                              .shuffled = settings->order == ROWS_SHUFFLED,
                              .seed = (uint64_t)settings->seed};
    if (settings->val_data) {
        TextList paths = {(char *[]){settings->val_data}, 1};
        if (!text_open_corpus(&text->validation_corpus, &paths, settings, tokenizer, error))
            return false;
        text->validation = split_whole(&text->validation_corpus, "validation");
    } else if (settings->val_fraction > 0) {
        split_by_fraction(&text->batches.split, &text->validation, &text->corpus,
                          settings->val_fraction);
    }
    return batches_check(&text->batches, error) &&
           (!text->validation.corpus || evaluate_check(&text->validation, error));
}

void text_close(TrainingText *text) {
    corpus_close(&text->corpus);
    corpus_close(&text->validation_corpus);
}
