// Text gathers in a buffer, with DOCUMENT_BREAK between its documents, so that the tokenizer
// gets batches that are worth sharing among threads however short the documents are.
#include "data/token_stream.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "core/heap.h"
#include "core/io/crc32.h"
#include "core/io/file.h"
#include "core/team.h"
#include "data/documents.h"
#include "data/npy.h"

// The Makefile builds these from the manual and the source.
extern const unsigned char builtin_text[];
extern const long long builtin_text_bytes;

#define BATCH_BYTES (2 * MIB)
enum { BATCH_IMAGES = 256, GPT2_VOCAB = 50257 };

typedef struct {
    const CorpusOptions *options;
    const TokenSink *sink;
    const char *name; // of all the inputs
    const char *path; // of the file being read
    char *text;       // [capacity], of which `waiting` are not yet encoded
    int64_t capacity, waiting;
    TextStart start;  // of the waiting text
    TokenList tokens; // one batch
    ChatTokens chat;
    int64_t abridged_chats;
    char *first_abridged;
    bool is_break_pending;
    bool has_warned_of_beginning;
    bool has_warned_of_characters;
    int64_t largest_id;
    int64_t bytes_done, bytes_in_all;
} TokenStream;

static void reserve(TokenStream *stream, int64_t capacity) {
    stream->capacity = capacity;
    stream->text = heap_resize(stream->text, capacity, 1);
}

static void advance(void *context, int64_t bytes) {
    TokenStream *stream = context;
    stream->bytes_done += bytes;
    if (stream->options->progress)
        stream->options->progress(stream->bytes_done, stream->bytes_in_all);
}

static bool emit_ids(TokenStream *stream, int64_t count, Error *error) {
    const int32_t *ids = stream->tokens.ids;
    stream->tokens.count = 0;
    stream->largest_id = larger(stream->largest_id, shard_largest_id(ids, count));
    return count == 0 || stream->sink->take(stream->sink->context, ids, count, error);
}

// Text

// Text that went through a chat template has the token already.
static void warn_of_double_beginning(TokenStream *stream) {
    const Tokenizer *tokenizer = stream->options->tokenizer;
    int32_t begin = tokenizer_specials(tokenizer).begin, *ids = stream->tokens.ids;
    if (begin == TOKEN_NONE || begin == tokenizer->end_of_text) return;
    for (int64_t i = 1; !stream->has_warned_of_beginning && i < stream->tokens.count; i++) {
        if (ids[i - 1] != begin || ids[i] != begin) continue;
        Span token = tokenizer_token(tokenizer, begin);
        warning("%s: a document has \"%.*s\" twice in a row. The tokenizer puts that token before "
                "every document, so leave it out of the text",
                stream->name, (int)token.bytes, token.start);
        stream->has_warned_of_beginning = true;
    }
}

static bool encode_up_to(TokenStream *stream, TextCut cut, Error *error) {
    if (cut.at == 0) return true;
    tokenizer_encode(&stream->tokens, stream->options->tokenizer, (Span){stream->text, cut.at},
                     stream->start);
    warn_of_double_beginning(stream);
    stream->start = cut.start;
    stream->waiting -= cut.at;
    memmove(stream->text, stream->text + cut.at, (size_t)stream->waiting);
    return emit_ids(stream, stream->tokens.count, error);
}

// The last document has no break after it, but gets any token that the tokenizer ends a text with.
static bool encode_rest(TokenStream *stream, Error *error) {
    if (stream->waiting == 0) return true;
    if (!encode_up_to(stream, (TextCut){stream->waiting, START_OF_DOCUMENT}, error)) return false;
    token_list_add(&stream->tokens, tokenizer_specials(stream->options->tokenizer).end);
    return emit_ids(stream, stream->tokens.count, error);
}

// Leaves at least half of the buffer free, so that no text is searched for a cut over and over.
static bool make_room(TokenStream *stream, Error *error) {
    Span text = {stream->text, stream->waiting};
    if (!encode_up_to(stream, tokenizer_safe_cut(stream->options->tokenizer, text), error))
        return false;
    if (stream->waiting > TOKEN_STREAM_MAX_WORD_BYTES)
        return error_set(error,
                         "%s: has a word of more than %" PRId64 " MiB, or as much text that this "
                         "tokenizer must take whole, which is the limit; break it up, or use "
                         "--tokenizer bytes",
                         stream->path, TOKEN_STREAM_MAX_WORD_BYTES / MIB);
    if (stream->waiting > stream->capacity / 2) reserve(stream, 2 * stream->capacity);
    return true;
}

static bool append(TokenStream *stream, const char *text, int64_t bytes, Error *error) {
    for (int64_t done = 0; done < bytes;) {
        if (stream->waiting == stream->capacity && !make_room(stream, error)) return false;
        int64_t piece = smaller(bytes - done, stream->capacity - stream->waiting);
        memcpy(stream->text + stream->waiting, text + done, (size_t)piece);
        stream->waiting += piece;
        done += piece;
    }
    return true;
}

static bool take_text(void *context, const char *text, int64_t bytes, Error *error) {
    TokenStream *stream = context;
    if (stream->is_break_pending && bytes > 0) {
        stream->is_break_pending = false;
        if (!append(stream, DOCUMENT_BREAK, sizeof DOCUMENT_BREAK - 1, error)) return false;
    }
    return append(stream, text, bytes, error);
}

static bool end_document(void *context, Error *error) {
    (void)error;
    TokenStream *stream = context;
    stream->is_break_pending = tokenizer_parts_documents(stream->options->tokenizer);
    return true;
}

// Chats

static bool take_chat(void *context, const Chat *chat, Error *error) {
    TokenStream *stream = context;
    if (!chat_encode(&stream->chat, stream->options->format, chat, false, error)) return false;
    if (stream->chat.abridged_turn > 0 && stream->abridged_chats++ == 0)
        stream->first_abridged =
            heap_format("%s, turn %" PRId64, chat->origin, stream->chat.abridged_turn);
    return stream->sink->take_chat(stream->sink->context, &stream->chat, chat->origin, error);
}

// Qwen3's template takes all before a "</think>" for reasoning, and most print no reasoning at all.
static void warn_of_abridged_chats(const TokenStream *stream) {
    if (stream->abridged_chats > 0)
        warning("the chat template leaves out part of a turn's text, or the last answer's "
                "\"reasoning_content\", in %" PRId64 " chat%s (the first is %s)",
                stream->abridged_chats, plural(stream->abridged_chats), stream->first_abridged);
}

// Files of tokens

// The header is read into the stream's text, which is empty.
static bool read_layout(ShardLayout *layout, uint32_t *crc, TokenStream *stream, const File *file,
                        DataFormat format, Error *error) {
    if (format == DATA_UINT16 || format == DATA_UINT32)
        return shard_without_header(layout, format == DATA_UINT16 ? 2 : 4, file->bytes, file->path,
                                    error);
    char *header = stream->text;
    int64_t room = format == DATA_NPY ? NPY_MAX_HEADER_BYTES : SHARD_HEADER_BYTES;
    if (!file_read_at(header, file, 0, smaller(file->bytes, room), error) ||
        !(format == DATA_NPY ? npy_parse_header : shard_parse_header)(layout, header, file->bytes,
                                                                      file->path, error))
        return false;
    *crc = crc32_extend(*crc, header, layout->offset);
    return true;
}

static bool refuse_id(const TokenStream *stream, uint64_t id, int64_t position, ShardLayout layout,
                      Error *error) {
    if (layout.is_signed && (int64_t)id < 0)
        return error_set(error,
                         "%s: has the negative id %" PRId64 " at position %" PRId64
                         "; save the tokens without padding or masked labels",
                         stream->path, (int64_t)id, position);
    return error_set(error,
                     "%s: has the id %" PRIu64 " at position %" PRId64 ", but the "
                     "vocabulary has %" PRId64 " ids; name the file's tokenizer with "
                     "--tokenizer DIR, or train a new model with %sa larger --vocab",
                     stream->path, id, position, stream->options->vocab,
                     stream->largest_id < GPT2_VOCAB ? "--model gpt2 or " : "");
}

// `first` is the position in the file of the stream's `count` ids, which its text holds as stored.
static bool check_ids(TokenStream *stream, int64_t first, int64_t count, ShardLayout layout,
                      Error *error) {
    int64_t vocab = stream->options->vocab;
    stream->largest_id = larger(stream->largest_id, shard_largest_id(stream->tokens.ids, count));
    for (int64_t i = 0; stream->largest_id >= vocab && i < count; i++)
        if ((uint32_t)stream->tokens.ids[i] >= vocab)
            return refuse_id(stream, shard_stored_id(stream->text, i, layout), first + i, layout,
                             error);
    return true;
}

// nanoGPT numbers the characters that a text has, and keeps their table in a pickle. Such ids are
// small, so any tokenizer would take them for its own.
static void warn_of_character_ids(TokenStream *stream) {
    bool may_be_characters =
        stream->options->tokenizer->kind == TOKENIZER_BYTES || stream->largest_id <= UINT8_MAX;
    if (stream->has_warned_of_characters || !may_be_characters) return;
    const char *slash = strrchr(stream->path, '/');
    int folder_bytes = slash ? (int)(slash + 1 - stream->path) : 0;
    char *table = heap_format("%.*s" INPUTS_NANOGPT_TABLE, folder_bytes, stream->path);
    stream->has_warned_of_characters = file_exists(table);
    if (stream->has_warned_of_characters)
        warning("%s: its ids seem to be nanoGPT's characters, as %s lies beside it. That table is "
                "not read, so prompts and samples will be garbled; give --data the text itself",
                stream->path, table);
    free(table);
}

static bool read_ids(TokenStream *stream, uint32_t *crc, const File *file, ShardLayout layout,
                     Error *error) {
    const TokenSink *sink = stream->sink;
    int64_t batch = BATCH_BYTES / layout.width;
    advance(stream, layout.offset);
    for (int64_t first = 0; first < layout.tokens; first += batch) {
        int64_t count = smaller(batch, layout.tokens - first);
        int64_t bytes = count * layout.width;
        if (!file_read_at(stream->text, file, layout.offset + first * layout.width, bytes, error))
            return false;
        *crc = crc32_extend(*crc, stream->text, bytes);
        shard_unpack(stream->tokens.ids, stream->text, count, layout);
        if (!check_ids(stream, first, count, layout, error)) return false;
        if (!sink->take_file && !sink->take(sink->context, stream->tokens.ids, count, error))
            return false;
        advance(stream, bytes);
    }
    if (sink->take_file) sink->take_file(sink->context, file->path, layout);
    return true;
}

static bool read_token_file(TokenStream *stream, uint32_t *crc, const Input *input, Error *error) {
    File file = {0};
    ShardLayout layout;
    bool ok = encode_rest(stream, error) && file_open(&file, input->path, FILE_READ, error) &&
              read_layout(&layout, crc, stream, &file, input->format, error) &&
              read_ids(stream, crc, &file, layout, error) && end_document(stream, error);
    file_close(&file);
    if (ok && input->format != DATA_SHARD) warn_of_character_ids(stream);
    return ok;
}

static bool read_text_and_tokens(TokenStream *stream, Checksum *checksums, const Inputs *inputs,
                                 Error *error) {
    DocumentSink documents = {take_text, end_document, advance, stream, NULL};
    if (inputs_are_chats(inputs)) documents.chat = take_chat;
    for (int64_t i = 0; i < inputs->count; i++) {
        const Input *input = &inputs->files[i];
        uint32_t *crc = &checksums[i].crc;
        stream->path = input->path;
        if (data_format_is_tokens(input->format)
                ? !read_token_file(stream, crc, input, error)
                : !documents_read(crc, input->path, input->format, stream->options->text_key,
                                  &documents, error))
            return false;
    }
    return true;
}

// Images

static bool read_image(int32_t *ids, uint32_t *crc, const Palette *palette, const char *path,
                       Error *error) {
    File file;
    bool ok = file_open(&file, path, FILE_READ, error) && crc32_of_file(crc, &file, error);
    file_close(&file);
    return ok && palette_encode(ids, palette, path, error);
}

// Images that threads read side by side.
typedef struct {
    const Palette *palette;
    const Input *files;
    int32_t *ids;
    Checksum *checksums;
    Error *errors; // empty for a good image
} ImageBatch;

static void read_nth_image(const void *context, int64_t i) {
    const ImageBatch *batch = context;
    int32_t *ids = batch->ids + i * (1 + palette_pixels(batch->palette));
    read_image(ids, &batch->checksums[i].crc, batch->palette, batch->files[i].path,
               &batch->errors[i]);
}

// Whichever thread finds it, the first bad image is named.
static bool read_image_batch(ImageBatch batch, int64_t count, Error *error) {
    batch.errors = heap_allocate(count, sizeof(Error));
    team_for(count, read_nth_image, &batch);
    int64_t good = 0;
    while (good < count && !batch.errors[good].message[0]) good++;
    if (good < count) *error = batch.errors[good];
    free(batch.errors);
    return good == count;
}

static bool read_images(TokenStream *stream, Checksum *checksums, const Inputs *inputs,
                        Error *error) {
    const Palette *palette = &stream->options->tokenizer->palette;
    int64_t length = 1 + palette_pixels(palette);
    int64_t batch = smaller(BATCH_IMAGES, stream->capacity / length);
    for (int64_t first = 0; first < inputs->count; first += batch) {
        int64_t end = smaller(first + batch, inputs->count);
        ImageBatch images = {palette, inputs->files + first, stream->tokens.ids,
                             .checksums = checksums + first};
        if (!read_image_batch(images, end - first, error) ||
            !emit_ids(stream, (end - first) * length, error))
            return false;
        for (int64_t i = first; i < end; i++) advance(stream, inputs->files[i].bytes);
    }
    return true;
}

static bool read_inputs(TokenStream *stream, Checksum *checksums, const Inputs *inputs,
                        Error *error) {
    bool has_palette = stream->options->tokenizer->kind == TOKENIZER_PALETTE;
    if (has_palette && !inputs_are_images(inputs))
        return error_set(error,
                         "%s: is not images, but the model's tokens are the colours of a "
                         "palette; give --data a folder of images",
                         stream->name);
    if (!has_palette && inputs_are_images(inputs))
        return error_set(error,
                         "%s: holds images, but the tokenizer is for text; give text, or "
                         "use a new model or one that was trained on images",
                         stream->name);
    if (has_palette) return read_images(stream, checksums, inputs, error);
    if (inputs->count > 0) return read_text_and_tokens(stream, checksums, inputs, error);
    checksums[0] =
        (Checksum){builtin_text_bytes, crc32_extend(0, builtin_text, builtin_text_bytes)};
    return append(stream, (const char *)builtin_text, builtin_text_bytes, error);
}

bool token_stream_run(Checksum *checksums, int64_t *largest_id, const Inputs *inputs,
                      const CorpusOptions *options, const TokenSink *sink, Error *error) {
    TokenStream stream = {.options = options,
                          .sink = sink,
                          .name = inputs->count > 0 ? inputs->name : BUILTIN_TEXT_NAME,
                          .path = BUILTIN_TEXT_NAME,
                          .start = START_OF_DOCUMENT};
    Checksum *sums = checksums ? checksums : heap_allocate(inputs->count + 1, sizeof *sums);
    for (int64_t i = 0; i < inputs->count; i++) {
        sums[i] = (Checksum){.bytes = inputs->files[i].bytes};
        stream.bytes_in_all += inputs->files[i].bytes;
    }
    reserve(&stream, BATCH_BYTES);
    token_list_reserve(&stream.tokens, BATCH_BYTES);
    bool ok = read_inputs(&stream, sums, inputs, error) && encode_rest(&stream, error);
    warn_of_abridged_chats(&stream);
    if (largest_id) *largest_id = stream.largest_id;
    if (!checksums) free(sums);
    free(stream.text);
    free(stream.tokens.ids);
    chat_tokens_free(&stream.chat);
    free(stream.first_abridged);
    return ok;
}
