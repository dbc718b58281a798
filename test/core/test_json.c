// The JSON parser, its getters and the writer.
#include "core/io/json.h"
#include "test/support/data_support.h"

// From a copy with nothing after it, so that the sanitizers see any read past the end.
static bool parse_bytes(Json *root, const char *text, size_t bytes, Error *error) {
    char *copy = malloc(bytes + (bytes == 0));
    CHECK(copy);
    memcpy(copy, text, bytes);
    bool ok = json_parse(root, copy, (int64_t)bytes, "f.json", error);
    free(copy);
    return ok;
}

static bool parse(Json *root, const char *text, Error *error) {
    return parse_bytes(root, text, strlen(text), error);
}

static const char sample[] =
    "\xef\xbb\xbf{\"low\": -9223372036854775808, \"high\":18446744073709551615,\r\n"
    "\t\"text\": \"\\\"\\\\\\/\\b\\f\\n\\r\\t\\u00e9\\u20AC\\ud83d\\ude00\xc3\xa9\", \"x\": 1,"
    "\"x\": -2.5E+2, \"list\": [true, false, null, [], {}], \"nul\": \"a\\u0000b\", \"big\": "
    "1e999}";

QUICK_TEST(json_parses_every_kind_of_value) {
    Error error;
    Json root;
    int64_t low = 0;
    uint64_t high = 0;
    double x = 0;
    bool truth = false;
    const char *text = NULL;
    const Json *list = NULL;
    CHECK_SUCCEEDS(parse(&root, sample, &error));
    CHECK_SUCCEEDS(json_get_integer(&low, &root, "low", INT64_MIN, 0, &error));
    CHECK_SUCCEEDS(json_get_unsigned(&high, &root, "high", &error));
    CHECK_SUCCEEDS(json_get_double(&x, &root, "x", &error));
    CHECK(low == INT64_MIN && high == UINT64_MAX && x == -250);
    CHECK_SUCCEEDS(json_get_string(&text, &root, "text", &error));
    CHECK(strcmp(text, "\"\\/\b\f\n\r\t\xc3\xa9\xe2\x82\xac\xf0\x9f\x98\x80\xc3\xa9") == 0);
    CHECK_SUCCEEDS(json_get(&list, &root, "list", JSON_ARRAY, &error));
    CHECK(json_get_bool(&truth, &list->items[0], NULL, &error) && truth);
    CHECK(json_get_bool(&truth, &list->items[1], NULL, &error) && !truth);
    CHECK(list->count == 5 && list->items[2].type == JSON_NULL);

    CHECK_REFUSES(json_get_bool(&truth, &root, "gone", &error), "f.json: \"gone\" is missing");
    CHECK_REFUSES(json_get_string(&text, &root, "x", &error), "\"x\" is -2.5E+2, but must be a st");
    CHECK_REFUSES(json_get_integer(&low, &root, "x", -999, 9, &error), "whole number from -999 to");
    CHECK_REFUSES(json_get_integer(&low, &root, "high", 0, INT64_MAX, &error), "\"high\" is 1844");
    CHECK_REFUSES(json_get_unsigned(&high, &root, "low", &error), "\"low\" is -92");
    CHECK_REFUSES(json_get_double(&x, &root, "big", &error), "range of a double");
    CHECK_REFUSES(json_get_string(&text, &root, "nul", &error), "\\u0000");
    json_free(&root);
}

QUICK_TEST(json_refuses_what_is_not_json) {
    static const char *const cases[][2] = {
        {"", "line 1, column 1: expected a value, but the text ends"},
        {"{\n \"\xc3\xa9\": x}", "f.json: bad JSON at line 2, column 7"},
        {"[1,]", "expected a value, but found ']'"},
        {"{\"a\":1,}", "a key in double quotes"},
        {"{\"a\" 1}", "expected ':'"},
        {"[1 2]", "expected ',' or ']'"},
        {"01", "expected nothing more"},
        {"1.", "a digit"},
        {"-", "a digit"},
        {"1e+-2", "a digit"},
        {"NaN", "a value"},
        {"-Infinity", "a digit"},
        {"\"a\nb\"", "the byte 0x0a"},
        {"\"\\x\"", "an escape"},
        {"\"\\u12g4\"", "hexadecimal"},
        {"\"\\ud800\"", "surrogate"},
        {"\"\\ud800\\u0041\"", "surrogate"},
        {"\"\\udc00\"", "surrogate"},
        {"\"\xc0\x80\"", "UTF-8"},
        {"\"\xed\xa0\x80\"", "UTF-8"},
        {"\"\xf4\x90\x80\x80\"", "UTF-8"},
        {"\"\xe2\x82\"", "UTF-8"},
    };
    Error error;
    Json root;
    for (int i = 0; i < LENGTH(cases); i++)
        CHECK_REFUSES(parse(&root, cases[i][0], &error), cases[i][1]);
    for (size_t bytes = 0; bytes < strlen(sample); bytes++)
        CHECK_REFUSES(parse_bytes(&root, sample, bytes, &error), "bad JSON");
}

QUICK_TEST(json_limits_its_depth) {
    Error error;
    Json root;
    char text[2 * JSON_MAX_DEPTH + 2];
    memset(text, '[', JSON_MAX_DEPTH + 1);
    memset(text + JSON_MAX_DEPTH + 1, ']', JSON_MAX_DEPTH + 1);
    CHECK_REFUSES(parse_bytes(&root, text, sizeof text, &error), "limit of 64");
    CHECK_SUCCEEDS(parse_bytes(&root, text + 1, sizeof text - 2, &error));
    json_free(&root);
}

static void write_example(JsonWriter *writer) {
    json_begin_object(writer, NULL);
    json_write_float(writer, "lr", 1e-5F);
    json_begin_array(writer, "a\"");
    json_write_double(writer, NULL, 0.1 + 0.2);
    json_write_float(writer, NULL, NAN);
    json_write_string(writer, NULL, "\n\x01\xff\xc3\xa9");
    json_end_array(writer);
    json_begin_object(writer, "none");
    json_end_object(writer);
    json_write_unsigned(writer, "seed", UINT64_MAX);
    json_end_object(writer);
}

QUICK_TEST(json_writes_compact_and_indented_text) {
    JsonWriter writer = {0};
    write_example(&writer);
    const char *memory = writer.text;
    json_writer_clear(&writer);
    write_example(&writer);
    CHECK(writer.text == memory);
    CHECK(strcmp(writer.text,
                 "{\"lr\":1e-05,\"a\\\"\":[0.30000000000000004,null,\"\\n\\u0001\\udcff"
                 "\xc3\xa9\"],\"none\":{},\"seed\":18446744073709551615}\n") == 0);
    json_writer_clear(&writer);
    writer.indented = true;
    write_example(&writer);
    CHECK_CONTAINS(writer.text, "{\n  \"lr\": 1e-05,\n  \"a\\\"\": [\n    0.3");
    CHECK_CONTAINS(writer.text, "\"\n  ],\n  \"none\": {},\n  \"seed\": 18446744073709551615\n}\n");
    json_writer_free(&writer);
}

QUICK_TEST(json_round_trips_any_path_and_any_number) {
    enum { COUNT = 50000, PATH_BYTES = 8 };
    char(*paths)[PATH_BYTES] = test_allocate(COUNT, PATH_BYTES);
    double *numbers = test_allocate(COUNT, sizeof(double));
    JsonWriter writer = {0};
    json_begin_object(&writer, NULL);
    for (int i = 0; i < COUNT; i++) {
        for (int j = 0; j < PATH_BYTES - 1; j++) paths[i][j] = (char)test_random();
        float single = float_from_bits(test_random() & 0xfeffffffU); // never infinite
        numbers[i] = i % 2 ? (double)single : (double)single / 3;
        if (i % 2)
            json_write_float(&writer, paths[i], single);
        else
            json_write_double(&writer, paths[i], numbers[i]);
    }
    json_end_object(&writer);
    Error error;
    Json root;
    CHECK_SUCCEEDS(json_save_and_free(&writer, "f.json", &error));
    CHECK_SUCCEEDS(json_load(&root, "f.json", &error));
    CHECK_EQUAL(root.count, COUNT);
    for (int i = 0; i < COUNT; i++) {
        double number = 0;
        CHECK(strcmp(root.items[i].key, paths[i]) == 0);
        CHECK_SUCCEEDS(json_get_double(&number, &root.items[i], NULL, &error));
        CHECK((i % 2 ? (double)(float)number : number) == numbers[i]);
    }
    json_free(&root);
}
