// Reads some files once, and emits their tokens in order, a batch at a time, in memory that does
// not grow with them. A corpus is made from it, and so is a shard.
#pragma once

#include "data/chat/encode.h"
#include "data/inputs.h"
#include "data/shard.h"
#include "data/tokenizer/tokenizer.h"

#define BUILTIN_TEXT_NAME "the built-in text"
#define TOKEN_STREAM_MAX_WORD_BYTES (128 * MIB)

typedef struct {
    const Tokenizer *tokenizer;
    int64_t vocab;              // an id in a file of tokens must be below this
    const char *text_key;       // the member or column that holds a document
    const char *scratch_folder; // where a large corpus keeps its tokens; it exists
    // Called now and then with the bytes read so far, and the total. May be NULL.
    void (*progress)(int64_t done, int64_t total);

    // For chats.
    const ChatFormat *format;
    int64_t seq_len; // of the rows that they must fit
    bool scores_all; // and not only the answers
} CorpusOptions;

typedef struct {
    bool (*take)(void *context, const int32_t *ids, int64_t count, Error *error);
    // Unless this is NULL, a file of tokens is checked and then given to it, and not to `take`.
    void (*take_file)(void *context, const char *path, ShardLayout layout);
    void *context;
    // Gets each chat in place of `take`. `origin` is its file and line.
    bool (*take_chat)(void *context, const ChatTokens *chat, const char *origin, Error *error);
} TokenSink;

typedef struct {
    int64_t bytes;
    uint32_t crc;
} Checksum;

// No inputs at all is the built-in text. Each document has the special tokens that the tokenizer
// adds, and if it follows anything, the end-of-text token before it. A file of tokens gets nothing
// added. `checksums` gets an item for each file, or one for the built-in text. It and `largest_id`
// may be NULL.
bool token_stream_run(Checksum *checksums, int64_t *largest_id, const Inputs *inputs,
                      const CorpusOptions *options, const TokenSink *sink, Error *error);
