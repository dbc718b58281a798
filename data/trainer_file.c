#include "data/trainer_file.h"

#include <inttypes.h>
#include <stdlib.h>

#include "data/crc32.h"

static bool check_version(const Json *trainer, Error *error) {
    int64_t version = 0;
    if (!json_get_integer(&version, trainer, TRAINER_VERSION_KEY, 1, INT32_MAX, error))
        return false;
    return version <= TRAINER_FORMAT_VERSION ||
           error_set(error,
                     "%s: has format version %" PRId64 ", and needs a newer release than this",
                     trainer->origin, version);
}

static bool check_crc(const char *path, int64_t saved, Error *error) {
    File file;
    uint32_t crc = 0;
    bool ok = file_open(&file, path, FILE_READ, error) && crc32_of_file(&crc, &file, error);
    file_close(&file);
    if (!ok || crc == saved) return ok;
    return error_set(error, "%s: is damaged: its CRC-32 is %" PRIu32 ", but was saved as %" PRId64,
                     path, crc, saved);
}

bool trainer_file_verify(Json *trainer, const char *folder, const char *name, Error *error) {
    char *path = path_join(folder, name);
    const Json *crcs = NULL;
    int64_t saved = 0;
    bool ok = json_load_in(trainer, folder, TRAINER_FILE, error) && check_version(trainer, error) &&
              json_get(&crcs, trainer, TRAINER_CRC_KEY, JSON_OBJECT, error) &&
              json_get_integer(&saved, crcs, name, 0, UINT32_MAX, error) &&
              check_crc(path, saved, error);
    free(path);
    if (!ok) json_free(trainer);
    return ok;
}
