#include "cli/fit.h"

#include <inttypes.h>

#include "cli/engine.h"
#include "optim/presets.h"

static int64_t bytes_needed(const Settings *settings, Budget budget) {
    Footprint footprint = engine_plan(settings, budget.keep, budget.device);
    return footprint_scarce_bytes(&footprint);
}

int64_t fit_largest_batch(const Settings *settings, Budget budget, int64_t most) {
    Settings trial = *settings;
    int64_t fits = 0;
    int64_t too_many = most + 1;
    while (too_many - fits > 1) {
        trial.batch = (fits + too_many) / 2;
        if (bytes_needed(&trial, budget) <= budget.bytes)
            fits = trial.batch;
        else
            too_many = trial.batch;
    }
    return fits;
}

// The settings that keep the most of the batch. The presets that lose nothing come first in their
// table, and win a tie.
static Settings best_alternative(const Settings *settings, Budget budget) {
    Settings best = *settings;
    best.batch = fit_largest_batch(settings, budget, settings->batch);
    for (int preset = 0; budget.keep == KEEP_EVERYTHING && preset < PRESET_COUNT; preset++) {
        Settings other = settings_with_preset(settings, preset);
        Error illegal;
        if (!optimizer_check_settings(&other.optimizer, &illegal)) continue;
        other.batch = fit_largest_batch(&other, budget, settings->batch);
        if (other.batch > best.batch) best = other;
    }
    return best;
}

static void add_advice(Error *error, const Settings *settings, Budget budget) {
    Settings best = best_alternative(settings, budget);
    if (best.batch == 0) {
        error_set(error, "%s; not one row fits: lower --seq-len, or use --device cpu",
                  error->message);
        return;
    }
    error_set(error, "%s;", error->message);
    if (memcmp(&best.optimizer.variant, &settings->optimizer.variant, sizeof(Variant)) != 0)
        error_set(error, "%s --optimizer %s", error->message, presets[best.preset].name);
    if (best.batch != settings->batch)
        error_set(error, "%s --batch %" PRId64, error->message, best.batch);
    error_set(error, "%s would fit, in %s", error->message,
              size_text(bytes_needed(&best, budget)).text);
}

bool fit_check(const Settings *settings, Keep keep, const Machine *machine, Error *error) {
    DeviceTraits device = machine->device->traits;
    if (device.kind != DEVICE_CUDA) return true;
    Budget budget = {device, keep, cuda_free_bytes() + device.workspace_bytes}; // already taken
    Footprint footprint = engine_plan(settings, keep, device);
    if (footprint_scarce_bytes(&footprint) <= budget.bytes) return true;
    error_set(error, "out of device memory: %s has %s free, and this needs %s",
              machine->device->name, size_text(budget.bytes).text,
              footprint_summary(&footprint).text);
    add_advice(error, settings, budget);
    return false;
}
