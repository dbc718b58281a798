#include "data/chat/record_files.h"

#include <string.h>
#include <strings.h>

#include "data/text_reader.h"

// Without white space, and with double quotes for Python's single ones. It is empty on an error.
static void read_start(char *start, int64_t room, const char *path) {
    TextReader reader;
    Error ignored;
    int64_t kept = 0;
    bool ok = text_reader_open(&reader, path, false, &ignored) &&
              text_reader_next_piece(&reader, &ignored);
    for (int64_t at = 0; ok && at < reader.piece.bytes && kept < room - 1; at++) {
        char byte = reader.piece.start[at];
        if (byte == '\'') byte = '"';
        if (!strchr(" \t\n", byte)) start[kept++] = byte;
    }
    start[kept] = '\0';
    text_reader_close(&reader);
}

// The first of each pair must hold a string, since a data set's description has the same keys.
bool record_file_spells_chats(const char *path) {
    static const char *const pairs[][2] = {{"\"role\":\"", "\"content\":"},
                                           {"\"from\":\"", "\"value\":"},
                                           {"\"prompt\":\"", "\"completion\":"},
                                           {"\"instruction\":\"", "\"output\":"},
                                           {"\"instruction\":\"", "\"response\":"}};
    char start[16 * KIB];
    read_start(start, sizeof start, path);
    for (int i = 0; i < LENGTH(pairs); i++)
        if (strstr(start, pairs[i][0]) && strstr(start, pairs[i][1])) return true;
    return false;
}

bool record_file_is_paperwork(const char *path) {
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    return strncasecmp(name, "README", 6) == 0 || strncasecmp(name, "LICEN", 5) == 0;
}

void record_census_add(RecordCensus *census, CensusKind kind, const char *path, int64_t bytes) {
    if (kind == CENSUS_OTHERS && record_file_is_paperwork(path)) return;
    census->count[kind]++;
    census->bytes[kind] += bytes;
}

bool record_census_favours_chats(const RecordCensus *census) {
    enum { DWARFED = 10 };
    const int64_t *count = census->count, *bytes = census->bytes;
    if (count[CENSUS_OTHERS] == 0) return count[CENSUS_CHATS] + count[CENSUS_MALFORMED_CHATS] > 0;
    return bytes[CENSUS_CHATS] > bytes[CENSUS_OTHERS] ||
           (count[CENSUS_CHATS] >= count[CENSUS_OTHERS] &&
            bytes[CENSUS_CHATS] > bytes[CENSUS_OTHERS] / DWARFED);
}
