// What must hold of every value, tried on seeded random ones: the laws of rounding for each codec,
// and that what is written to a file is what is read.
#include "core/io/json.h"
#include "data/checkpoint/safetensors.h"
#include "optim/4bit.h"
#include "optim/8bit.h"
#include "optim/bf16.h"
#include "optim/ratio.h"
#include "optim/split.h"
#include "test/support/data_support.h"

enum { DRAWS = 1 << 16 }; // of 16 random bits

// A level counts the codes from the one with the lowest value.
typedef struct {
    const char *name;
    int lowest, highest;
    float (*decode)(int level);
    int (*encode)(float value);
    int (*encode_stochastic)(float value, uint32_t random); // or NULL
    double slack;        // what the encoder's own fp32 arithmetic may add to an error
    bool sticks_at_zero; // what is nearest to zero is never rounded up, by design
    double bias;         // of stochastic rounding, as a share of a step
} Codec;

// Both 16-bit formats have a sign and a magnitude.
static uint16_t half_of(int level) {
    return (uint16_t)(level < 0 ? 0x8000 - level : level);
}

static int level_of(uint16_t half) {
    return half >= 0x8000 ? 0x8000 - half : half;
}

static float decode_bf16(int level) {
    return bf16_to_float(half_of(level));
}

static int encode_bf16(float value) {
    return level_of(bf16_from_float(value));
}

static int draw_bf16(float value, uint32_t random) {
    return level_of(bf16_round(value, true, random));
}

static float decode_fp16(int level) {
    return fp16_to_float(half_of(level));
}

static int encode_fp16(float value) {
    return level_of(fp16_from_float(value));
}

static float decode_8bit_m(int level) {
    return eight_bit_decode_m((uint8_t)level);
}

static int encode_8bit_m(float value) {
    return (int8_t)eight_bit_encode_m(value);
}

static int draw_8bit_m(float value, uint32_t random) {
    return (int8_t)eight_bit_encode_m_stochastic(value, rounding_threshold(random));
}

static float decode_8bit_v(int level) {
    return eight_bit_decode_v(level);
}

static int encode_8bit_v(float value) {
    return (int)eight_bit_encode_v(value);
}

static float decode_4bit_m(int level) {
    return four_bit_decode_m(level);
}

static int encode_4bit_m(float value) {
    return (int)four_bit_encode_m(value, 0.5F);
}

static int draw_4bit_m(float value, uint32_t random) {
    return (int)four_bit_encode_m(value, rounding_threshold(random));
}

static float decode_4bit_v(int level) {
    return four_bit_decode_v(level);
}

static int encode_4bit_v(float value) {
    return (int)four_bit_encode_v(value);
}

// The middle of the words whose upper half is `random`.
static uint32_t word_of(uint32_t random) {
    return random << 16 | 0x8000U;
}

static int encode_8bit_ratio(float value) {
    return (int8_t)ratio_encode_8bit(-2 * value, -2, 0);
}

static int draw_8bit_ratio(float value, uint32_t random) {
    return (int8_t)ratio_encode_8bit(-2 * value, -2, rounding_dither(word_of(random)));
}

static float decode_4bit_ratio(int level) {
    return ratio_decode_4bit(level);
}

static int encode_4bit_ratio(float value) {
    return (int)ratio_encode_4bit(-2 * value, -2, 0);
}

static int draw_4bit_ratio(float value, uint32_t random) {
    return (int)ratio_encode_4bit(-2 * value, -2, rounding_dither(word_of(random)));
}

static float decode_4bit_root(int level) {
    return four_bit_decode_root(level, four_bit_root_unit(1));
}

static int encode_4bit_root(float value) {
    return (int)four_bit_encode_root(value, four_bit_root_unit(1), 0);
}

static int draw_4bit_root(float value, uint32_t random) {
    return (int)four_bit_encode_root(value, four_bit_root_unit(1),
                                     rounding_dither(word_of(random)));
}

// The byte beside a weight of 1.5.
static float decode_split(int level) {
    return split_decode((StoredMaster){1.5F, (uint8_t)level});
}

static int encode_split(float value) {
    return (int8_t)split_encode(value, false, 0).residual;
}

static int draw_split(float value, uint32_t random) {
    return (int8_t)split_encode(value, true, word_of(random)).residual;
}

// The 8-bit first moment is rounded after companding, which moves a boundary from the middle of its
// step by up to 1 / 510 of the step. The widest step is 1 / 64.
static const Codec codecs[] = {
    {"bf16", -0x7f7f, 0x7f7f, decode_bf16, encode_bf16, draw_bf16, .slack = 0},
    {"fp16", -0x7bff, 0x7bff, decode_fp16, encode_fp16, NULL, .slack = 0},
    {"8-bit m", -127, 127, decode_8bit_m, encode_8bit_m, draw_8bit_m, 0x1p-6 / 510 + 0x1p-22,
     .sticks_at_zero = true},
    {"8-bit v", 0, 255, decode_8bit_v, encode_8bit_v, NULL, .slack = 0x1p-22},
    {"4-bit m", 0, 15, decode_4bit_m, encode_4bit_m, draw_4bit_m, 0x1p-22, .sticks_at_zero = true},
    {"4-bit v", 0, 15, decode_4bit_v, encode_4bit_v, NULL, .slack = 0},
    {"8-bit ratio", -127, 127, decode_8bit_m, encode_8bit_ratio, draw_8bit_ratio,
     0x1p-6 / 510 + 0x1p-22, .bias = 1 / 500.0},
    {"4-bit ratio", 0, 15, decode_4bit_ratio, encode_4bit_ratio, draw_4bit_ratio, .slack = 0x1p-22},
    {"4-bit root", 0, 15, decode_4bit_root, encode_4bit_root, draw_4bit_root, .slack = 0x1p-22},
    {"split", -127, 127, decode_split, encode_split, draw_split, 0x1p-22, .bias = 1 / 500.0},
};

// A level and the next, and a value from the one to the other.
typedef struct {
    int level;
    double low, high;
    float value;
} Step;

static Step random_step(const Codec *codec, int level) {
    Step step = {level, (double)codec->decode(level), (double)codec->decode(level + 1), 0};
    step.value = (float)(step.low + (step.high - step.low) * (double)test_random_between(0, 1));
    return step;
}

static int random_level(const Codec *codec) {
    return codec->lowest + (int)(test_random() % (uint32_t)(codec->highest - codec->lowest));
}

QUICK_TEST(properties_codes_ascend_and_encode_as_themselves) {
    for (const Codec *codec = codecs; codec < codecs + LENGTH(codecs); codec++) {
        test_note("%s", codec->name);
        for (int level = codec->lowest; level <= codec->highest; level++) {
            CHECK_EQUAL(codec->encode(codec->decode(level)), level);
            CHECK(level == codec->lowest || codec->decode(level - 1) < codec->decode(level));
        }
    }
}

TEST(properties_rounding_keeps_the_order_and_errs_by_half_a_step) {
    for (const Codec *codec = codecs; codec < codecs + LENGTH(codecs); codec++) {
        test_note("%s", codec->name);
        for (int i = 0; i < 200000; i++) {
            Step step = random_step(codec, random_level(codec));
            int level = codec->encode(step.value);
            CHECK(level == step.level || level == step.level + 1);
            CHECK_NEAR(codec->decode(level), step.value, (step.high - step.low) / 2 + codec->slack);
            float other = random_step(codec, step.level).value;
            CHECK(codec->encode(fminf(step.value, other)) <=
                  codec->encode(fmaxf(step.value, other)));
        }
    }
}

// The mean over every draw is the expectation itself, so no allowance is made for chance.
TEST(properties_stochastic_rounding_has_no_bias) {
    for (const Codec *codec = codecs; codec < codecs + LENGTH(codecs); codec++) {
        for (int i = 0; codec->encode_stochastic && i < 100; i++) {
            Step step = random_step(codec, random_level(codec));
            test_note("%s, %a", codec->name, (double)step.value);
            int ups = 0;
            for (uint32_t random = 0; random < DRAWS; random++) {
                int up = codec->encode_stochastic(step.value, random) - step.level;
                CHECK(up == 0 || up == 1);
                ups += up;
            }
            double width = step.high - step.low, mean = step.low + width * ups / DRAWS;
            double arithmetic = codec->decode == decode_bf16 ? 0 : width / DRAWS + 0x1p-22;
            if (codec->sticks_at_zero && codec->decode(codec->encode(step.value)) == 0)
                CHECK_NEAR(mean, 0, 0);
            else
                CHECK_NEAR(mean, step.value, arithmetic + codec->bias * width);
        }
    }
}

// Li, Chen and Zhu's signed dynamic-exponent map, and their linear map without zero.
QUICK_TEST(properties_4bit_books_are_the_papers) {
    const float book[] = {-0.8875F, -0.6625F, -0.4375F, -0.2125F, -0.0775F, -0.0325F, -0.0055F, 0,
                          0.0055F,  0.0325F,  0.0775F,  0.2125F,  0.4375F,  0.6625F,  0.8875F,  1};
    for (int code = 0; code < LENGTH(book); code++) {
        CHECK_NEAR(four_bit_decode_m(code), book[code], 0);
        CHECK_NEAR(four_bit_decode_v(code), (code + 1) / 16.0, 0);
    }
}

// Any bytes but NUL.
static void random_string(char *text, int capacity) {
    int length = (int)(test_random() % (uint32_t)capacity);
    for (int i = 0; i < length; i++) text[i] = (char)(1 + test_random() % 255);
    text[length] = '\0';
}

enum { MAX_NODES = 2000, MAX_ITEMS = 4, MAX_DEPTH = 5, STRING_BYTES = 12 };

// A tree is its nodes, each before its items.
typedef struct {
    JsonType type;
    int count;
    char key[STRING_BYTES], string[STRING_BYTES];
    int64_t integer;
} Node;

// Both return the node after the tree.
static Node *write_random_tree(Node *node, JsonWriter *writer, bool has_key, int depth) {
    *node = (Node){.type = (JsonType)(test_random() % (depth < MAX_DEPTH ? 6 : JSON_ARRAY))};
    node->integer = (int64_t)((uint64_t)test_random() << 32);
    node->integer |= test_random();
    random_string(node->key, STRING_BYTES);
    random_string(node->string, STRING_BYTES);
    const char *key = has_key ? node->key : NULL;
    Node *next = node + 1;
    if (node->type == JSON_NULL) json_write_null(writer, key);
    if (node->type == JSON_BOOL) json_write_bool(writer, key, node->integer < 0);
    if (node->type == JSON_NUMBER) json_write_integer(writer, key, node->integer);
    if (node->type == JSON_STRING) json_write_string(writer, key, node->string);
    if (node->type < JSON_ARRAY) return next;
    bool is_object = node->type == JSON_OBJECT;
    node->count = (int)(test_random() % (MAX_ITEMS + 1));
    (is_object ? json_begin_object : json_begin_array)(writer, key);
    for (int i = 0; i < node->count; i++)
        next = write_random_tree(next, writer, is_object, depth + 1);
    (is_object ? json_end_object : json_end_array)(writer);
    return next;
}

static const Node *check_tree(const Json *value, const Node *node) {
    Error error;
    int64_t integer = 0;
    CHECK_EQUAL(value->type, node->type);
    CHECK_EQUAL(value->count, node->count);
    if (node->type == JSON_BOOL) CHECK(json_is(value, node->integer < 0 ? "true" : "false"));
    if (node->type == JSON_STRING) CHECK(json_is(value, node->string));
    if (node->type == JSON_NUMBER) {
        CHECK_SUCCEEDS(json_get_integer(&integer, value, NULL, INT64_MIN, INT64_MAX, &error));
        CHECK_EQUAL(integer, node->integer);
    }
    const Node *next = node + 1;
    for (int i = 0; i < node->count; i++) {
        CHECK(node->type == JSON_ARRAY || json_has_key(&value->items[i], next->key));
        next = check_tree(&value->items[i], next);
    }
    return next;
}

QUICK_TEST(properties_json_round_trips_any_tree) {
    Node *nodes = test_allocate(MAX_NODES, sizeof *nodes);
    for (int i = 0; i < 3000; i++) {
        Error error;
        Json root;
        JsonWriter writer = {.indented = i % 2};
        const Node *end = write_random_tree(nodes, &writer, false, 0);
        test_note("%s", writer.text);
        CHECK_SUCCEEDS(json_parse(&root, writer.text, writer.bytes, "the tree", &error));
        CHECK(check_tree(&root, nodes) == end);
        json_free(&root);
        json_writer_free(&writer);
    }
}

static SourceTensor random_tensor(int number) {
    SourceTensor tensor = {.type = (ElementType)(test_random() % (ELEMENT_BYTE + 1))};
    tensor.rank = 1 + (int)(test_random() % 2);
    tensor.rows = tensor.rank == 1 ? 1 : test_random() % 9;
    tensor.columns = test_random() % 40;
    tensor.name[0] = (char)('A' + number); // no two alike
    random_string(tensor.name + 1, sizeof tensor.name - 1);
    random_string(tensor.encoding, sizeof tensor.encoding);
    return tensor;
}

QUICK_TEST(properties_safetensors_round_trips_any_tensors) {
    SourceTensor tensors[20];
    for (int salt = 0; salt < 2 * LENGTH(tensors); salt++) {
        int count = salt % LENGTH(tensors);
        for (int i = 0; i < count; i++) tensors[i] = random_tensor(i);
        Error error;
        uint32_t crc = 0;
        TensorSource read, written = patterned_source(tensors, count, &salt);
        CHECK_SUCCEEDS(safetensors_write(&crc, "f.safetensors", &written, &error));
        CHECK_SUCCEEDS(safetensors_open(&read, "f.safetensors", NULL, &error));
        check_sources_equal(&read, &written);
        safetensors_close(&read);
    }
}
