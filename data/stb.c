// stb's libraries are headers that hold their own implementation. This file alone compiles it.
#include "data/picture.h" // ISO C forbids an empty file

#ifdef HAVE_STB
#define STB_IMAGE_WRITE_IMPLEMENTATION
#define STBI_WRITE_NO_STDIO // data/file.h does the writing
#include <stb/stb_image_write.h>
#endif
