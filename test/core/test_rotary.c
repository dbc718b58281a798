// The rotary frequencies, against `inv_freq` of LlamaRotaryEmbedding in transformers 5.17.
#include "core/rotary.h"
#include "test/support/test.h"

// transformers computes in fp32, and its values are written here to seven digits.
static void check_frequency(RotaryFrequencies rotary, int pair, int head_size, double wanted) {
    test_note("pair %d of a head of %d", pair, head_size);
    CHECK_NEAR(rotary_frequency(rotary, pair, head_size), wanted, 1e-6 * wanted);
}

QUICK_TEST(rotary_frequencies_unscaled) {
    RotaryFrequencies smollm2 = {.theta = 1e5};
    check_frequency(smollm2, 0, 64, 1);
    check_frequency(smollm2, 1, 64, 0.6978306);
    check_frequency(smollm2, 31, 64, 1.433013e-05);
    RotaryFrequencies qwen3 = {.theta = 1e6};
    check_frequency(qwen3, 17, 128, 0.02548297);
    check_frequency(qwen3, 63, 128, 1.240938e-06);
}

QUICK_TEST(rotary_frequencies_linear) {
    RotaryFrequencies rotary = {.theta = 1e4, .scaling = ROTARY_LINEAR, .factor = 4};
    check_frequency(rotary, 0, 80, 0.25);
    check_frequency(rotary, 17, 80, 0.004988155);
    check_frequency(rotary, 39, 80, 3.147313e-05);
}

// Llama 3.2 1B keeps its pairs up to 14, blends 15 to 17, and slows the rest down 32 times.
QUICK_TEST(rotary_frequencies_llama3) {
    RotaryFrequencies rotary = {.theta = 5e5,
                                .scaling = ROTARY_LLAMA3,
                                .factor = 32,
                                .few_turns = 1,
                                .many_turns = 4,
                                .original_context = 8192};
    check_frequency(rotary, 0, 64, 1);
    check_frequency(rotary, 14, 64, 0.003211446);
    check_frequency(rotary, 15, 64, 0.001290548);
    check_frequency(rotary, 16, 64, 0.0004295567);
    check_frequency(rotary, 17, 64, 9.708286e-05);
    check_frequency(rotary, 18, 64, 1.946164e-05);
    check_frequency(rotary, 31, 64, 9.418306e-08);
}
