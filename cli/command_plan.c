// `train plan`: the memory of a run, from its real layout code, with nothing allocated.
#include <stdlib.h>

#include "cli/commands.h"
#include "cli/flags/flag_text.h"
#include "cli/flags/flags.h"
#include "cli/flags/label.h"
#include "cli/flags/resolve.h"
#include "cli/machine/choice.h"
#include "cli/machine/engine.h"
#include "cli/machine/fit.h"
#include "cli/machine/plan_print.h"
#include "cli/machine/remedy.h"
#include "cli/run/run_open.h"
#include "cli/run/start.h"
#include "optim/presets.h"

static bool is_auto(const Plan *plan) {
    return plan->asked->preset == PRESET_AUTO;
}

static DeviceTraits planned_device(const Settings *settings) {
    Error no_gpu;
    bool is_gpu = settings->machine.device.automatic ? cuda_device_count(&no_gpu) > 0
                                                     : settings->machine.device.kind == DEVICE_CUDA;
    return is_gpu ? cuda_traits(machine_cuda_matmul(&settings->machine))
                  : device_traits(DEVICE_CPU, machine_threads(&settings->machine));
}

// A budget may be that of another machine. Without one, auto must look at the GPU that is here.
static Room planned_room(const Settings *settings, DeviceTraits device) {
    MemoryLimits limits = room_host_limits();
    Error no_gpu;
    if (device.kind == DEVICE_CPU || settings->budget)
        return room_without_swap(room_of_budgets(settings, device, &limits));
    if (cuda_device_count(&no_gpu) == 0)
        fail_usage("there is no GPU to measure, as %s; give the card's memory with --budget",
                   no_gpu.message);
    Machine machine = machine_open(&settings->machine);
    Room room = fit_room_for_auto(settings, &machine);
    machine_close(&machine);
    return room;
}

// 0 if not even one row fits.
static int64_t largest_batch(Settings trial, const Room *room) {
    int64_t fits = 0, too_many = settings_most_rows(&trial) + 1;
    while (too_many - fits > 1) {
        trial.batch = (fits + too_many) / 2;
        if (room_holds(&(Footprint){0}, room, &trial, &(Error){0}))
            fits = trial.batch;
        else
            too_many = trial.batch;
    }
    return fits;
}

// This list holds the plan alone against --budget.
static void find_options(Plan *plan) {
    const Settings *settings = plan->settings;
    Limit none = {.bytes = NO_LIMIT};
    Room room = {.device = plan->footprint.device,
                 .mode = MODE_TRAIN,
                 .card = {.bytes = settings->budget - plan->reserve_bytes},
                 .host = {none, none, none}};
    for (int preset = 0; preset < PRESET_COUNT; preset++) {
        Settings other = settings_with_preset(settings, preset);
        Error illegal;
        if (!settings_check_optimizer(&other, &illegal)) continue;
        int64_t batch = largest_batch(other, &room);
        other.batch = larger(batch, 1);
        other.origins[flag_of_field(&other, &other.batch) - flags] = ORIGIN_GIVEN;
        plan->options[plan->option_count++] =
            (PlanOption){presets[preset].name, batch, engine_plan(&other, room.mode, room.device),
                         settings_label(&other), settings_command_line(&other)};
    }
}

// Clipping needs the whole gradient before any update.
static void find_unclipped(Plan *plan) {
    Settings other = *plan->settings;
    bool streams = other.optimizer.weights != TIER_DEVICE;
    other.optimizer.rule.clip = 0;
    other.optimizer.release_grads |= !streams;
    if (plan->settings->optimizer.rule.clip == 0 ||
        !settings_check_optimizer(&other, &(Error){0}) ||
        !(streams || optimizer_updates_early(&other.optimizer)))
        return;
    plan->unclipped = engine_plan(&other, MODE_TRAIN, plan->footprint.device);
    if (footprint_of_use(&plan->unclipped, USE_GRADIENTS) <
        footprint_of_use(&plan->footprint, USE_GRADIENTS))
        plan->unclipped_flags = streams ? "--clip 0" : "--clip 0 --release-grads";
}

static void explain_shortage(Plan *plan, const Room *room) {
    Footprint footprint;
    if (room_holds(&footprint, room, plan->asked, &plan->shortage))
        room_holds_files(&footprint, room, plan->asked, &plan->shortage);
    else if (!plan->has_choice)
        remedy_add(&plan->shortage, plan->asked, room);
}

static void search(Plan *plan, Settings *chosen, DeviceTraits *device) {
    Room room = planned_room(plan->asked, *device);
    *device = room.device;
    plan->has_searched = true;
    if (!is_auto(plan)) {
        plan->has_choice = search_settings(&plan->choice, plan->asked, &room);
        explain_shortage(plan, &room);
        return;
    }
    plan->choice = fit_choose(plan->asked, &room);
    plan->has_choice = true;
    char *flags_text;
    *chosen = choice_as_flags(&flags_text, &plan->choice.settings, plan->asked);
    free(flags_text);
}

void command_plan(const Settings *given) {
    const Settings *asked = run_resolve(given);
    Settings settings = *asked;
    Plan plan = {.settings = &settings, .asked = asked};
    DeviceTraits device = planned_device(asked);
    if (is_auto(&plan) || asked->budget || asked->host_budget) search(&plan, &settings, &device);
    engine_check_saving(&settings);
    plan.footprint = engine_plan(&settings, MODE_TRAIN, device);
    plan.reserve_bytes = device.kind == DEVICE_CUDA ? room_gpu_reserve(&settings) : 0;
    find_unclipped(&plan);
    if (settings.budget && !is_auto(&plan)) find_options(&plan);
    (settings.json ? plan_print_json : plan_print_text)(&plan);
    for (int i = 0; i < plan.option_count; i++) {
        free(plan.options[i].label);
        free(plan.options[i].command);
    }
    start_free_settings(asked);
}
