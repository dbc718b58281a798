// Safetensors files, against bytes written by hand.
#include "core/io/crc32.h"
#include "data/checkpoint/safetensors.h"
#include "test/support/data_support.h"

QUICK_TEST(safetensors_writes_the_documented_bytes) {
    const SourceTensor tensors[] = {{"w.m", ELEMENT_BYTE, 1, 1, 3, "4bit"}};
    int salt = 0;
    TensorSource source = patterned_source(tensors, 1, &salt);
    Error error;
    uint32_t crc = 0;
    CHECK_SUCCEEDS(safetensors_write(&crc, "found", &source, &error));
    write_safetensors_by_hand(
        "wanted",
        "{\"__metadata__\":{\"format\":\"pt\",\"w.m\":\"4bit\"},\"w.m\":{\"dtype\""
        ":\"U8\",\"shape\":[3],\"data_offsets\":[0,3]}}     ",
        3);
    CHECK(test_files_equal("found", "wanted"));
    int64_t bytes = 0;
    const char *contents = test_read_file(&bytes, "wanted");
    CHECK_EQUAL(crc, crc32_extend(0, contents, bytes));
    CHECK_EQUAL((bytes - 3) % 8, 0);
}

QUICK_TEST(safetensors_round_trips_every_type) {
    const SourceTensor tensors[] = {
        {"codes", ELEMENT_BYTE, 1, 1, 7, "4bit"},
        {"several buffers", ELEMENT_FP32, 2, 701, 803, ""},
        {"empty", ELEMENT_FP32, 1, 1, 0, ""},
        {"one row", ELEMENT_BF16, 2, 1, 5, "bf16"},
        {"vector", ELEMENT_FP16, 1, 1, 5, ""},
    };
    int salt = 1;
    TensorSource source = patterned_source(tensors, LENGTH(tensors), &salt);
    TensorSource file;
    Error error;
    uint32_t crc = 0;
    CHECK_SUCCEEDS(safetensors_write(&crc, "f", &source, &error));
    CHECK_SUCCEEDS(safetensors_open(&file, "f", NULL, &error));
    check_sources_equal(&file, &source);
    uint8_t piece[4];
    CHECK_SUCCEEDS(file.read(piece, &file, 0, 5, 2, &error));
    CHECK(piece[0] == 6 && piece[1] == 7);
    CHECK_REFUSES(file.read(piece, &file, 0, 5, 3, &error), "the tensor codes has no 3 bytes");
    safetensors_close(&file);
}

#define ENTRY(name, dtype, shape, offsets)                                                         \
    "\"" name "\":{\"dtype\":\"" dtype "\",\"shape\":[" shape "],\"data_offsets\":[" offsets "]}"
#define TEN "0123456789"

QUICK_TEST(safetensors_refuses_bad_headers) {
    static const char *const cases[][2] = {
        {"{", "bad JSON"},
        {"[]", "an object of tensors"},
        {"{\"a\":1}", "\"a\" is 1, but must be an object"},
        {"{" ENTRY("a", "I64", "1", "0,8") "}",
         "\"I64\", but must be F32, BF16, F16 or U8, in the"},
        {"{" ENTRY("a", "F32", "3", "0,8") "}", "needs 12 bytes, but the data has 8"},
        {"{" ENTRY("a", "F32", "3", "0,12") "}", "is cut short"},
        {"{" ENTRY("a", "F32", "1", "0,4") "}", "is too long"},
        {"{" ENTRY("a", "F32", "1", "4,8") "}", "starts at byte 4"},
        {"{" ENTRY("a", "F32", "2", "8,0") "}", "from 8 to"},
        {"{" ENTRY("a", "F32", "2", "0") "}", "two numbers"},
        {"{" ENTRY("a", "F32", "-1,-2", "0,8") "}", "is -1"},
        {"{" ENTRY("a", "F32", "4294967296,4294967296", "0,0") "}", "from 0 to 65536"},
        {"{" ENTRY("a", "F32", "1,1,2", "0,8") "}", "the rank is 3"},
        {"{" ENTRY(TEN TEN TEN TEN TEN TEN TEN TEN TEN TEN, "F32", "2", "0,8") "}", "limit of 95"},
        {"{" ENTRY("a", "F32", "2", "0,8") "," ENTRY("b", "F32", "1", "4,8") "}", "b starts at"},
        {"{" ENTRY("a", "F32", "1", "0,4") "," ENTRY("a", "F32", "1", "4,8") "}", "occurs twice"},
    };
    Error error;
    TensorSource file;
    for (int i = 0; i < LENGTH(cases); i++) {
        write_safetensors_by_hand("bad.safetensors", cases[i][0], 8);
        CHECK_REFUSES(safetensors_open(&file, "bad.safetensors", NULL, &error), cases[i][1]);
        CHECK_CONTAINS(error.message, "bad.safetensors: ");
    }
    write_text("page", "<!DOCTYPE html>\n");
    CHECK_REFUSES(safetensors_open(&file, "page", NULL, &error), "no safetensors file");
    write_text("short", "abc");
    CHECK_REFUSES(safetensors_open(&file, "short", NULL, &error), "cut short");
}

TEST(safetensors_knows_what_it_could_not_open_again) {
    enum { COUNT = SAFETENSORS_MAX_TENSORS };
    Error error;
    SourceTensor *list = test_allocate(COUNT + 1, sizeof *list);
    for (int i = 0; i <= COUNT; i++) {
        list[i] = (SourceTensor){.type = ELEMENT_FP32, .rank = 2, .rows = 1, .columns = 1};
        snprintf(list[i].name, sizeof list[i].name, "%095d", i);
    }
    TensorSource source = {.origin = "the list", .tensors = list, .count = COUNT};
    CHECK_SUCCEEDS(safetensors_check_writable(&source, &error));
    source.count++;
    CHECK_REFUSES(safetensors_check_writable(&source, &error), "65537 tensors");
    source.count--;
    for (int i = 0; i < COUNT; i++) snprintf(list[i].encoding, sizeof list[i].encoding, "4bit");
    CHECK_REFUSES(safetensors_check_writable(&source, &error), "needs a header of");
    CHECK_REFUSES(safetensors_write(&(uint32_t){0}, "f", &source, &error), "needs a header of");
    for (int i = 0; i < COUNT; i++) list[i].columns = SAFETENSORS_MAX_ELEMENTS;
    CHECK_REFUSES(safetensors_check_writable(&source, &error), "2^63 bytes");
    source.count = 2;
    CHECK_SUCCEEDS(safetensors_check_writable(&source, &error));
    list[1].rows = 2;
    CHECK_REFUSES(safetensors_check_writable(&source, &error), "2^48 elements");
    list[1] = list[0];
    CHECK_REFUSES(safetensors_check_writable(&source, &error), "occurs twice");
    snprintf(list[1].name, sizeof list[1].name, "__metadata__");
    CHECK_REFUSES(safetensors_check_writable(&source, &error), "named __metadata__");
}
