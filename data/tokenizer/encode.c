// Each encode_ function is one stage, and calls the next stage, which stands above it. Threads take
// pieces of the text, which is cut only where that changes no id.
#include "data/tokenizer/encode.h"

#include <stdlib.h>

#include "core/list.h"
#include "core/team.h"
#include "data/tokenizer/cut.h"
#include "data/tokenizer/merge.h"

enum { PIECE_BYTES = 1 << 15 };

struct Encoder {
    const Stages *stages;
    AddedFilter *accepts;
    const void *context;
    TokenList *out;
    NormalizeWork normalizing;
    SplitWork splitting;
    Merger merger;
};

static void encode_word(void *context, Span word) {
    Encoder *encoder = context;
    merge_word(encoder->out, &encoder->merger, word);
}

static void encode_normalized(Encoder *encoder, Span text, TextStart start) {
    AddedSearch search = {.text = text, .accepts = encoder->accepts, .context = encoder->context};
    for (;; start = START_AFTER_TOKEN) {
        AddedMatch match = added_next(&search, &encoder->stages->normalized_tokens);
        split_text(&encoder->splitting, match.before, start);
        if (match.id == TOKEN_NONE) return;
        token_list_add(encoder->out, match.id);
    }
}

static void encode_raw(Encoder *encoder, Span text, TextStart start) {
    const Stages *stages = encoder->stages;
    AddedSearch search = {.text = text, .accepts = encoder->accepts, .context = encoder->context};
    for (;; start = START_AFTER_TOKEN) {
        AddedMatch match = added_next(&search, &stages->raw_tokens);
        Span normalized =
            normalize(&encoder->normalizing, &stages->normalizer, match.before, start);
        encode_normalized(encoder, normalized, start);
        if (match.id == TOKEN_NONE) return;
        token_list_add(encoder->out, match.id);
    }
}

static void encode_documents(Encoder *encoder, Span text, TextStart start) {
    const Stages *stages = encoder->stages;
    Span mark = span_of(DOCUMENT_BREAK);
    for (;; start = START_OF_DOCUMENT) {
        int64_t end = stages->parts_documents ? span_find(text, mark) : text.bytes;
        if (start == START_OF_DOCUMENT && end > 0)
            token_list_add(encoder->out, stages->specials.begin);
        encode_raw(encoder, span_before(text, end), start);
        if (end == text.bytes) return;
        token_list_add(encoder->out, stages->separator);
        text = span_from(text, end + mark.bytes);
    }
}

// `bytes` is about how much text it will see.
static void encoder_begin(Encoder *encoder, const Stages *stages, int64_t bytes) {
    *encoder = (Encoder){stages, .splitting = {&stages->splitter, encode_word, .context = encoder},
                         .merger = merger_create(&stages->bpe, bytes)};
}

static void encoder_end(Encoder *encoder) {
    normalize_work_free(&encoder->normalizing);
    split_work_free(&encoder->splitting);
    merger_free(&encoder->merger);
}

// ---- Many short texts

Encoder *encoder_create(const Stages *stages, AddedFilter *accepts, const void *context) {
    Encoder *encoder = heap_allocate(1, sizeof *encoder);
    encoder_begin(encoder, stages, INT64_MAX);
    encoder->accepts = accepts;
    encoder->context = context;
    return encoder;
}

void encoder_free(Encoder *encoder) {
    if (encoder) encoder_end(encoder);
    free(encoder);
}

void encoder_encode(TokenList *out, Encoder *encoder, Span text, TextStart start) {
    encoder->out = out;
    encode_raw(encoder, text, start);
}

// ---- One long text, on several threads

typedef struct {
    Span text;
    TextStart start;
    TokenList tokens;
} TextPiece;

static int64_t cut_into_pieces(TextPiece **pieces, const Stages *stages, Span text,
                               TextStart start) {
    int64_t count = 0;
    for (int64_t bytes; text.bytes > 0; text = span_from(text, bytes)) {
        *pieces = list_grow(*pieces, count, sizeof **pieces);
        TextPiece *piece = &(*pieces)[count++];
        *piece = (TextPiece){.start = start};
        bytes = cut_find_next(&start, stages, text, PIECE_BYTES);
        piece->text = span_before(text, bytes);
    }
    return count;
}

// Each thread keeps an encoder, with the words that it has merged, from one piece to the next.
typedef struct {
    const Stages *stages;
    int64_t bytes;
    TextPiece *pieces;
    Encoder **encoders; // [threads]
} LongText;

static void encode_piece(const void *context, int64_t number) {
    const LongText *text = context;
    Encoder **encoder = &text->encoders[team_thread_number()];
    if (!*encoder) {
        *encoder = heap_allocate(1, sizeof **encoder);
        encoder_begin(*encoder, text->stages, text->bytes);
    }
    TextPiece *piece = &text->pieces[number];
    TokenList tokens = piece->tokens; // away from the cache line of another thread's piece
    (*encoder)->out = &tokens;
    encode_documents(*encoder, piece->text, piece->start);
    piece->tokens = tokens;
}

// The first piece goes straight to `out`, which spares copying the ids of one huge word.
void encode_text(TokenList *out, const Stages *stages, Span text, TextStart start) {
    TextPiece *pieces = NULL;
    int64_t count = cut_into_pieces(&pieces, stages, text, start);
    if (count == 0) return;
    Encoder **encoders = heap_allocate(team_size(), sizeof(Encoder *));
    pieces[0].tokens = *out;
    team_for(count, encode_piece, &(LongText){stages, text.bytes, pieces, encoders});
    *out = pieces[0].tokens;
    for (int i = 0; i < team_size(); i++) encoder_free(encoders[i]);
    free(encoders);
    for (int64_t i = 1; i < count; i++) {
        TokenList tokens = pieces[i].tokens;
        if (tokens.count > 0)
            memcpy(token_list_reserve(out, tokens.count), tokens.ids,
                   tokens.count * sizeof *tokens.ids);
        out->count += tokens.count;
        free(tokens.ids);
    }
    free(pieces);
}
