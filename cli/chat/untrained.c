#include "cli/chat/untrained.h"

#include <math.h>
#include <stdlib.h>

#include "data/chat/encode.h"
#include "data/tokenizer/stages.h"

// A row is untrained if it is this near another row or zero, as a share of the rows' typical
// length.
// <|im_start|> and <|im_end|> have 0.02 in SmolLM2-135M, and 0.12 and 0.14 in its -Instruct.
#define UNTRAINED_DISTANCE 0.05

enum { MOST_TOKENS = 16, PIECE_ROWS = 256 };

typedef struct {
    int32_t ids[MOST_TOKENS];
    bool is_untrained[MOST_TOKENS];
    int count;
} Suspects;

static void add_suspect(Suspects *suspects, int32_t id) {
    for (int i = 0; i < suspects->count; i++)
        if (suspects->ids[i] == id) return;
    if (suspects->count < MOST_TOKENS) suspects->ids[suspects->count++] = id;
}

// The added tokens of a short chat, with the one that ends an answer first.
static Suspects list_suspects(const ChatFormat *format) {
    const AddedTokens *added = &format->tokenizer->stages->added;
    Suspects suspects = {0};
    if (added_with_id(added, format->end_token)) add_suspect(&suspects, format->end_token);
    Chat chat = {0};
    ChatTokens encoded = {0};
    Error ignored; // with a template that needs more of a chat, only the ending is looked at
    chat_add(&chat, ROLE_USER, span_of("Ready?"));
    chat_add(&chat, ROLE_ASSISTANT, span_of("Yes."));
    chat_encode(&encoded, format, &chat, false, &ignored);
    for (int64_t i = 0; i < encoded.tokens.count; i++)
        if (added_with_id(added, encoded.tokens.ids[i]))
            add_suspect(&suspects, encoded.tokens.ids[i]);
    chat_tokens_free(&encoded);
    chat_free(&chat);
    return suspects;
}

// `b` may be NULL, for zero.
static double squared_distance(const float *a, const float *b, int64_t width) {
    float sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int64_t i = 0; i < width; i++) {
        float difference = a[i] - (b ? b[i] : 0);
        sum += difference * difference;
    }
    return (double)sum;
}

// Looks at the first `count` suspects' rows of a [V, C] tensor.
static bool examine(Suspects *suspects, int count, const Tensor *table, const TensorSource *weights,
                    Error *error) {
    int tensor = source_find_weights(weights, table, error);
    int64_t width = table->columns;
    float *own = heap_allocate((count + PIECE_ROWS) * width, sizeof(float));
    float *piece = own + count * width;
    double nearest[MOST_TOKENS], total = 0; // all squared
    bool ok = tensor >= 0;
    for (int i = 0; ok && i < count; i++) {
        ok = source_read_floats(own + i * width, weights, tensor, suspects->ids[i] * width, width,
                                error);
        nearest[i] = squared_distance(own + i * width, NULL, width);
    }
    for (int64_t row = 0; ok && row < table->rows; row++) {
        if (row % PIECE_ROWS == 0)
            ok = source_read_floats(piece, weights, tensor, row * width,
                                    smaller(PIECE_ROWS, table->rows - row) * width, error);
        const float *other = piece + row % PIECE_ROWS * width;
        total += squared_distance(other, NULL, width);
        for (int i = 0; i < count; i++)
            if (row != suspects->ids[i])
                nearest[i] = fmin(nearest[i], squared_distance(own + i * width, other, width));
    }
    for (int i = 0; ok && i < count; i++)
        suspects->is_untrained[i] |=
            sqrt(nearest[i]) < UNTRAINED_DISTANCE * sqrt(total / (double)table->rows);
    free(own);
    return ok;
}

bool untrained_warn(const ChatFormat *format, const Model *model, const TensorSource *weights,
                    Error *error) {
    if (!format->tokenizer->stages) return true;
    Suspects suspects = list_suspects(format);
    if (suspects.count == 0) return true;
    // Of these tokens the model need only write the ending, so an untied head has no other to
    // learn.
    bool checks_head = model->shape.is_untied && suspects.ids[0] == format->end_token;
    if (!examine(&suspects, suspects.count, &model->tensors[model->token_table.weight], weights,
                 error) ||
        (checks_head &&
         !examine(&suspects, 1, &model->tensors[model->head.weight], weights, error)))
        return false;

    TextBuffer names = {0};
    for (int i = 0; i < suspects.count; i++) {
        if (!suspects.is_untrained[i]) continue;
        if (names.bytes > 0) text_buffer_append(&names, span_of(", "));
        text_buffer_append(&names, tokenizer_token(format->tokenizer, suspects.ids[i]));
    }
    if (names.bytes > 0)
        warning("the chat template uses tokens that are untrained in this model (%.*s), so it will "
                "be slow to learn to end its turns; start from an instruct model, or give "
                "--chat-template plain",
                (int)names.bytes, names.start);
    free(names.start);
    return true;
}
