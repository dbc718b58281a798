// The input is the files of a model's folder, in the order below with a NUL after each, and then a
// text. An empty part is a missing file. A tokenizer that loads must give the text back, unless an
// added token swallows white space or stands for other bytes.
#include <stdio.h>

#include "data/tokenizer/bpe.h"
#include "data/tokenizer/tokenizer.h"
#include "test/fuzz/fuzz.h"

static const char *const file_names[] = {TOKENIZER_FILE,        "vocab.json",        "merges.txt",
                                         TOKENIZER_CONFIG_FILE, "added_tokens.json", PALETTE_FILE};

static bool loses_bytes(const Tokenizer *tokenizer, Bytes text) {
    for (int32_t i = 0; tokenizer->bpe && i < tokenizer->bpe->added.count; i++) {
        const AddedToken *token = &tokenizer->bpe->added.tokens[i];
        int64_t bytes = 0;
        tokenizer_decode(&bytes, tokenizer, token->id);
        bool is_lossy =
            token->lstrip || token->rstrip || token->stage == ADDED_BREAK || bytes != token->bytes;
        if (is_lossy && memmem(text.start, text.bytes, token->text, token->bytes)) return true;
    }
    return false;
}

static void demand_round_trip(const Tokenizer *tokenizer, Bytes text) {
    bool is_exact = !loses_bytes(tokenizer, text);
    int32_t *ids = heap_allocate(text.bytes, sizeof *ids);
    int64_t count = tokenizer_encode(ids, tokenizer, text.start, text.bytes), at = 0;
    for (int64_t i = 0; i < count; i++) {
        int64_t bytes = 0;
        DEMAND(ids[i] >= 0 && ids[i] < tokenizer->vocab);
        const char *token = tokenizer_decode(&bytes, tokenizer, ids[i]);
        DEMAND(!is_exact ||
               (bytes <= text.bytes - at && memcmp(token, text.start + at, bytes) == 0));
        at += bytes;
    }
    DEMAND(count <= text.bytes && (!is_exact || at == text.bytes));

    int32_t *pieces = heap_allocate(text.bytes, sizeof *pieces);
    int64_t cut = tokenizer_safe_cut(tokenizer, text.start, text.bytes / 2);
    int64_t head = tokenizer_encode(pieces, tokenizer, text.start, cut);
    int64_t tail = tokenizer_encode(pieces + head, tokenizer, text.start + cut, text.bytes - cut);
    DEMAND(head + tail == count && memcmp(pieces, ids, count * sizeof *ids) == 0);
    free(pieces);
    free(ids);
}

static void remove_files(void) {
    for (int i = 0; i < LENGTH(file_names); i++) remove(file_names[i]);
}

static void demand_same_when_saved(const Tokenizer *tokenizer) {
    Tokenizer copy;
    remove_files();
    DEMAND(tokenizer_save(tokenizer, ".", &fuzz_error) && tokenizer_load(&copy, ".", &fuzz_error));
    DEMAND(tokenizer_equal(tokenizer, &copy));
    tokenizer_free(&copy);
}

void fuzz_one(Bytes input) {
    remove_files();
    for (int i = 0; i < LENGTH(file_names); i++) {
        Bytes part = fuzz_take_part(&input);
        if (part.bytes > 0) fuzz_write_file(file_names[i], part);
    }
    Tokenizer tokenizer;
    if (!fuzz_accepted(tokenizer_load(&tokenizer, ".", &fuzz_error))) return;
    if (tokenizer.kind != TOKENIZER_PALETTE) demand_round_trip(&tokenizer, input);
    if (tokenizer.kind != TOKENIZER_BYTES) demand_same_when_saved(&tokenizer);
    tokenizer_free(&tokenizer);
}
