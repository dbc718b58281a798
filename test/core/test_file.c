// The file system calls and the checksum.
#include <sys/stat.h>
#include <unistd.h>

#include "core/io/crc32.h"
#include "test/support/data_support.h"

QUICK_TEST(file_errors_name_the_path_and_the_cause) {
    Error error;
    File file;
    char *text = NULL;
    write_text("five", "12345");
    CHECK(mkfifo("pipe", 0600) == 0);
    CHECK_REFUSES(file_open(&file, "none", FILE_READ, &error), "none: cannot open it: No such");
    CHECK_REFUSES(file_open(&file, ".", FILE_READ, &error), "is a folder");
    CHECK_REFUSES(file_open(&file, "pipe", FILE_READ, &error), "pipe: is a pipe");
    CHECK_REFUSES(file_read_all(&text, NULL, "five", 4, &error), "5 bytes, above the limit of 4");
    CHECK_REFUSES(folder_create("five/below", &error), "five: is a file");
    CHECK_SUCCEEDS(file_open(&file, "five", FILE_READ, &error));
    char bytes[4];
    CHECK_REFUSES(file_read_at(bytes, &file, 2, 4, &error), "five: ends before byte 6");
    file_close(&file);
}

QUICK_TEST(file_replaces_appends_and_reads) {
    Error error;
    CHECK_SUCCEEDS(folder_create("a//b/", &error));
    write_text("a/b/f", "a longer text");
    CHECK_SUCCEEDS(file_replace("a/b/f", "new", 3, &error));
    File file;
    CHECK_SUCCEEDS(file_open(&file, "a/b/f", FILE_APPEND, &error));
    CHECK_SUCCEEDS(file_write(&file, "er", 2, &error));
    file_close(&file);
    char *text = NULL;
    CHECK_SUCCEEDS(file_read_all(&text, NULL, "a/b/f", 5, &error));
    CHECK(strcmp(text, "newer") == 0);
    CHECK(strcmp(names_in("a/b"), "f ") == 0);
    free(text);
}

QUICK_TEST(file_remove_does_not_follow_links) {
    Error error;
    CHECK_SUCCEEDS(folder_create("tree/inner", &error) && folder_create("precious", &error));
    write_text("precious/file", "x");
    write_text("tree/inner/.hidden", "x");
    CHECK(symlink("../precious", "tree/link") == 0);
    CHECK_SUCCEEDS(file_remove("tree", &error) && file_remove("tree", &error));
    CHECK(!file_exists("tree") && file_exists("precious/file"));
}

QUICK_TEST(disk_bytes_saturate) {
    CHECK_EQUAL(disk_bytes(3, 4096), 12288);
    CHECK_EQUAL(disk_bytes(UINT64_MAX / 4096, 4096), INT64_MAX);
    CHECK_EQUAL(disk_bytes(UINT64_C(1) << 52, 4096), INT64_MAX);
}

static uint32_t crc_bit_by_bit(const uint8_t *data, int64_t bytes) {
    uint32_t crc = ~0U;
    for (int64_t bit = 0; bit < 8 * bytes; bit++)
        crc = (crc >> 1) ^ ((crc ^ (data[bit / 8] >> bit % 8)) & 1U ? 0xEDB88320U : 0U);
    return ~crc;
}

QUICK_TEST(crc32_matches_its_definition) {
    CHECK_EQUAL(crc32_extend(0, "123456789", 9), 0xCBF43926U); // the standard check value
    enum { BYTES = 600001 };
    uint8_t *data = test_allocate(BYTES, 1);
    for (int i = 0; i < BYTES; i++) data[i] = (uint8_t)test_random();
    for (int cut = 0; cut <= 100; cut++)
        CHECK_EQUAL(crc32_extend(crc32_extend(0, data, cut), data + cut, 100 - cut),
                    crc_bit_by_bit(data, 100));
    Error error;
    File file;
    uint32_t crc = 0;
    test_write_file("data", data, BYTES);
    CHECK_SUCCEEDS(file_open(&file, "data", FILE_READ, &error) &&
                   crc32_of_file(&crc, &file, &error));
    CHECK_EQUAL(crc, crc_bit_by_bit(data, BYTES));
    file_close(&file);
}
