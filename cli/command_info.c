// `train info`: what this build and this machine have.
#include <stdio.h>

#include "cli/commands.h"
#include "cli/machine/machine.h"
#include "core/io/json.h"
#include "data/hub/http.h"
#include "data/image/image.h"
#include "data/tokenizer/nfc.h"
#include "data/tokenizer/pattern.h"
#include "optim/presets.h"

// An optional part of the build.
typedef struct {
    const char *name;
    bool is_built_in;
} OptionalPart;

enum { PART_COUNT = 6 };

static void print_json(const OptionalPart *parts, int gpus) {
    JsonWriter writer = {0};
    json_begin_object(&writer, NULL);
    json_write_string(&writer, "version", PROGRAM_VERSION);
    json_begin_array(&writer, "isa");
    for (Isa isa = 0; isa < ISA_COUNT; isa++)
        if (cpu_has_isa(isa)) json_write_string(&writer, NULL, isa_names[isa]);
    json_end_array(&writer);
    json_write_bool(&writer, "bf16_products", cpu_has_bf16_products(cpu_best_isa()));
    json_write_integer(&writer, "threads", machine_default_threads());
    json_write_integer(&writer, "gpus", gpus);
    for (int i = 0; i < PART_COUNT; i++)
        json_write_bool(&writer, parts[i].name, parts[i].is_built_in);
    json_begin_array(&writer, "optimizers");
    for (int i = 0; i < PRESET_COUNT; i++) json_write_string(&writer, NULL, presets[i].name);
    json_end_array(&writer);
    json_end_object(&writer);
    fputs(writer.text, stdout);
    json_writer_free(&writer);
}

static void print_table(const OptionalPart *parts, int gpus, const char *why_no_gpu) {
    printf("%-11s %s\n%-11s", "version", PROGRAM_VERSION, "isa");
    for (Isa isa = 0; isa < ISA_COUNT; isa++)
        if (cpu_has_isa(isa)) printf(" %s", isa_names[isa]);
    printf("\n%-11s %d\n", "threads", machine_default_threads());
    printf("%-11s %d%s%s\n", "gpus", gpus, gpus ? "" : ": ", gpus ? "" : why_no_gpu);
    for (int i = 0; i < PART_COUNT; i++)
        printf("%-11s %s\n", parts[i].name, parts[i].is_built_in ? "built in" : "not built in");
    printf("%-11s %s products\n", "bf16",
           cpu_has_bf16_products(cpu_best_isa()) ? "native" : "emulated");
    printf("%-11s", "optimizers");
    for (int i = 0; i < PRESET_COUNT; i++) printf(" %s", presets[i].name);
    printf("\n");
}

void command_info(const Settings *settings) {
    OptionalPart parts[PART_COUNT] = {
        {"cuda", cuda_is_built_in()},    {"images", image_is_built_in()},
        {"mpi", ranks_are_built_in()},   {"pcre2", pattern_is_built_in()},
        {"utf8proc", nfc_is_built_in()}, {"libcurl", http_is_built_in()}};
    Error why_no_gpu;
    int gpus = cuda_device_count(&why_no_gpu);
    if (settings->json)
        print_json(parts, gpus);
    else
        print_table(parts, gpus, why_no_gpu.message);
}
