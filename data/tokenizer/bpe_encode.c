// From a text to its tokens. Threads take pieces of the text, and each writes a piece's ids at the
// place of the piece's first byte, where there is sure to be room. The gaps are closed afterwards.
#include <stdlib.h>
#include <string.h>

#include "core/list.h"
#include "data/tokenizer/bpe.h"
#include "data/tokenizer/unicode.h"

enum { PIECE_BYTES = 1 << 15, MAX_CACHED_WORDS = 1 << 15 };

typedef struct {
    const char *text;
    int64_t bytes;
    int32_t *ids;
    int64_t count;
} TextPiece;

// Most words have been seen before. The cache points at the earlier word and at its ids.
typedef struct {
    Merger merger;
    TextPiece *cache;     // by a word's hash; the latest word wins
    int64_t cached_words; // a power of two
} Encoder;

static int64_t encode_word(int32_t *ids, Encoder *encoder, const char *word, int64_t bytes) {
    TextPiece *seen = &encoder->cache[bpe_hash(word, bytes) & (encoder->cached_words - 1)];
    if (seen->bytes == bytes && memcmp(seen->text, word, bytes) == 0)
        memcpy(ids, seen->ids, seen->count * sizeof *ids);
    else
        *seen = (TextPiece){word, bytes, ids, bpe_merge_word(ids, &encoder->merger, word, bytes)};
    return seen->count;
}

static int64_t digits_end(const char *text, int64_t start, int64_t bytes) {
    for (int64_t at = start; at < bytes;) {
        Character next = unicode_first(text + at, bytes - at);
        if (next.kind == UNICODE_NUMBER) return at > start ? at : at + next.bytes;
        at += next.bytes;
    }
    return bytes;
}

// Each stage takes its added tokens out of the text, and hands what lies between to the next.
static int64_t encode_text(int32_t *ids, Encoder *encoder, AddedStage stage, const char *text,
                           int64_t bytes) {
    int64_t count = 0;
    if (stage == ADDED_STAGE_COUNT) {
        for (int64_t at = 0, word = 0, end = 0; at < bytes; at += word) {
            if (at == end) end = encoder->merger.bpe->splits_digits ? digits_end(text, at, bytes) : bytes;
            word = bpe_word_bytes(text + at, end - at);
            count += encode_word(ids + count, encoder, text + at, word);
        }
        return count;
    }
    AddedSearch search = {.stage = stage, .text = text, .bytes = bytes};
    for (;;) {
        AddedMatch match = added_next(&search, &encoder->merger.bpe->added);
        count += encode_text(ids + count, encoder, stage + 1, match.before, match.before_bytes);
        if (match.id == TOKEN_NONE) return count;
        ids[count++] = match.id;
    }
}

int64_t bpe_encode(int32_t *ids, const Bpe *bpe, const char *text, int64_t bytes) {
    TextPiece *pieces = NULL;
    int64_t piece_count = 0;
    for (int64_t start = 0, end = 0; start < bytes; start = end) {
        end = smaller(start + PIECE_BYTES, bytes);
        while (end < bytes && !bpe_can_cut(bpe, text, bytes, end)) end++;
        pieces = list_grow(pieces, piece_count, sizeof *pieces);
        pieces[piece_count++] = (TextPiece){text + start, end - start, ids + start, 0};
    }

    int64_t cached_words = MAX_CACHED_WORDS;
    while (cached_words > 1 && cached_words > bytes / 4) cached_words /= 2;
#pragma omp parallel if (piece_count > 1)
    {
        Encoder encoder = {
            {.bpe = bpe}, heap_allocate(cached_words, sizeof(TextPiece)), cached_words};
#pragma omp for schedule(dynamic)
        for (int64_t i = 0; i < piece_count; i++)
            pieces[i].count =
                encode_text(pieces[i].ids, &encoder, ADDED_BREAK, pieces[i].text, pieces[i].bytes);
        bpe_merger_free(&encoder.merger);
        free(encoder.cache);
    }

    int64_t count = 0;
    for (int64_t i = 0; i < piece_count; count += pieces[i++].count)
        memmove(ids + count, pieces[i].ids, pieces[i].count * sizeof *ids);
    free(pieces);
    return count;
}
