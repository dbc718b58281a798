// `train plan`: the memory of a run, from its real layout code, with nothing allocated.
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "cli/commands.h"
#include "cli/flags/flag_text.h"
#include "cli/flags/flags.h"
#include "cli/flags/resolve.h"
#include "cli/machine/fit.h"
#include "cli/run/run_open.h"
#include "cli/run/start.h"
#include "optim/presets.h"

// An estimate of the GPU memory that the driver and a CUDA context take.
#define CONTEXT_BYTES (512 * MIB)

// A preset with the largest batch that the budget allows.
typedef struct {
    const char *preset;
    int64_t batch; // 0 if not one row fits; the footprint is then that of one row
    Footprint footprint;
    char *command;
} Option;

typedef struct {
    const Settings *settings;
    Footprint footprint;
    int64_t reserve_bytes;
    Option options[PRESET_COUNT];
    int option_count;
} Plan;

static DeviceTraits planned_device(const Settings *settings) {
    Error no_gpu;
    bool is_gpu = settings->machine.device.automatic ? cuda_device_count(&no_gpu) > 0
                                                     : settings->machine.device.kind == DEVICE_CUDA;
    return is_gpu ? cuda_traits(settings->machine.matmul)
                  : device_traits(DEVICE_CPU, machine_threads(&settings->machine));
}

static void find_options(Plan *plan) {
    const Settings *settings = plan->settings;
    Budget budget = {plan->footprint.device, MODE_TRAIN, settings->budget - plan->reserve_bytes};
    for (int preset = 0; preset < PRESET_COUNT; preset++) {
        Settings other = settings_with_preset(settings, preset);
        Error illegal;
        if (!settings_check_optimizer(&other, &illegal)) continue;
        int64_t batch = fit_largest_batch(&other, budget, settings_most_rows(&other));
        other.batch = larger(batch, 1);
        other.origins[flag_of_field(&other, &other.batch) - flags] = ORIGIN_GIVEN;
        plan->options[plan->option_count++] =
            (Option){presets[preset].name, batch, engine_plan(&other, budget.mode, budget.device),
                     settings_command_line(&other)};
    }
}

// ---- For programs

static void write_totals(JsonWriter *writer, const Footprint *footprint) {
    json_write_integer(writer, "device_bytes", footprint_total(footprint, TIER_DEVICE));
    json_write_integer(writer, "host_bytes", footprint_total(footprint, TIER_HOST));
    json_write_integer(writer, "disk_bytes", footprint_total(footprint, TIER_DISK));
}

static void write_options(JsonWriter *writer, const Plan *plan) {
    json_write_integer(writer, "budget_bytes", plan->settings->budget);
    json_begin_array(writer, "fits");
    for (const Option *option = plan->options; option < plan->options + plan->option_count;
         option++) {
        if (option->batch == 0) continue;
        json_begin_object(writer, NULL);
        json_write_string(writer, "optimizer", option->preset);
        json_write_integer(writer, "batch", option->batch);
        write_totals(writer, &option->footprint);
        json_write_string(writer, "command", option->command);
        json_end_object(writer);
    }
    json_end_array(writer);
}

static void print_json(const Plan *plan) {
    const Footprint *footprint = &plan->footprint;
    JsonWriter writer = {0};
    json_begin_object(&writer, NULL);
    json_write_string(&writer, "device", footprint->device.kind == DEVICE_CUDA ? "cuda" : "cpu");
    json_write_integer(&writer, "parameters", footprint->parameters);
    write_totals(&writer, footprint);
    json_write_integer(&writer, "reserve_bytes", plan->reserve_bytes);
    json_write_integer(&writer, "ranks", plan->settings->optimizer.ranks);
    json_write_integer(&writer, "sent_bytes", footprint->sent_bytes);
    json_begin_object(&writer, "bytes");
    for (Use use = 0; use < USE_COUNT; use++)
        json_write_integer(&writer, use_names[use], footprint_of_use(footprint, use));
    json_end_object(&writer);
    if (plan->settings->budget) write_options(&writer, plan);
    json_end_object(&writer);
    fputs(writer.text, stdout);
    json_writer_free(&writer);
}

// ---- For people

static void print_sizes(const char *name, const int64_t bytes[TIER_COUNT]) {
    printf("%-14s", name);
    for (Tier tier = 0; tier < TIER_COUNT; tier++)
        printf(" %11s", bytes[tier] ? size_text(bytes[tier]).text : "-");
}

static void print_totals(const char *name, const Footprint *footprint) {
    int64_t totals[TIER_COUNT];
    for (Tier tier = 0; tier < TIER_COUNT; tier++) totals[tier] = footprint_total(footprint, tier);
    print_sizes(name, totals);
}

static void print_heading(const char *first, const char *last) {
    printf("\n%-14s %11s %11s %11s %s\n", first, "device", "host", "disk", last);
}

static void print_table(const Plan *plan) {
    const Settings *settings = plan->settings;
    const Footprint *footprint = &plan->footprint;
    bool is_gpu = footprint->device.kind == DEVICE_CUDA;
    printf("%" PRId64 " parameters, --optimizer %s, %" PRId64 " x %" PRId64
           " tokens a pass, on %s\n",
           footprint->parameters, presets[settings->preset].name, settings->batch,
           settings->seq_len, is_gpu ? "a GPU" : "the CPU");
    print_heading("", "  bytes a parameter");
    for (Use use = 0; use < USE_COUNT; use++) {
        print_sizes(use_names[use], footprint->bytes[use]);
        if (use < USE_ACTIVATIONS)
            printf(" %19.2f",
                   (double)footprint_of_use(footprint, use) / (double)footprint->parameters);
        printf("\n");
    }
    print_totals("total", footprint);
    printf("\n");
    if (is_gpu)
        printf("%-14s %11s\n", "driver reserve", size_text(plan->reserve_bytes).text);
    else
        printf("\nOn the CPU, device and host are both RAM: %s in all.\n",
               size_text(footprint_budgeted_bytes(footprint)).text);
    if (settings->optimizer.ranks > 1)
        printf("\nThis is one of %" PRId64
               " ranks. Each sends %s in a step, and receives as much.\n",
               settings->optimizer.ranks, size_text(footprint->sent_bytes).text);
}

static void print_options(const Plan *plan) {
    const Option *end = plan->options + plan->option_count;
    printf("\nThe largest batches within %s of %s:\n", size_text(plan->settings->budget).text,
           plan->reserve_bytes ? "GPU memory, the driver's reserve included" : "RAM");
    print_heading("preset", "  batch");
    int fitting = 0;
    for (const Option *option = plan->options; option < end; option++) {
        print_totals(option->preset, &option->footprint);
        if (option->batch > 0)
            printf(" %7" PRId64 "\n", option->batch);
        else
            printf("   too much, even for one row\n");
        fitting += option->batch > 0;
    }
    printf("\n%s",
           fitting ? "" : "Nothing fits. Try a shorter --seq-len, --freeze, or a smaller model.\n");
    for (const Option *option = plan->options; option < end; option++)
        if (option->batch > 0) printf("%s\n", option->command);
}

void command_plan(const Settings *given) {
    const Settings *settings = run_resolve(given);
    engine_check_saving(settings);
    DeviceTraits device = planned_device(settings);
    Plan plan = {.settings = settings,
                 .footprint = engine_plan(settings, MODE_TRAIN, device),
                 .reserve_bytes =
                     device.kind == DEVICE_CUDA ? CONTEXT_BYTES + fit_gpu_headroom(settings) : 0};
    if (settings->budget) find_options(&plan);
    if (settings->json) {
        print_json(&plan);
    } else {
        print_table(&plan);
        if (settings->budget) print_options(&plan);
    }
    for (int i = 0; i < plan.option_count; i++) free(plan.options[i].command);
    start_free_settings(settings);
}
