#include "data/image/image.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "core/heap.h"
#include "core/io/crc32.h"
#include "core/io/file.h"
#include "data/image/exif.h"
#include "data/own_output.h"

#ifdef HAVE_STB
#include <stb/stb_image.h>
#include <stb/stb_image_write.h>

bool image_is_built_in(void) {
    return true;
}

enum { ALPHA = IMAGE_CHANNELS, DECODED_CHANNELS, OPAQUE = 255 };

typedef struct {
    uint8_t *pixels; // [height, width, DECODED_CHANNELS]
    int width, height;
} Decoded;

// stb decodes a BMP that is cut short as if zeros followed. Read callbacks let us detect that.
typedef struct {
    const uint8_t *next;
    int64_t left;
    bool ran_out;
} Feed;

static void feed_skip(void *context, int bytes) {
    Feed *feed = context;
    int64_t skipped = smaller(larger(bytes, 0), feed->left);
    feed->next += skipped;
    feed->left -= skipped;
}

static int feed_read(void *context, char *out, int wanted) {
    Feed *feed = context;
    int bytes = (int)smaller(wanted, feed->left);
    if (bytes == 0 && wanted > 0) feed->ran_out = true;
    memcpy(out, feed->next, bytes);
    feed_skip(feed, bytes);
    return bytes;
}

static int feed_has_ended(void *context) {
    return ((const Feed *)context)->left == 0;
}

static bool check_header(const uint8_t *file, int64_t bytes, const char *path, Error *error) {
    int width, height, channels;
    if (!stbi_info_from_memory(file, (int)bytes, &width, &height, &channels))
        return error_set(error,
                         "%s: does not start with a valid PNG, JPEG or BMP header; convert it to "
                         "one of those, or remove it",
                         path);
    int64_t rows = llabs(height); // a BMP that is stored from the top down has a negative height
    if (width > 0 && rows > 0 && width * rows <= IMAGE_MAX_PIXELS) return true;
    return error_set(error,
                     "%s: is %d by %" PRId64 " pixels, but an image must have from 1 to %" PRId64
                     "; resize it, or remove it",
                     path, width, rows, IMAGE_MAX_PIXELS);
}

static bool decode(Decoded *decoded, const uint8_t *file, int64_t bytes, const char *path,
                   Error *error) {
    Feed feed = {file, bytes, false};
    stbi_io_callbacks callbacks = {feed_read, feed_skip, feed_has_ended};
    int channels;
    decoded->pixels = stbi_load_from_callbacks(&callbacks, &feed, &decoded->width, &decoded->height,
                                               &channels, DECODED_CHANNELS);
    if (decoded->pixels && !feed.ran_out) return true;
    const char *cause = feed.ran_out ? "the file is cut short" : stbi_failure_reason();
    return error_set(error, "%s: cannot decode the image (%s); save it again, or remove it", path,
                     cause ? cause : "it is damaged");
}

// Along one axis, the part of the image that becomes one pixel of the square. A pixel of the
// image is `unit` long, which makes every boundary a whole number and the average exact.
typedef struct {
    int64_t from, to, unit;
} PixelRange;

static PixelRange span_of(int64_t index, int64_t side, int64_t length, int64_t crop) {
    int64_t from = (length - crop) * side + 2 * crop * index;
    return (PixelRange){from, from + 2 * crop, 2 * side};
}

static int64_t span_overlap(PixelRange span, int64_t pixel) {
    return smaller(span.to, (pixel + 1) * span.unit) - larger(span.from, pixel * span.unit);
}

// Averages 255 - value, weighted by alpha, so that a transparent pixel counts as white.
static void average(uint8_t *color, const Decoded *decoded, PixelRange across, PixelRange down) {
    int64_t darkness[IMAGE_CHANNELS] = {0};
    int64_t left = across.from / across.unit, right = divide_up(across.to, across.unit);
    for (int64_t y = down.from / down.unit; y * down.unit < down.to; y++) {
        for (int64_t x = left; x < right; x++) {
            const uint8_t *pixel = decoded->pixels + (y * decoded->width + x) * DECODED_CHANNELS;
            int64_t weight = span_overlap(down, y) * span_overlap(across, x) * pixel[ALPHA];
            for (int c = 0; c < IMAGE_CHANNELS; c++) darkness[c] += weight * (UINT8_MAX - pixel[c]);
        }
    }
    int64_t whole = (across.to - across.from) * (down.to - down.from) * OPAQUE;
    for (int c = 0; c < IMAGE_CHANNELS; c++)
        color[c] = (uint8_t)(UINT8_MAX - (darkness[c] + whole / 2) / whole);
}

static void shrink(Image *square, const Decoded *decoded, Orientation orientation) {
    int64_t side = square->width, crop = smaller(decoded->width, decoded->height);
    for (int64_t row = 0; row < side; row++) {
        for (int64_t column = 0; column < side; column++) {
            int64_t x = orientation.transpose ? row : column;
            int64_t y = orientation.transpose ? column : row;
            if (orientation.mirror_x) x = side - 1 - x;
            if (orientation.mirror_y) y = side - 1 - y;
            average(square->pixels + (row * side + column) * IMAGE_CHANNELS, decoded,
                    span_of(x, side, decoded->width, crop),
                    span_of(y, side, decoded->height, crop));
        }
    }
}

bool image_read_square(Image *square, const char *path, Error *error) {
    char *contents;
    int64_t bytes;
    if (!file_read_all(&contents, &bytes, path, IMAGE_MAX_FILE_BYTES, error)) return false;
    const uint8_t *file = (const uint8_t *)contents;
    Decoded decoded = {0};
    bool ok = check_header(file, bytes, path, error) && decode(&decoded, file, bytes, path, error);
    if (ok) shrink(square, &decoded, exif_orientation(file, bytes));
    stbi_image_free(decoded.pixels);
    free(contents);
    return ok;
}

typedef struct {
    const char *path;
    Error *error;
    bool is_written;
} Destination;

static void put_big_endian(char *out, uint32_t value) {
    for (int i = 0; i < 4; i++) out[i] = (char)(value >> (24 - 8 * i));
}

// stb hands over a PNG whole, in one call. A chunk that names this program goes before the last, so
// that a plot or a grid is never taken for data: a length, a type and contents, and their CRC.
static void write_encoded(void *context, void *encoded, int bytes) {
    static const char mark[] = OWN_OUTPUT_PNG_CHUNK;
    enum { MARK = sizeof mark - 1, CHUNK = 4 + MARK + 4, LAST_CHUNK = 12 };
    Destination *destination = context;
    char *file = memcpy(heap_allocate(bytes + CHUNK, 1), encoded, bytes);
    char *chunk = file + bytes - LAST_CHUNK;
    memcpy(chunk + CHUNK, chunk, LAST_CHUNK);
    put_big_endian(chunk, MARK - 4);
    memcpy(chunk + 4, mark, MARK);
    put_big_endian(chunk + 4 + MARK, crc32_extend(0, mark, MARK));
    destination->is_written =
        file_replace(destination->path, file, bytes + CHUNK, destination->error);
    free(file);
}

bool image_write_png(const char *path, const Image *image, Error *error) {
    Destination destination = {path, error, false};
    bool stb_can_count = (int64_t)image->width * image->height * IMAGE_CHANNELS < GIB;
    if (!stb_can_count || !stbi_write_png_to_func(write_encoded, &destination, image->width,
                                                  image->height, IMAGE_CHANNELS, image->pixels, 0))
        return error_set(error, "cannot write %s: %d by %d pixels is too large to encode", path,
                         image->width, image->height);
    return destination.is_written;
}

#else

bool image_is_built_in(void) {
    return false;
}

#define HOW_TO_GET_STB                                                                             \
    "Install stb's headers (`make setup`, or Debian's libstb-dev) and run `make` again"

bool image_read_square(Image *square, const char *path, Error *error) {
    (void)square;
    return error_set(error, "cannot read %s: this build reads no images. " HOW_TO_GET_STB, path);
}

bool image_write_png(const char *path, const Image *image, Error *error) {
    (void)image;
    return error_set(error, "cannot write %s: this build has no PNG. " HOW_TO_GET_STB, path);
}

#endif
