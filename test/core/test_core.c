// The number formats, Philox, the arena and tensor sources.
#include "core/arena.h"
#include "core/source.h"
#include "core/team.h"
#include "test/reference/operations.h"
#include "test/support/device.h"

// A 16-bit pattern's value, from IEEE 754's definition.
static double decode(uint32_t half, Format format) {
    int fraction_bits = format == FORMAT_BF16 ? 7 : 10;
    int top_exponent = (1 << (15 - fraction_bits)) - 1;
    int exponent = (int)(half >> fraction_bits) & top_exponent;
    double fraction = ldexp(half & ((1U << fraction_bits) - 1), -fraction_bits);
    double sign = half & 0x8000U ? -1 : 1;
    if (exponent == top_exponent) return fraction == 0 ? sign * HUGE_VAL : (double)NAN;
    if (exponent == 0) return sign * ldexp(fraction, 1 - top_exponent / 2);
    return sign * ldexp(1 + fraction, exponent - top_exponent / 2);
}

// Equal, down to the sign of a zero; or both NaN.
static bool is_same(double found, double wanted) {
    return isnan(wanted) ? isnan(found) : found == wanted && !signbit(found) == !signbit(wanted);
}

QUICK_TEST(core_formats_widen_every_pattern) {
    for (Format format = FORMAT_BF16; format < FORMAT_COUNT; format++)
        for (uint32_t pattern = 0; pattern <= UINT16_MAX; pattern++) {
            uint16_t half = (uint16_t)pattern;
            double found = (double)array_load((Array){&half, format}, 0);
            CHECK_THAT(is_same(found, decode(half, format)), "%s %#x became %a",
                       format_name(format), pattern, found);
        }
}

static void check_narrowing(uint32_t bits) {
    float value = float_from_bits(bits);
    for (Format format = FORMAT_BF16; format < FORMAT_COUNT; format++) {
        uint16_t half;
        array_store((Array){&half, format}, 0, value);
        double found = (double)array_load((Array){&half, format}, 0);
        CHECK_THAT(is_same(found, reference_round((double)value, format)), "%a became %s %#x",
                   (double)value, format_name(format), half);
    }
}

// Every number of either format, and every tie between two, is a multiple of 2^12 as fp32 bits.
TEST(core_formats_round_at_every_edge) {
    for (uint32_t top = 0; top < 1U << 20; top++) {
        check_narrowing((top << 12) - 1);
        check_narrowing(top << 12);
        check_narrowing((top << 12) + 1);
    }
}

static void check_narrowing_from(const void *context, int64_t top) {
    (void)context;
    for (uint32_t low = 0; low < 1U << 16; low++) check_narrowing((uint32_t)top << 16 | low);
}

FULL_TEST(core_formats_round_every_float) {
    team_resize(team_available_cores());
    team_for(1 << 16, check_narrowing_from, NULL);
}

QUICK_TEST(core_stochastic_rounding_has_no_bias) {
    const float values[] = {1, 1.001F, -3.14159F, 0.99999994F, 1e-40F, -7e37F};
    for (int i = 0; i < LENGTH(values); i++) {
        double spacing = reference_spacing((double)values[i], FORMAT_BF16);
        double sum = 0;
        for (uint32_t carry = 0; carry <= UINT16_MAX; carry++) {
            double rounded = (double)bf16_to_float(bf16_round_with_carry(values[i], carry));
            CHECK(fabs(rounded - (double)values[i]) < spacing);
            sum += rounded;
        }
        CHECK_NEAR(sum / 65536, values[i], 0);
    }
    CHECK(bf16_to_float(bf16_round_with_carry(INFINITY, UINT16_MAX)) == INFINITY);
    CHECK(isnan(bf16_to_float(bf16_round_with_carry(float_from_bits(0x7fffffff), UINT16_MAX))));
    CHECK(isnan(bf16_to_float(bf16_round_with_carry(float_from_bits(0x7f800001), 0))));
}

// The known answers that Random123 publishes for philox4x32 with 10 rounds.
QUICK_TEST(core_philox_gives_the_known_answers) {
    static const struct {
        RandomBits counter;
        uint64_t key;
        RandomBits answer;
    } known[] = {
        {{{0, 0, 0, 0}}, 0, {{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}}},
        {{{UINT32_MAX, UINT32_MAX, UINT32_MAX, UINT32_MAX}},
         UINT64_MAX,
         {{0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd}}},
        {{{0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344}},
         0x299f31d0a4093822,
         {{0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}}},
    };
    for (int i = 0; i < LENGTH(known); i++)
        for (int w = 0; w < 4; w++)
            CHECK_EQUAL(philox(known[i].counter, known[i].key).word[w], known[i].answer.word[w]);

    static const uint32_t halves[] = {0xe8d5, 0x6627, 0xc58d, 0xe169,
                                      0xac4c, 0xbc57, 0xdbd8, 0x9b00};
    for (int element = 0; element < LENGTH(halves); element++)
        CHECK_EQUAL(random_for_element((RandomKey){0}, element), halves[element]);
}

// A change here would change every run's result.
QUICK_TEST(core_random_key_has_a_place_for_each_field) {
    RandomKey key = {.seed = 0x123456789,
                     .purpose = RANDOM_DROPOUT,
                     .step = 0xfedcba98,
                     .pass = 0xabcde,
                     .tensor = 0x876543};
    RandomBits wanted =
        philox((RandomBits){{0x11223344, 0xabcde987, 0x03876543, 0xfedcba98}}, 0x123456789);
    for (int w = 0; w < 4; w++)
        CHECK_EQUAL(random_bits(key, 0x98711223344).word[w], wanted.word[w]);
    CHECK_EQUAL(random_for_element(key, 0x98711223344 * 8 + 5), wanted.word[2] >> 16);
    CHECK(random_uniform(0) > 0 && random_uniform(UINT32_MAX) < 1);
}

typedef struct {
    char *weights, *nothing, *staging, *moments;
} Layout;

static Layout lay_out(Arena *arena) {
    Layout layout;
    layout.weights = arena_take_array(arena, SPACE_DEVICE, USE_WEIGHTS, FORMAT_BF16, 129).data;
    layout.nothing = arena_take(arena, SPACE_DEVICE, USE_MASTERS, 0);
    layout.staging = arena_take(arena, SPACE_PINNED, USE_STAGING, 1);
    layout.moments = arena_take(arena, SPACE_DEVICE, USE_MOMENTS, 256);
    return layout;
}

static void check_arena(const Backend *backend) {
    Arena arena = {0};
    Layout counted = lay_out(&arena);
    CHECK(!counted.weights && !counted.staging && !counted.moments);
    CHECK_EQUAL(arena.bytes[SPACE_DEVICE][USE_WEIGHTS], 512);
    CHECK_EQUAL(arena_used(&arena, SPACE_DEVICE), 768);
    CHECK_EQUAL(arena_used(&arena, SPACE_PINNED), 256);
    CHECK_EQUAL(arena_used(&arena, SPACE_HOST), 0);

    Error error;
    CHECK_THAT(arena_commit(&arena, backend, &error), "%s", error.message);
    Layout real = lay_out(&arena);
    CHECK(real.weights && real.staging && !real.nothing);
    CHECK_EQUAL((uintptr_t)real.weights % ARENA_ALIGNMENT, 0);
    CHECK_EQUAL(real.moments - real.weights, 512);
    CHECK_EQUAL(arena_used(&arena, SPACE_DEVICE), arena.capacity[SPACE_DEVICE]);
    arena_release(&arena);
    CHECK(!arena.base[SPACE_DEVICE] && !arena.base[SPACE_PINNED]);
}

QUICK_TEST(core_arena_counts_and_then_places) {
    device_for_each(check_arena);
}

static int64_t bytes_held;

static void *allocate_device_only(Space space, int64_t bytes) {
    if (space != SPACE_DEVICE) return NULL;
    bytes_held += bytes;
    return &bytes_held;
}

static void count_release(Space space, void *memory, int64_t bytes) {
    (void)space, (void)memory;
    bytes_held -= bytes;
}

QUICK_TEST(core_arena_that_does_not_fit_keeps_nothing) {
    Backend backend = {.name = "a toy", .allocate = allocate_device_only, .release = count_release};
    Arena arena = {0};
    arena_take(&arena, SPACE_DEVICE, USE_WEIGHTS, 5 * GIB);
    arena_take(&arena, SPACE_PINNED, USE_MOMENTS, 6 * GIB);
    Error error;
    CHECK(!arena_commit(&arena, &backend, &error));
    CHECK_CONTAINS(error.message, "6144.0 MiB of pinned host memory on a toy");
    CHECK_EQUAL(bytes_held, 0);
}

// Each holds 1, -2, 0.5, 3, 0 and then a value that is not finite.
static const float floats[] = {1, -2, 0.5F, 3, 0, INFINITY};
static const uint16_t bf16s[] = {0x3f80, 0xc000, 0x3f00, 0x4040, 0, 0x7fc0};
static const uint16_t fp16s[] = {0x3c00, 0xc000, 0x3800, 0x4200, 0, 0xfc00};

static bool read_example(void *out, const TensorSource *source, int tensor, int64_t offset,
                         int64_t bytes, Error *error) {
    const void *const arrays[] = {floats, bf16s, fp16s};
    if (offset + bytes > source_tensor_bytes(&source->tensors[tensor]))
        return error_set(error, "past the end");
    memcpy(out, (const char *)arrays[tensor] + offset, bytes);
    return true;
}

static const SourceTensor example_tensors[] = {{"single", ELEMENT_FP32, 2, 2, 3, ""},
                                               {"brain", ELEMENT_BF16, 2, 2, 3, ""},
                                               {"half", ELEMENT_FP16, 1, 1, 6, ""},
                                               {"codes", ELEMENT_BYTE, 2, 2, 3, "4bit"}};
static const TensorSource example = {"example.bin", example_tensors, 4, read_example, NULL};

QUICK_TEST(core_source_reads_each_format_as_floats) {
    for (int tensor = 0; tensor < 3; tensor++) {
        float found[6];
        Error error;
        CHECK(source_read_floats(found, &example, tensor, 1, 4, &error));
        for (int i = 0; i < 4; i++) CHECK_NEAR(found[i], floats[1 + i], 0);
        CHECK(!source_read_floats(found, &example, tensor, 2, 4, &error));
        CHECK_CONTAINS(error.message, "example.bin: element 5 of the tensor");
        CHECK_CONTAINS(error.message, example_tensors[tensor].name);
        CHECK(!source_read_floats(found, &example, tensor, 3, 4, &error));
        CHECK_CONTAINS(error.message, "past the end");
    }
}

static bool read_counting(void *out, const TensorSource *source, int tensor, int64_t offset,
                          int64_t bytes, Error *error) {
    (void)source, (void)tensor, (void)error;
    for (int64_t i = 0; i < bytes / 2; i++) ((uint16_t *)out)[i] = (uint16_t)(offset / 2 + i);
    return true;
}

QUICK_TEST(core_source_widens_a_long_piece_in_place) {
    TensorSource counting = example;
    counting.read = read_counting;
    float *found = test_allocate(0x7f81, sizeof(float));
    Error error;
    CHECK(source_read_floats(found, &counting, ELEMENT_BF16, 0, 0x7f80, &error));
    for (uint32_t i = 0; i < 0x7f80; i++) CHECK_EQUAL(float_to_bits(found[i]), i << 16);
    CHECK(!source_read_floats(found, &counting, ELEMENT_FP16, 0, 0x7f81, &error));
    CHECK_CONTAINS(error.message, "element 31744 of the tensor half is inf");
}

QUICK_TEST(core_source_finds_weights_or_says_why_not) {
    Error error;
    Tensor brain = {.name = "brain", .rank = 2, .rows = 2, .columns = 3};
    CHECK_EQUAL(source_find_weights(&example, &brain, &error), 1);
    SourceTensor like = source_tensor_like(&brain, ELEMENT_FP16);
    CHECK(strcmp(like.name, "brain") == 0 && like.rank == 2);
    CHECK_EQUAL(source_tensor_bytes(&like), 12);
    CHECK_EQUAL(source_tensor_bytes(&example_tensors[3]), 6);

    static const struct {
        Tensor wanted;
        const char *reason;
    } refusals[] = {
        {{.name = "bra", .rows = 2, .columns = 3}, "example.bin: the tensor bra is missing"},
        {{.name = "codes", .rows = 2, .columns = 3}, "codes holds bytes"},
        {{.name = "brain", .rows = 3, .columns = 2}, "is 2 x 3, but the model needs 3 x 2"},
    };
    for (int i = 0; i < LENGTH(refusals); i++) {
        CHECK_EQUAL(source_find_weights(&example, &refusals[i].wanted, &error), -1);
        CHECK_CONTAINS(error.message, refusals[i].reason);
    }
}
