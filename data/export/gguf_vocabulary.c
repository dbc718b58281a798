#include "data/export/gguf_vocabulary.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <stdlib.h>

#include "core/heap.h"
#include "data/chat/builtin_template.h"
#include "data/tokenizer/listing.h"

#define KEY(name) "tokenizer.ggml." name
#define BYTE_FF "\xc3\xbf" // in GPT-2's spelling

// llama.cpp's llama_token_type.
enum { TYPE_NORMAL = 1, TYPE_UNKNOWN, TYPE_CONTROL, TYPE_USER_DEFINED, TYPE_UNUSED, TYPE_BYTE };

typedef struct {
    char *spelling;
    int32_t id;
} Spelled;

typedef struct {
    const TokenListing *listing;
    int64_t count;    // the table's rows, of which the last may have no token
    char **spellings; // [count]
    int32_t *types;   // [count]
    Spelled *sorted;  // [count]
} Vocabulary;

// ---- The tokens

static int compare_spellings(const void *a, const void *b) {
    return strcmp(((const Spelled *)a)->spelling, ((const Spelled *)b)->spelling);
}

// Qwen does not mark <|fim_prefix|> and its like as special, and llama.cpp warns of a bug in the
// model unless they are control tokens. Its converter too goes by their spelling.
static int32_t type_of(const ListedToken *token) {
    static const int32_t types[] = {[TOKEN_NORMAL] = TYPE_NORMAL,
                                    [TOKEN_SPECIAL] = TYPE_CONTROL,
                                    [TOKEN_ADDED] = TYPE_USER_DEFINED,
                                    [TOKEN_BYTE] = TYPE_BYTE,
                                    [TOKEN_UNKNOWN] = TYPE_UNKNOWN};
    bool looks_special = token->kind == TOKEN_ADDED && fnmatch("<|*|>", token->spelling, 0) == 0;
    return looks_special ? TYPE_CONTROL : types[token->kind];
}

// The plain chat template may end a turn with this byte. llama.cpp would hand it back as part of
// the answer, unless it is a control token, and it finds those in a text by their spelling.
static bool is_ending_byte(const Tokenizer *tokenizer, int32_t id) {
    return tokenizer_is_stop(tokenizer, id) &&
           span_equal(tokenizer_token(tokenizer, id), span_of(BUILTIN_ENDING_BYTE));
}

static Vocabulary vocabulary_create(const TokenListing *listing, const Tokenizer *tokenizer,
                                    int64_t count) {
    Vocabulary vocabulary = {listing, count, (char **)heap_allocate(count, sizeof(char *)),
                             heap_allocate(count, sizeof(int32_t)),
                             heap_allocate(count, sizeof(Spelled))};
    for (int32_t id = 0; id < count; id++) {
        bool is_used = id < listing->token_count && listing->tokens[id].bytes > 0;
        vocabulary.spellings[id] = is_used ? heap_format("%s", listing->tokens[id].spelling)
                                           : heap_format("[PAD%" PRId32 "]", id);
        vocabulary.types[id] = is_used ? type_of(&listing->tokens[id]) : TYPE_UNUSED;
        if (is_ending_byte(tokenizer, id)) {
            free(vocabulary.spellings[id]);
            vocabulary.spellings[id] = heap_format(BUILTIN_ENDING_BYTE);
            vocabulary.types[id] = TYPE_CONTROL;
        }
        vocabulary.sorted[id] = (Spelled){vocabulary.spellings[id], id};
    }
    qsort(vocabulary.sorted, (size_t)count, sizeof(Spelled), compare_spellings);
    return vocabulary;
}

static void vocabulary_free(Vocabulary *vocabulary) {
    for (int64_t id = 0; id < vocabulary->count; id++) free(vocabulary->spellings[id]);
    free((void *)vocabulary->spellings);
    free(vocabulary->types);
    free(vocabulary->sorted);
}

static int32_t find_token(const Vocabulary *vocabulary, const char *spelling) {
    const Spelled *found = bsearch(&(Spelled){.spelling = (char *)spelling}, vocabulary->sorted,
                                   (size_t)vocabulary->count, sizeof *found, compare_spellings);
    return found ? found->id : TOKEN_NONE;
}

// llama.cpp finds a token by its spelling, which it ends at a NUL.
static bool check_spellings(const Vocabulary *vocabulary, Error *error) {
    const ListedToken *tokens = vocabulary->listing->tokens;
    for (int64_t id = 0; id < vocabulary->listing->token_count; id++)
        if (tokens[id].bytes > 0 && (int64_t)strlen(tokens[id].spelling) != tokens[id].bytes)
            return error_set(error, "token %" PRId64 " holds \\u0000", id);
    const Spelled *sorted = vocabulary->sorted;
    for (int64_t i = 1; i < vocabulary->count; i++)
        if (compare_spellings(&sorted[i - 1], &sorted[i]) == 0)
            return error_set(error, "tokens %" PRId32 " and %" PRId32 " are both \"%.100s\"",
                             sorted[i - 1].id, sorted[i].id, sorted[i].spelling);
    return true;
}

// ---- Byte-level BPE

// The name under which llama.cpp has the scheme's split, or NULL. With no merges, any split will
// do.
static const char *split_name(TokenScheme scheme) {
    switch (scheme) {
    case SCHEME_BYTES:
    case SCHEME_GPT2: return "gpt-2";
    case SCHEME_SMOLLM: return "smollm";
    case SCHEME_LLAMA3: return "llama-bpe";
    case SCHEME_QWEN2: return "qwen2";
    default: return NULL;
    }
}

static void add_byte_level(GgufHeader *header, const Vocabulary *vocabulary) {
    const TokenListing *listing = vocabulary->listing;
    gguf_add_string(header, KEY("model"), "gpt2");
    gguf_add_string(header, KEY("pre"), split_name(listing->scheme));
    gguf_begin_strings(header, KEY("merges"), listing->merge_count);
    for (int64_t rank = 0; rank < listing->merge_count; rank++) {
        ListedMerge merge = listing->merges[rank];
        char *pair = heap_format("%s %s", vocabulary->spellings[merge.left],
                                 vocabulary->spellings[merge.right]);
        gguf_add_item(header, pair);
        free(pair);
    }
}

// ---- SentencePiece's BPE

static bool is_two_tokens(const Vocabulary *vocabulary, const char *spelling) {
    bool splits = false;
    for (int cut = 1; !splits && spelling[cut]; cut++) {
        char *left = heap_format("%.*s", cut, spelling);
        splits = find_token(vocabulary, left) != TOKEN_NONE &&
                 find_token(vocabulary, spelling + cut) != TOKEN_NONE;
        free(left);
    }
    return splits;
}

// llama.cpp has no list of merges here. It joins any two neighbours that spell a token, the one of
// the highest score first. So a token's score is minus the rank of its first merge, and a token
// that has no merge must not be two others.
static bool add_sentencepiece(GgufHeader *header, const Vocabulary *vocabulary, Error *error) {
    const TokenListing *listing = vocabulary->listing;
    float *scores = heap_allocate(vocabulary->count, sizeof(float));
    for (int64_t rank = listing->merge_count; rank > 0; rank--)
        scores[listing->merges[rank - 1].merged] = -(float)rank;
    bool ok = true;
    for (int64_t id = 0; ok && id < vocabulary->count; id++)
        if (scores[id] == 0 && vocabulary->types[id] == TYPE_NORMAL &&
            is_two_tokens(vocabulary, vocabulary->spellings[id]))
            ok = error_set(error, "it would make the token \"%.100s\", which no merge makes",
                           vocabulary->spellings[id]);
    gguf_add_string(header, KEY("model"), "llama");
    gguf_add_string(header, KEY("pre"), "default");
    gguf_add_bool(header, KEY("add_space_prefix"),
                  listing->scheme == SCHEME_SENTENCEPIECE_PREFIXED);
    gguf_add_numbers(header, KEY("scores"), GGUF_FLOAT32, scores, vocabulary->count);
    free(scores);
    return ok;
}

// ---- Special tokens

static bool is_id(const Vocabulary *vocabulary, int32_t id) {
    return id >= 0 && id < vocabulary->count;
}

// The ids that end a sample, each once, the end of text first. Returns how many. Given none,
// llama.cpp would take id 11 for the end, so it gets the byte 0xFF, which no UTF-8 text holds.
static int list_stops(int32_t *stops, const Vocabulary *vocabulary, const Tokenizer *tokenizer) {
    int count = 0;
    for (int i = -1; i < tokenizer->stop_count; i++) {
        int32_t id = i < 0 ? vocabulary->listing->end : tokenizer->stops[i];
        bool is_new = is_id(vocabulary, id);
        for (int j = 0; j < count; j++) is_new &= stops[j] != id;
        if (is_new) stops[count++] = id;
    }
    if (count > 0) return count;
    int32_t byte =
        find_token(vocabulary, split_name(vocabulary->listing->scheme) ? BYTE_FF : "<0xFF>");
    stops[0] = byte != TOKEN_NONE ? byte : (int32_t)vocabulary->count - 1;
    return 1;
}

static bool is_known_stop(const char *spelling) {
    static const char *const known[] = {"<|endoftext|>", "<|end_of_text|>", "<|im_end|>",
                                        "<|eot_id|>", "<|eom_id|>"};
    for (int i = 0; i < LENGTH(known); i++)
        if (strcmp(spelling, known[i]) == 0) return true;
    return false;
}

// Ollama stops at the ids of a list. llama.cpp stops at the end of text and at spellings that it
// knows. Any other stop must borrow its key for the end of a message or for the end of a turn.
static void add_stops(GgufHeader *header, const Vocabulary *vocabulary, const int32_t *stops,
                      int count) {
    static const char *const spare_keys[] = {KEY("eom_token_id"), KEY("eot_token_id")};
    gguf_add_integer(header, KEY("eos_token_id"), stops[0]);
    gguf_add_numbers(header, KEY("eos_token_ids"), GGUF_INT32, stops, count);
    int borrowed = 0;
    int32_t turn_end = TOKEN_NONE;
    for (int i = 1; i < count; i++) {
        const char *spelling = vocabulary->spellings[stops[i]];
        if (strcmp(spelling, "<|im_end|>") == 0 || strcmp(spelling, "<|eot_id|>") == 0)
            turn_end = stops[i];
        if (is_known_stop(spelling)) continue;
        if (borrowed < LENGTH(spare_keys))
            gguf_add_integer(header, spare_keys[borrowed++], stops[i]);
        else
            warning(
                "the model stops at more ids than llama.cpp takes; it may go on past \"%.100s\"",
                spelling);
    }
    if (turn_end != TOKEN_NONE && borrowed < LENGTH(spare_keys))
        gguf_add_integer(header, KEY("eot_token_id"), turn_end);
}

static void add_special_tokens(GgufHeader *header, const Vocabulary *vocabulary,
                               const Tokenizer *tokenizer) {
    int32_t stops[TOKENIZER_MAX_STOPS + 1];
    int stop_count = list_stops(stops, vocabulary, tokenizer);
    add_stops(header, vocabulary, stops, stop_count);

    const TokenListing *listing = vocabulary->listing;
    bool has_begin = is_id(vocabulary, listing->begin);
    gguf_add_integer(header, KEY("bos_token_id"), has_begin ? listing->begin : stops[0]);
    if (is_id(vocabulary, listing->unknown))
        gguf_add_integer(header, KEY("unknown_token_id"), listing->unknown);
    if (is_id(vocabulary, listing->padding))
        gguf_add_integer(header, KEY("padding_token_id"), listing->padding);
    gguf_add_bool(header, KEY("add_bos_token"), listing->adds_begin);
    gguf_add_bool(header, KEY("add_eos_token"), listing->adds_end);
}

// ---- The whole

static bool add_tokens(GgufHeader *header, const Vocabulary *vocabulary, Error *error) {
    if (vocabulary->listing->scheme == SCHEME_OTHER)
        return error_set(error, "its stages in " TOKENIZER_FILE " are not those of GPT-2, SmolLM2, "
                                "Llama 2, Llama 3 or Qwen");
    gguf_begin_strings(header, KEY("tokens"), vocabulary->count);
    for (int64_t id = 0; id < vocabulary->count; id++)
        gguf_add_item(header, vocabulary->spellings[id]);
    gguf_add_numbers(header, KEY("token_type"), GGUF_INT32, vocabulary->types, vocabulary->count);
    if (!check_spellings(vocabulary, error)) return false;
    if (!split_name(vocabulary->listing->scheme))
        return add_sentencepiece(header, vocabulary, error);
    add_byte_level(header, vocabulary);
    return true;
}

bool gguf_add_vocabulary(GgufHeader *header, const ExportRequest *request, Error *error) {
    const char *model = request->model->path;
    if (request->tokenizer->kind == TOKENIZER_PALETTE)
        return error_set(error,
                         "%s: is a model of images, and llama.cpp runs only models of text; "
                         "export to a folder",
                         model);
    if (request->tokenizer->origin == TOKENIZER_MISSING)
        return error_set(error, "%s: has no tokenizer, and a GGUF file needs one; give --tokenizer",
                         model);
    TokenListing listing = token_listing_create(request->tokenizer);
    Vocabulary vocabulary =
        vocabulary_create(&listing, request->tokenizer, request->model->shape.vocab);
    bool ok = add_tokens(header, &vocabulary, error);
    if (ok)
        add_special_tokens(header, &vocabulary, request->tokenizer);
    else
        error_set(error, "%s: llama.cpp cannot reproduce the tokenizer, as %s; export to a folder",
                  model, error->message);
    vocabulary_free(&vocabulary);
    token_listing_free(&listing);
    return ok;
}
