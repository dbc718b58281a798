// A signature at the start of a file counts for more than its name, which a pipe does not have.
#include "data/inputs_detect.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "core/io/git_lfs.h"
#include "core/io/json.h"
#include "data/chat/record_files.h"
#include "data/npy.h"
#include "data/table/table.h"

typedef struct {
    int offset;
    const char *bytes;
    int length;
    DataFormat format;
    ForeignKind foreign; // if the format is DATA_AUTO
} Signature;

#define AT(offset, bytes) offset, bytes, sizeof(bytes) - 1
#define EXPORT_IT "export its text as JSON Lines"
#define CONVERT_IT "convert it to PNG, JPEG or BMP"
#define START_FROM_IT "a model goes to --init"
#define SAVE_IT "save ids with numpy.save, or a model as safetensors for --init"

// Each is long enough that neither prose nor a file of bare tokens starts with it by chance.
static const Signature signatures[] = {
    {AT(0, "\x88\xd8\x34\x01"), DATA_SHARD, {0}}, // 20240520
    {AT(0, "\xa1\xd9\x34\x01"), DATA_SHARD, {0}}, // 20240801
    {AT(0, NPY_MAGIC), DATA_NPY, {0}},
    {AT(0, "\x89PNG"), DATA_IMAGES, {0}},
    {AT(0, "\xff\xd8\xff"), DATA_IMAGES, {0}},
    {AT(0, "\xc6\xd7\x34\x01"), DATA_AUTO, {"an llm.c model", NULL, START_FROM_IT}}, // 20240326
    {AT(0, "\x80\x02\x8a\x0a\x6c\xfc"), DATA_AUTO, {"a PyTorch file", NULL, SAVE_IT}},
    {AT(0, "\x1f\x8b\x08"), DATA_AUTO, {"compressed with gzip", "zcat", NULL}},
    {AT(0, "\xfd\x37zXZ"), DATA_AUTO, {"compressed with xz", "xzcat", NULL}},
    {AT(0, "\x28\xb5\x2f\xfd"), DATA_AUTO, {"compressed with zstd", "zstdcat", NULL}},
    {AT(0, "\x04\x22\x4d\x18"), DATA_AUTO, {"compressed with lz4", "lz4cat", NULL}},
    {AT(4, "1AY&SY"), DATA_AUTO, {"compressed with bzip2", "bzcat", NULL}},
    {AT(0, "7z\xbc\xaf"), DATA_AUTO, {"a 7z archive", "7z e -so", NULL}},
    {AT(0, "PK\x03\x04"), DATA_AUTO, {"a zip archive", "unzip -p", NULL}},
    {AT(257, "ustar\0"), DATA_AUTO, {"a tar archive", "tar -xOf", NULL}},
    {AT(257, "ustar  \0"), DATA_AUTO, {"a tar archive", "tar -xOf", NULL}},
    {AT(0, "%PDF-"), DATA_AUTO, {"a PDF", NULL, "extract its text with pdftotext"}},
    {AT(0, "PAR1\x15"), DATA_AUTO, {"a Parquet table", NULL, EXPORT_IT}},
    {AT(0, "ARROW1\0"), DATA_AUTO, {"an Arrow table", NULL, EXPORT_IT}},
    {AT(0, "\xff\xff\xff\xff"), DATA_AUTO, {"an Arrow stream", NULL, EXPORT_IT}},
    {AT(0, "GIF87a"), DATA_AUTO, {"a GIF image", NULL, CONVERT_IT}},
    {AT(0, "GIF89a"), DATA_AUTO, {"a GIF image", NULL, CONVERT_IT}},
    {AT(8, "WEBPVP8"), DATA_AUTO, {"a WebP image", NULL, CONVERT_IT}},
    {AT(0, "\xff\xfe\0\0"), DATA_AUTO, {"UTF-32", "iconv -f UTF-32 -t UTF-8", NULL}},
    {AT(0, "\0\0\xfe\xff"), DATA_AUTO, {"UTF-32", "iconv -f UTF-32 -t UTF-8", NULL}},
};

static bool holds_at(const FileHead *head, int offset, const char *bytes, int length) {
    return offset + length <= head->bytes && memcmp(head->start + offset, bytes, length) == 0;
}

// "" if the name has none.
static const char *extension_of(const char *path) {
    const char *dot = strrchr(path, '.');
    return dot && !strchr(dot, '/') ? dot + 1 : "";
}

// Ignores case. `extensions` has a space before and after each.
static bool has_extension(const char *path, const char *extensions) {
    const char *extension = extension_of(path);
    size_t length = strlen(extension);
    for (const char *space = extensions; space[1]; space = strchr(space + 1, ' '))
        if (strncasecmp(space + 1, extension, length) == 0 && space[1 + length] == ' ') return true;
    return false;
}

// Three kinds of zip archive, which unzip would not turn into text.
static const ForeignKind *look_into_zip(const FileHead *head, const char *path) {
    static const ForeignKind model = {"a PyTorch file (a zip archive)", NULL, SAVE_IT};
    static const ForeignKind office = {"an office document (a zip archive)", NULL,
                                       "save it as plain text"};
    static const ForeignKind arrays = {"a NumPy .npz archive", NULL,
                                       "save its array of ids as .npy, with numpy.save"};
    if (!holds_at(head, AT(0, "PK\x03\x04"))) return NULL;
    if (has_extension(path, " npz ") ||
        memmem(head->start, (size_t)smaller(head->bytes, 64), ".npy", 4))
        return &arrays;
    if (has_extension(path, " bin pt pth ckpt ")) return &model;
    if (has_extension(path, " docx xlsx pptx odt ods epub ")) return &office;
    return memmem(head->start, (size_t)head->bytes, "[Content_Types]", 15) ? &office : NULL;
}

// Latin letters in UTF-16 or UTF-32 have their NULs at fixed places in each group of four bytes.
static const ForeignKind *explain_nuls(const FileHead *head) {
    static const ForeignKind by_places[16] = {
        [0xa] = {"UTF-16 without a byte order mark, or ids for --data-format uint16",
                 "iconv -f UTF-16LE -t UTF-8", NULL},
        [0x5] = {"UTF-16 without a byte order mark", "iconv -f UTF-16BE -t UTF-8", NULL},
        [0xe] = {"UTF-32, or 32-bit ids for --data-format uint32", "iconv -f UTF-32LE -t UTF-8",
                 NULL},
        [0x7] = {"UTF-32", "iconv -f UTF-32BE -t UTF-8", NULL},
    };
    static const ForeignKind binary = {
        "binary (it has NUL bytes)", NULL,
        "for ids with no header give --data-format uint16 or uint32"};
    int64_t nuls[4] = {0};
    for (int64_t i = 0; i < head->bytes; i++) nuls[i % 4] += head->start[i] == '\0';
    unsigned places = 0;
    for (unsigned place = 0; place < 4; place++)
        if (nuls[place] > head->bytes / 8) places |= 1U << place;
    return by_places[places].name ? &by_places[places] : &binary;
}

// The first few bytes that are no byte order mark, white space or NUL of UTF-16.
static void first_signs(char *signs, int count, const FileHead *head) {
    for (int64_t at = 0; at < head->bytes && count > 0; at++)
        if (!strchr("\xef\xbb\xbf\xfe\xff \t\r\n", head->start[at]))
            *signs++ = head->start[at], count--;
}

typedef struct {
    bool is_object; // by itself
    bool is_strict; // without NaN, say
    bool is_followed;
} FirstLine;

// A file that cannot be read is reported later, by its reader.
static FirstLine read_first_line(const char *path) {
    TextReader reader;
    const TextSpan *text = &reader.item;
    Json object = {0};
    Error ignored;
    FirstLine line = {0};
    if (text_reader_open(&reader, path, false, &ignored) &&
        text_reader_next_line(&reader, &ignored) && text->bytes > 0) {
        line.is_strict = json_parse(&object, text->start, text->bytes, path, &ignored);
        line.is_object = line.is_strict || json_parse_lenient(&object, text->start, text->bytes,
                                                              path, 1, 1, &ignored);
        line.is_followed = text_reader_next_line(&reader, &ignored) && text->bytes > 0;
    }
    json_free(&object);
    text_reader_close(&reader);
    return line;
}

// Whether all of a file that starts like JSON is one value.
static bool is_one_value(const char *path) {
    char *text = NULL;
    int64_t bytes;
    Json value = {0};
    Error ignored;
    bool is_one = json_read_text(&text, &bytes, path, &ignored) &&
                  json_parse_lenient(&value, text, bytes, path, 1, 1, &ignored);
    json_free(&value);
    free(text);
    return is_one;
}

// As Python prints it, or after one line that is a comment or Markdown's fence.
static bool is_almost_json(const char *signs, const char *path) {
    if (strncmp(signs, "{'", 2) == 0 || strcmp(signs, "[{'") == 0) return true;
    if (!signs[0] || !strchr("`/#", signs[0])) return false;
    TextReader reader;
    Error ignored;
    bool ok = text_reader_open(&reader, path, false, &ignored);
    for (int line = 1; ok && line <= 2; line++)
        ok = text_reader_next_line(&reader, &ignored) && reader.item.bytes > 0;
    const char *second = ok ? reader.item.start : "";
    bool is_json =
        strncmp(second, "{\"", 2) == 0 || strncmp(second, "[{", 2) == 0 || strcmp(second, "[") == 0;
    text_reader_close(&reader);
    return is_json;
}

static Detection may_be_plain(DataFormat format, bool is_guess) {
    return (Detection){format, .may_be_plain = true, .is_guess = is_guess,
                       .former_format = DATA_TEXT};
}

static Detection detect_in_text(const FileHead *head, const char *path, const char *text_key) {
    if (has_extension(path, " csv tsv ")) return may_be_plain(DATA_CSV, false);
    bool is_nameless = !*extension_of(path);
    bool has_lines_name = has_extension(path, " jsonl ndjson ");
    if (!is_nameless && !has_lines_name && !has_extension(path, " json "))
        return (Detection){.format = DATA_TEXT};

    char signs[4] = "";
    first_signs(signs, 3, head);
    FirstLine line = signs[0] == '{' ? read_first_line(path) : (FirstLine){0};
    if (has_lines_name) { // an array or a pretty-printed object may be saved under that name too
        bool is_other_json = !line.is_object && signs[0] && strchr("{[\"", signs[0]);
        return (Detection){.format = is_other_json ? DATA_JSON : DATA_JSONL};
    }
    if (line.is_object && line.is_followed)
        return (Detection){DATA_JSONL, .former_format = line.is_strict ? DATA_AUTO : DATA_TEXT};
    if (!is_nameless || strcmp(signs, "[{\"") == 0) return may_be_plain(DATA_JSON, false);
    if (strncmp(signs, "{\"", 2) == 0 || strncmp(signs, "[\"", 2) == 0 ||
        (strncmp(signs, "[[", 2) == 0 && strchr("\"0123456789", signs[2])))
        return may_be_plain(DATA_JSON, !is_one_value(path));
    if (is_almost_json(signs, path) && record_file_spells_chats(path))
        return may_be_plain(DATA_JSON, true);
    return table_is_likely(path, text_key) ? may_be_plain(DATA_CSV, true)
                                           : (Detection){.format = DATA_TEXT};
}

// The start alone may be padding, so the middle and the end are sampled too.
static bool detect_width(Detection *found, const File *file, Error *error) {
    static const ForeignKind too_wide = {
        "64-bit ids with no header, by its look", NULL,
        "save them with numpy.save, or with .astype('uint32').tofile(); if they are narrower, say "
        "so with --data-format uint16 or uint32"};
    enum { STRETCHES = 3, STRETCH_BYTES = 4096 };
    char sample[STRETCHES * STRETCH_BYTES];
    int64_t bytes = smaller(file->bytes, sizeof sample);
    int64_t gap = (file->bytes - bytes) / (STRETCHES - 1) / 8 * 8;
    for (int64_t at = 0; at < bytes; at += STRETCH_BYTES)
        if (!file_read_at(sample + at, file, at + at / STRETCH_BYTES * gap,
                          smaller(bytes - at, STRETCH_BYTES), error))
            return false;
    int width = shard_guess_width(sample, bytes);
    if (width == 4) *found = (Detection){DATA_UINT32, .former_format = DATA_UINT16};
    if (width == 8) *found = (Detection){.foreign = &too_wide, .former_format = DATA_UINT16};
    return true;
}

static Detection detect_in_head(const FileHead *head, const char *path, const char *text_key) {
    static const ForeignKind pointer = {"a Git LFS pointer, not the file itself", NULL,
                                        "run `git lfs pull`"};
    // The decoder reports an invalid image.
    bool has_image_name = has_extension(path, " png jpg jpeg bmp ");
    if (git_lfs_is_pointer(head->start, head->bytes))
        return has_image_name ? (Detection){DATA_IMAGES, &pointer, .is_pointer = true}
                              : (Detection){DATA_AUTO, &pointer, .is_pointer = true,
                                            .former_format = DATA_TEXT};
    if (has_image_name) return (Detection){.format = DATA_IMAGES};

    const ForeignKind *zip = look_into_zip(head, path);
    if (zip) return (Detection){.foreign = zip};
    for (const Signature *known = signatures; known < signatures + LENGTH(signatures); known++)
        if (holds_at(head, known->offset, known->bytes, known->length))
            return (Detection){known->format,
                               .foreign = known->format == DATA_AUTO ? &known->foreign : NULL};
    if (has_extension(path, " bin ")) return (Detection){.format = DATA_UINT16};
    if (has_extension(path, " npy ")) return (Detection){.format = DATA_NPY};
    // Prose may start with "BM", but has no zeros where a BMP has its header's length.
    if (holds_at(head, AT(0, "BM")) && holds_at(head, AT(15, "\0\0\0")))
        return (Detection){.format = DATA_IMAGES};

    int mark_bytes = 0;
    if (text_encoding_of(&mark_bytes, head->start, head->bytes) == TEXT_UTF8 &&
        memchr(head->start, '\0', (size_t)head->bytes))
        return (Detection){.foreign = explain_nuls(head)};
    return detect_in_text(head, path, text_key);
}

bool inputs_detect(Detection *found, FileHead *head, const File *file, const char *text_key,
                   Error *error) {
    head->bytes = smaller(file->bytes, sizeof head->start);
    if (!file_read_at(head->start, file, 0, head->bytes, error)) return false;
    *found = detect_in_head(head, file->path, text_key);
    return found->format != DATA_UINT16 || detect_width(found, file, error);
}

bool inputs_refuse_foreign(const char *path, const ForeignKind *foreign, Error *error) {
    if (foreign->command)
        error_set(error, "try `%s FILE | train --data -`", foreign->command);
    else
        error_set(error, "%s", foreign->advice);
    return error_set(error, "%s: is %s; %s, or take its bytes as they are with --data-format raw",
                     path, foreign->name, error->message);
}
