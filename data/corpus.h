// A corpus: the tokens of some files, end to end. They are read from the files when they are
// wanted, so memory does not grow with the text.
#pragma once

#include "data/file.h"
#include "data/json.h"
#include "data/tokenizer.h"

enum { CORPUS_MAX_FILES = 1 << 18, CORPUS_MAX_FOLDER_DEPTH = 32 };

typedef struct {
    char *path;                  // as it was given, for messages
    const unsigned char *memory; // the built-in text; NULL for a file
    int64_t bytes;
    uint32_t crc;
    int64_t first_token, tokens; // its place in the corpus
} CorpusFile;

typedef struct {
    char *name; // for messages: "a.txt", "a.txt and 2 more" or "the built-in text"
    int64_t tokens;
    Tokenizer tokenizer;
    CorpusFile *files;
    int64_t file_count;
    File open_file; // the one read last
} Corpus;

// Each path is a text file or a folder, which stands for all the files under it that are not
// hidden, in sorted order. No paths at all is the built-in text. After a failure there is nothing
// to close.
bool corpus_open(Corpus *corpus, const char *const *paths, int path_count,
                 const Tokenizer *tokenizer, Error *error);
void corpus_close(Corpus *corpus); // a zeroed one may be closed too

// Reads `count` tokens from position `first`. It allocates nothing, and is for one thread at a
// time.
bool corpus_read(int32_t *out, Corpus *corpus, int64_t first, int64_t count, Error *error);

// The fingerprint is an array with each file's absolute path, size and CRC-32.
void corpus_write_fingerprint(JsonWriter *writer, const char *key, const Corpus *corpus);

// False, naming the first file that differs, unless the corpus has the contents that it had.
bool corpus_matches_fingerprint(const Corpus *corpus, const Json *fingerprint, Error *error);
