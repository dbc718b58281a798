// The members of trainer.json that make a folder a checkpoint: the format's version, and a CRC-32
// of each safetensors file.
#pragma once

#include "data/json.h"

#define TRAINER_FILE "trainer.json"
#define TRAINER_VERSION_KEY "format_version"
#define TRAINER_CRC_KEY "crc32"
enum { TRAINER_FORMAT_VERSION = 1 };

// Loads the folder's trainer.json, and checks the file `name` beside it against its CRC-32. After a
// failure there is nothing to free.
bool trainer_file_verify(Json *trainer, const char *folder, const char *name, Error *error);
