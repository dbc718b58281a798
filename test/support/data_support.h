// What the tests of data/ share. The macros use an `Error error` in the caller's scope.
#pragma once

#include "core/source.h"
#include "data/corpus.h"
#include "model/shape.h"
#include "test/support/test.h"

#define CHECK_SUCCEEDS(call) CHECK_THAT(call, "%s", error.message)
#define CHECK_REFUSES(call, part)                                                                  \
    (CHECK_THAT(!(call), "%s succeeded", #call), CHECK_CONTAINS(error.message, part))

void write_text(const char *path, const char *text);

// The names in a folder, each followed by a space.
const char *names_in(const char *folder);

// A source whose bytes are a function of their position and of *salt.
TensorSource patterned_source(const SourceTensor *tensors, int count, int *salt);

// Checks for the same names, types, shapes, encodings and bytes.
void check_sources_equal(const TensorSource *found, const TensorSource *wanted);

// A safetensors file with this header, whose data is the bytes 0, 1, 2...
void write_safetensors_by_hand(const char *path, const char *header, int data_bytes);

// The corpus of one path, or the built-in text for NULL, with the current folder for scratch.
bool open_corpus(Corpus *corpus, const char *path, DataFormat format, const Tokenizer *tokenizer,
                 int64_t vocab, Error *error);

// Their families and sizes.
bool shapes_equal(ModelShape a, ModelShape b);
