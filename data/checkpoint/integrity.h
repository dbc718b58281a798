// The members of trainer.json that make a folder a checkpoint: the format's version, and a CRC-32
// of each file. That of trainer.json itself comes last, and covers the bytes before the last comma.
#pragma once

#include "core/io/json.h"
#include "data/checkpoint/run_files.h"

#define TRAINER_CRC_KEY "crc32"
enum { TRAINER_FORMAT_VERSION = 1 };

// These add members to the open object of checksums: one for each file now in the folder, and
// trainer.json's own.
bool integrity_write_crcs(JsonWriter *trainer, const char *folder, Error *error);
void integrity_write_own_crc(JsonWriter *trainer);

typedef enum { VERIFY_ALL, VERIFY_WEIGHTS } VerifiedFiles;

// Loads the folder's trainer.json, and checks files beside it against their CRC-32. A changed side
// file only gets a warning. After a failure there is nothing to free.
bool integrity_verify(Json *trainer, const char *folder, VerifiedFiles files, Error *error);

// The file through which the checked weights are opened: model.safetensors, or an index.
const char *integrity_weights_file(const Json *trainer);

// Whether a file is missing, or was read to its end and is not what was saved. A read that fails
// proves no damage, and neither does a newer format.
bool integrity_proves_damage(const char *folder);
