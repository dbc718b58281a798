// `train info`: what this build and this machine have.
#include <stdio.h>

#include "cli/commands.h"
#include "data/json.h"
#include "optim/presets.h"

// The optional parts of a build.
static const struct {
    const char *name;
    bool is_built_in;
} parts[] = {{"cuda", false}, {"images", false}, {"mpi", false}};

static void print_json(void) {
    JsonWriter writer = {0};
    json_begin_object(&writer, NULL);
    json_write_string(&writer, "version", PROGRAM_VERSION);
    json_begin_array(&writer, "isa");
    for (Isa isa = 0; isa < ISA_COUNT; isa++)
        if (cpu_has_isa(isa)) json_write_string(&writer, NULL, isa_names[isa]);
    json_end_array(&writer);
    json_write_integer(&writer, "threads", cpu_available_threads());
    for (int i = 0; i < LENGTH(parts); i++)
        json_write_bool(&writer, parts[i].name, parts[i].is_built_in);
    json_begin_array(&writer, "optimizers");
    for (int i = 0; i < PRESET_COUNT; i++) json_write_string(&writer, NULL, presets[i].name);
    json_end_array(&writer);
    json_end_object(&writer);
    fputs(writer.text, stdout);
    json_writer_free(&writer);
}

static void print_table(void) {
    printf("%-11s %s\n%-11s", "version", PROGRAM_VERSION, "isa");
    for (Isa isa = 0; isa < ISA_COUNT; isa++)
        if (cpu_has_isa(isa)) printf(" %s", isa_names[isa]);
    printf("\n%-11s %d\n", "threads", cpu_available_threads());
    for (int i = 0; i < LENGTH(parts); i++)
        printf("%-11s %s\n", parts[i].name, parts[i].is_built_in ? "built in" : "not built in");
    printf("%-11s", "optimizers");
    for (int i = 0; i < PRESET_COUNT; i++) printf(" %s", presets[i].name);
    printf("\n");
}

void command_info(const Settings *settings) {
    if (settings->json)
        print_json();
    else
        print_table();
}
