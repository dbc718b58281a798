#include "data/picture.h"

#include "data/file.h"

#ifdef HAVE_STB
#include <stb/stb_image_write.h>

bool pictures_are_built_in(void) {
    return true;
}

typedef struct {
    const char *path;
    Error *error;
    bool is_written;
} Destination;

// stb hands over a PNG whole, in one call.
static void write_encoded(void *context, void *encoded, int bytes) {
    Destination *destination = context;
    destination->is_written = file_replace(destination->path, encoded, bytes, destination->error);
}

bool picture_write_png(const char *path, const Picture *picture, Error *error) {
    Destination destination = {path, error, false};
    bool stb_can_count = (int64_t)picture->width * picture->height * PICTURE_CHANNELS < GIB;
    if (!stb_can_count ||
        !stbi_write_png_to_func(write_encoded, &destination, picture->width, picture->height,
                                PICTURE_CHANNELS, picture->pixels, 0))
        return error_set(error, "cannot write %s: %d by %d pixels is too large to encode", path,
                         picture->width, picture->height);
    return destination.is_written;
}

#else

bool pictures_are_built_in(void) {
    return false;
}

bool picture_write_png(const char *path, const Picture *picture, Error *error) {
    (void)picture;
    return error_set(error,
                     "cannot write %s: this build has no PNG. Install stb's headers (`make setup`, "
                     "or Debian's libstb-dev) and run `make` again",
                     path);
}

#endif
