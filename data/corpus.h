// A corpus: the tokens of some files, end to end. They are read from disk when they are wanted, so
// memory does not grow with the text. Token files are read in place. Text and images are tokenized
// once, into a file that has no name and so is gone when the process ends, or into memory if they
// are small.
#pragma once

#include "core/io/json.h"
#include "data/chat/store.h"
#include "data/token_stream.h"

enum { CORPUS_FINGERPRINT_ITEMS = 1024 };

typedef struct CorpusStore CorpusStore;

typedef struct {
    char *name; // for messages: the inputs' name, or "the built-in text"
    int64_t tokens;
    int64_t record_tokens; // of one image, with its start token; 0 for text, which is cut anywhere
    int64_t largest_id;
    Checksum *checksums; // of each input file
    ChatStore chats;     // zeroed unless it is made of chats, which are read from there
    CorpusStore *store;
} Corpus;

static inline bool corpus_is_chats(const Corpus *corpus) {
    return corpus->chats.seq_len > 0;
}

// No inputs at all is the built-in text. Documents are joined with the end-of-text token if there
// is one. The inputs may be freed afterwards. After a failure there is nothing to close.
bool corpus_open(Corpus *corpus, const Inputs *inputs, const CorpusOptions *options, Error *error);
void corpus_close(Corpus *corpus); // a zeroed one may be closed too

// Reads `count` tokens from position `first`. It allocates nothing. One thread at a time.
bool corpus_read(int32_t *out, Corpus *corpus, int64_t first, int64_t count, Error *error);

// A CRC-32 of all the files' CRC-32s, and of the tokens that a template made of any chats.
uint32_t corpus_checksum(const Corpus *corpus);

// The fingerprint is an array with each file's absolute path, format, size and CRC-32.
// Beyond CORPUS_FINGERPRINT_ITEMS files, an item covers several and names the first.
void corpus_write_fingerprint(JsonWriter *writer, const char *key, const Corpus *corpus);

// False, naming the first file that differs, unless the corpus has the contents that it had.
bool corpus_matches_fingerprint(const Corpus *corpus, const Json *fingerprint, Error *error);

// Whether its files were read by the rules of release 0.1.0, whose fingerprints name no format.
bool corpus_fingerprint_is_former(const Json *fingerprint);
