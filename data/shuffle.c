// A Feistel network permutes the numbers below a power of four, and applying it again until the
// result is in range permutes the numbers below any count (Black and Rogaway, "Ciphers with
// Arbitrary Finite Domains", 2002).
#include "data/shuffle.h"

#include "core/philox.h"

enum { FEISTEL_ROUNDS = 8 };

static uint32_t round_random(uint64_t seed, int64_t epoch, uint32_t round, uint64_t input) {
    RandomKey key = {
        .seed = seed, .purpose = RANDOM_SHUFFLE, .step = (uint32_t)epoch, .tensor = round};
    return random_bits(key, input).word[0];
}

int64_t shuffle_item(int64_t index, int64_t count, uint64_t seed, int64_t epoch) {
    int half_bits = 1;
    while ((int64_t)1 << 2 * half_bits < count) half_bits++;
    uint64_t half_mask = ((uint64_t)1 << half_bits) - 1;
    uint64_t value = (uint64_t)index;
    do {
        for (uint32_t round = 0; round < FEISTEL_ROUNDS; round++) {
            uint64_t low = value & half_mask;
            uint64_t high = (value >> half_bits) + round_random(seed, epoch, round, low);
            value = low << half_bits | (high & half_mask);
        }
    } while (value >= (uint64_t)count);
    return (int64_t)value;
}

uint32_t shuffle_extra(uint64_t seed, int64_t epoch) {
    return round_random(seed, epoch, FEISTEL_ROUNDS, 0);
}
