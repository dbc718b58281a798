// What the encodings are for, on worked blocks and over many steps. test_adamw_ratio.c has the
// ratios and the root.
#include "optim/4bit.h"
#include "optim/8bit.h"
#include "optim/split.h"
#include "test/reference/adamw.h"
#include "test/support/adamw_devices.h"

static float first_scale(const AdamWRig *rig, StateArray array) {
    return *(const float *)rig->state[array];
}

// ---- Worked blocks ----

static void check_worked_block(const Backend *backend) {
    AdamWRig rig =
        adamw_rig_without_memory(trial_of(1, 7, MASTER_FP32, ENCODING_4BIT, ENCODING_4BIT_BLOCK));
    adamw_rig_set_gradient(&rig, (float[]){-2, 2, 1, -0.5F, 0.1F, -0.01F, 0.004F}, 7);
    adamw_rig_run(&rig, backend, 1);
    // m / 2 = -1, 1, .5, -.25, .05, -.005, .002 takes the codes 0, 15, 12, 3, 9, 6, 7.
    CHECK(first_scale(&rig, STATE_M_SCALE) == 2);
    CHECK(memcmp(rig.state[STATE_M], (uint8_t[]){0xf0, 0x3c, 0x69, 0x07}, 4) == 0);
    // 16 v / 4 = 16, 16, 4, 1 and less takes the codes 15, 15, 3, 0, 0, 0, 0.
    CHECK(first_scale(&rig, STATE_V_SCALE) == 4);
    CHECK(memcmp(rig.state[STATE_V], (uint8_t[]){0xff, 0x03, 0x00, 0x00}, 4) == 0);

    // The first of the two largest gives the scale its sign, and is exact.
    rig.trial.rounding = ROUNDING_STOCHASTIC;
    adamw_rig_run(&rig, backend, 1);
    CHECK(first_scale(&rig, STATE_M_SCALE) == -2);
    CHECK_EQUAL(*(uint8_t *)rig.state[STATE_M], 0x0f);
    adamw_rig_free(&rig);
}

QUICK_TEST(adamw_4bit_worked_block) {
    adamw_for_each_device(check_worked_block);
}

static void check_worked_matrix(const Backend *backend) {
    AdamWRig rig =
        adamw_rig_without_memory(trial_of(2, 3, MASTER_FP32, ENCODING_NONE, ENCODING_4BIT));
    adamw_rig_set_gradient(&rig, (float[]){8, 2, 1, 3, -4, 0.5F}, 6);
    adamw_rig_run(&rig, backend, 1);
    // v = 64  4  1      scales = 64 16 1     16 v / scale = 16  4 16
    //      9 16  .25             16 16 1                     9 16  4
    CHECK(rig.row[0] == 64 && rig.row[1] == 16);
    CHECK(rig.column[0] == 64 && rig.column[1] == 16 && rig.column[2] == 1);
    CHECK(memcmp(rig.state[STATE_V], (uint8_t[]){0x3f, 0x8f, 0x3f}, 3) == 0);
    adamw_rig_free(&rig);
}

QUICK_TEST(adamw_4bit_worked_matrix) {
    adamw_for_each_device(check_worked_matrix);
}

QUICK_TEST(adamw_4bit_ties_go_to_the_lower_code) {
    float half = 0.0055F / 2;
    CHECK_EQUAL(four_bit_encode_m(half, 0.5F), 7);
    CHECK_EQUAL(four_bit_encode_m(nextafterf(half, 1), 0.5F), 8);
    CHECK_EQUAL(four_bit_encode_m(-half, 0.5F), 6);
    CHECK_EQUAL(four_bit_encode_m(nextafterf(-half, 1), 0.5F), 7);
    for (int code = 0; code < 15; code++) {
        float middle = ((float)code + 1.5F) / 16;
        CHECK_EQUAL(four_bit_encode_v(middle), code);
        CHECK_EQUAL(four_bit_encode_v(nextafterf(middle, 1)), code + 1);
    }
}

static void check_fast_encoders(float fraction, float threshold) {
    test_note("the fraction %a with the threshold %a", (double)fraction, (double)threshold);
    CHECK_EQUAL(four_bit_encode_m_fast(fraction, threshold),
                four_bit_encode_m(fraction, threshold));
    CHECK_EQUAL(eight_bit_encode_m_fast(fraction), eight_bit_encode_m(fraction));
}

static void check_fast_encoders_around(float edge, float threshold) {
    for (int sign = -1; sign <= 1; sign += 2) {
        check_fast_encoders((float)sign * nextafterf(edge, 0), threshold);
        check_fast_encoders((float)sign * edge, threshold);
        check_fast_encoders((float)sign * nextafterf(edge, 1), threshold);
    }
}

QUICK_TEST(adamw_fast_codes_equal_the_plain_ones) {
    for (uint32_t code = 0; code < 16; code++)
        CHECK_EQUAL(float_to_bits(four_bit_decode_m_fast(code)),
                    float_to_bits(four_bit_decode_m(code)));
    for (uint32_t code = 0; code < 256; code++)
        CHECK_EQUAL(float_to_bits(eight_bit_decode_m_fast(code)),
                    float_to_bits(eight_bit_decode_m(code)));
    for (int trial = 0; trial < 2000; trial++) {
        float threshold = trial < 200 ? 0.5F : rounding_threshold(test_random() & 0xffffU);
        check_fast_encoders_around(four_bit_boundary(trial % FOUR_BIT_LEVELS, threshold),
                                   threshold);
        check_fast_encoders_around(eight_bit_expand((float)(trial % 127) + 0.5F), threshold);
        check_fast_encoders_around(test_random_between(0, 1), threshold);
    }
    check_fast_encoders_around(0, 0.5F);
    check_fast_encoders_around(1, 0.5F);
}

// Each byte holds a fraction on a boundary, and one just above it. The last two give the scale.
static void check_boundaries(const Backend *backend) {
    float fractions[32] = {[30] = 1, [31] = 1};
    for (int code = 0; code < 15; code++) {
        fractions[2 * code] = four_bit_halfway_m(code);
        fractions[2 * code + 1] = nextafterf(fractions[2 * code], 1);
        CHECK_EQUAL(four_bit_encode_m(fractions[2 * code], 0.5F), code);
        CHECK_EQUAL(four_bit_encode_m(fractions[2 * code + 1], 0.5F), code + 1);
    }
    AdamWRig rig =
        adamw_rig_without_memory(trial_of(1, 32, MASTER_FP32, ENCODING_4BIT, ENCODING_FP32));
    adamw_rig_set_gradient(&rig, fractions, LENGTH(fractions));
    adamw_rig_run(&rig, backend, 1);
    for (int code = 0; code < 15; code++)
        CHECK_EQUAL(((const uint8_t *)rig.state[STATE_M])[code], code | (code + 1) << 4);
    adamw_rig_free(&rig);
}

QUICK_TEST(adamw_4bit_codes_change_at_the_same_boundaries_everywhere) {
    adamw_for_each_device(check_boundaries);
}

// Half an ulp is 2^-8 at 1 and 2^-7 at 3. Zero has that of the smallest normal number, 2^-134.
QUICK_TEST(adamw_split_worked_weights) {
    static const struct {
        float x, w;
        int c;
    } cases[] = {{1 + 0x1p-10F, 1, 32},  {1 + 0x1p-8F, 1, 127}, {1 - 0x1p-10F, 1, -32},
                 {-3 + 0x1p-9F, -3, 32}, {0x1p-136F, 0, 32},    {0x1p100F, 0x1p100F, 0}};
    for (int i = 0; i < LENGTH(cases); i++) {
        StoredMaster stored = split_encode(cases[i].x, false, 0);
        CHECK(stored.value == cases[i].w);
        CHECK_EQUAL((int8_t)stored.residual, cases[i].c);
    }
}

// ---- Stochastic rounding ----

static void check_carries(const AdamWRig *rig, StateArray array, RandomPurpose purpose,
                          float value) {
    RandomKey key = {RIG_SEED, purpose, .step = 6, .tensor = RIG_TENSOR};
    for (int64_t i = 0; i < rig->count; i++)
        CHECK_EQUAL(((const uint16_t *)rig->state[array])[i],
                    (float_to_bits(value) + random_for_element(key, i)) >> 16);
}

static void check_random_bits(const Backend *backend) {
    Trial trial = trial_of(1, 700, MASTER_BF16, ENCODING_BF16, ENCODING_BF16);
    trial.recipe.amsgrad = true;
    AdamWRig rig = adamw_rig_without_memory(trial);
    rig.updates = 6;
    float g = 1 + 0x3p-10F; // its square is exact
    adamw_rig_set_gradient(&rig, &g, 1);
    adamw_rig_step(&rig, backend, 256);
    check_carries(&rig, STATE_MASTER, RANDOM_ROUND_MASTER, -1e-3F * g / g);
    check_carries(&rig, STATE_M, RANDOM_ROUND_M, g);
    check_carries(&rig, STATE_V, RANDOM_ROUND_V, g * g);
    check_carries(&rig, STATE_VMAX, RANDOM_ROUND_VMAX, g * g);
    adamw_rig_free(&rig);
}

QUICK_TEST(adamw_rounds_with_each_elements_own_random_bits) {
    adamw_for_each_device(check_random_bits);
}

static void check_unbiased_codes(const Backend *backend) {
    enum { DRAWS = 4096 };
    static const float values[] = {1, 0.95F, 0.3F, -0.5F, -0.04F, 0.01F, -0.0045F, 0.0015F};
    for (Encoding m = ENCODING_8BIT; m <= ENCODING_4BIT; m++) {
        Trial trial = trial_of(DRAWS, LENGTH(values), MASTER_FP32, m, ENCODING_FP32);
        trial.rounding = ROUNDING_STOCHASTIC;
        AdamWRig rig = adamw_rig_without_memory(trial);
        adamw_rig_set_gradient(&rig, values, LENGTH(values));
        adamw_rig_run(&rig, backend, 1);
        for (int column = 0; column < LENGTH(values); column++) {
            double sum = 0, squares = 0, wanted = (double)values[column];
            for (int row = 0; row < DRAWS; row++) {
                double found = reference_first_moment(&rig, row * LENGTH(values) + column);
                sum += found;
                squares += (found - wanted) * (found - wanted);
            }
            if (column == LENGTH(values) - 1)
                CHECK(sum == 0); // nearer to zero than to either book's smallest code
            else
                CHECK_NEAR(sum / DRAWS, wanted, 4 * sqrt(squares) / DRAWS); // standard errors
        }
        adamw_rig_free(&rig);
    }
}

TEST(adamw_stochastic_codes_are_unbiased) {
    adamw_for_each_device(check_unbiased_codes);
}

// ---- Many steps ----

static double mean_weight(const AdamWRig *rig, int64_t first, int64_t stride) {
    double sum = 0;
    for (int64_t i = first; i < rig->count; i += stride) sum += reference_weight(rig, i);
    return sum * (double)stride / (double)rig->count;
}

// How far weights of 1 move in 200 steps of 1e-4, each a fortieth of bf16's step below 1.
static double creep(const Backend *backend, Master master, Rounding rounding) {
    Trial trial = trial_of(1, 2048, master, ENCODING_FP32, ENCODING_FP32);
    trial.lr = 1e-4;
    trial.rounding = rounding;
    AdamWRig rig = adamw_rig_create(trial);
    for (int64_t i = 0; i < rig.count; i++) array_store(adamw_rig_master(&rig), i, 1);
    adamw_rig_set_gradient(&rig, (float[]){1}, 1);
    adamw_rig_run(&rig, backend, 200);
    double moved = 1 - mean_weight(&rig, 0, 1);
    adamw_rig_free(&rig);
    return moved;
}

static void check_small_updates(const Backend *backend) {
    CHECK_NEAR(creep(backend, MASTER_FP32, ROUNDING_AUTO), 0.02, 1e-5);
    CHECK_NEAR(creep(backend, MASTER_KAHAN, ROUNDING_AUTO), 0.02, 1e-5);
    CHECK_NEAR(creep(backend, MASTER_SPLIT, ROUNDING_AUTO), 0.02, 1e-5);
    CHECK_NEAR(creep(backend, MASTER_BF16, ROUNDING_AUTO), 0.02, 8e-4); // four standard errors
    CHECK(creep(backend, MASTER_BF16, ROUNDING_NEAREST) == 0);
}

TEST(adamw_small_updates_add_up_under_every_master) {
    adamw_for_each_device(check_small_updates);
}

// Each update of 1e-6 is a thirtieth of the byte's unit. The tolerance is a tenth of their sum.
static void check_tiny_updates(const Backend *backend) {
    for (int stochastic = 0; stochastic < 2; stochastic++) {
        Trial trial = trial_of(1, 2048, MASTER_SPLIT, ENCODING_FP32, ENCODING_FP32);
        trial.lr = 1e-6;
        trial.rounding = stochastic ? ROUNDING_AUTO : ROUNDING_NEAREST;
        AdamWRig rig = adamw_rig_create(trial);
        for (int64_t i = 0; i < rig.count; i++) array_store(adamw_rig_master(&rig), i, 1);
        adamw_rig_set_gradient(&rig, (float[]){1}, 1);
        adamw_rig_run(&rig, backend, 200);
        CHECK_NEAR(1 - mean_weight(&rig, 0, 1), stochastic ? 2e-4 : 0, stochastic ? 2e-5 : 0);
        adamw_rig_free(&rig);
    }
}

TEST(adamw_split_keeps_updates_below_its_unit_unless_rounded_to_nearest) {
    adamw_for_each_device(check_tiny_updates);
}

// Every byte beside every mantissa, under the draws that push it furthest.
QUICK_TEST(adamw_split_weight_at_rest_stays) {
    static const uint32_t draws[] = {0x7fffffffU, 0x80000000U};
    for (uint16_t bits = 0x3f80; bits < 0x4000; bits++)
        for (int c = -126; c <= 126; c++)
            for (int i = 0; i < LENGTH(draws); i++) {
                if (bits == 0x3f80 && c < -63) continue; // nearer to the finer steps below 1
                float x = split_decode((StoredMaster){bf16_to_float(bits), (uint8_t)c});
                CHECK(split_decode(split_encode(x, true, draws[i])) == x);
            }
}

// How far the odd columns move. Their gradient is `first` for one step and `later` from then on,
// while that of the even columns stays `beside`.
static double travel(const Backend *backend, Encoding m, Rounding rounding, float beside,
                     float first, float later) {
    Trial trial = trial_of(8, 128, MASTER_FP32, m, ENCODING_FP32);
    trial.rounding = rounding;
    AdamWRig rig = adamw_rig_create(trial);
    adamw_rig_set_gradient(&rig, (float[]){beside, first}, 2);
    adamw_rig_run(&rig, backend, 1);
    adamw_rig_set_gradient(&rig, (float[]){beside, later}, 2);
    adamw_rig_run(&rig, backend, 199);
    double moved = fabs(mean_weight(&rig, 1, 2));
    adamw_rig_free(&rig);
    return moved;
}

static void check_missing_minus_one(const Backend *backend) {
    CHECK_NEAR(travel(backend, ENCODING_4BIT, ROUNDING_AUTO, 1, 1, 1), 0.200, 5e-4);
    CHECK_NEAR(travel(backend, ENCODING_4BIT, ROUNDING_AUTO, -1, -1, -1), 0.104, 5e-4);
    CHECK_NEAR(travel(backend, ENCODING_4BIT, ROUNDING_STOCHASTIC, -1, -1, -1), 0.200, 5e-4);
}

TEST(adamw_4bit_slows_negative_gradients_unless_stochastic) {
    adamw_for_each_device(check_missing_minus_one);
}

static void check_stuck_code(const Backend *backend) {
    double exact = travel(backend, ENCODING_FP32, ROUNDING_AUTO, 1, 1, 0);
    CHECK(travel(backend, ENCODING_4BIT, ROUNDING_AUTO, 1, 1, 0) > 10 * exact);
    CHECK_NEAR(travel(backend, ENCODING_4BIT, ROUNDING_STOCHASTIC, 1, 1, 0), exact, exact / 4);
}

TEST(adamw_4bit_drifts_after_a_gradient_stops_unless_stochastic) {
    adamw_for_each_device(check_stuck_code);
}

static void check_quiet_columns(const Backend *backend) {
    static const float levels[] = {1e-3F, 1e-5F};
    for (int i = 0; i < LENGTH(levels); i++) {
        float quiet = levels[i];
        double exact = travel(backend, ENCODING_FP32, ROUNDING_AUTO, 1, quiet, quiet);
        CHECK(travel(backend, ENCODING_4BIT, ROUNDING_AUTO, 1, quiet, quiet) < exact);
        CHECK(travel(backend, ENCODING_4BIT, ROUNDING_STOCHASTIC, 1, quiet, quiet) < exact);
    }
}

TEST(adamw_4bit_keeps_quiet_columns_quiet) {
    adamw_for_each_device(check_quiet_columns);
}
