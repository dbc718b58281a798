// `train plot`: the loss curves of finished or running runs.
#include <stdlib.h>
#include <string.h>

#include "cli/commands.h"
#include "cli/plot/plot.h"
#include "core/list.h"
#include "data/checkpoint/run_files.h"

typedef struct {
    RunCurves *items; // each owns its name
    int count;
} RunList;

static void add_metrics(RunList *runs, const char *path, const char *name) {
    runs->items = list_grow(runs->items, runs->count, sizeof *runs->items);
    RunCurves *run = &runs->items[runs->count++];
    Error error;
    if (!metrics_read(run, path, &error)) fail("%s", error.message);
    if (run->training.count == 0 && run->validation.count == 0) {
        // A run that has just begun has none yet.
        if (!strstr(path, ".jsonl"))
            fail("%s holds no losses; name a run's folder or its metrics.jsonl", path);
        warning("%s holds no losses to draw", path);
    }
    int length = (int)strlen(name);
    while (length > 1 && name[length - 1] == '/') length--;
    run->name = heap_format("%.*s", length, name);
}

// Returns whether the folder holds a run.
static bool add_run(RunList *runs, const char *folder, const char *name) {
    char *path = path_join(folder, METRICS_FILE);
    bool is_run = file_exists(path);
    if (is_run) add_metrics(runs, path, name);
    free(path);
    return is_run;
}

// The runs of a comparison, or of any other folder of runs.
static void add_runs_inside(RunList *runs, const char *parent, bool name_parent) {
    Listing listing;
    Error error;
    if (!folder_list(&listing, parent, &error)) fail("%s", error.message);
    int count_before = runs->count;
    for (int64_t i = 0; i < listing.count; i++) {
        char *folder = path_join(parent, listing.names[i]);
        add_run(runs, folder, name_parent ? folder : listing.names[i]);
        free(folder);
    }
    listing_free(&listing);
    if (runs->count == count_before)
        fail("%s holds no run: there is no metrics.jsonl in it or in its folders", parent);
}

void command_plot(const Settings *settings) {
    const char *out = settings->out;
    if (!out) fail_usage("plot needs --out FILE.svg or --out FILE.png");
    const char *extension = strrchr(out, '.');
    if (!extension || (strcasecmp(extension, ".svg") != 0 && strcasecmp(extension, ".png") != 0))
        fail_usage("--out is '%s', but a plot's name must end in .svg or .png", out);

    RunList runs = {0};
    for (int i = 0; i < settings->operands.count; i++) {
        const char *path = settings->operands.items[i];
        if (!file_exists(path))
            fail("there is no run at %s. Name a run's folder, a comparison's, or a metrics.jsonl",
                 path);
        if (!file_is_folder(path))
            add_metrics(&runs, path, path);
        else if (!add_run(&runs, path, path))
            add_runs_inside(&runs, path, settings->operands.count > 1);
    }

    Error error;
    if (!plot_write_losses(out, runs.items, runs.count, &error)) fail("%s", error.message);
    notice("wrote %s", out);
    for (int i = 0; i < runs.count; i++) {
        metrics_free_curves(&runs.items[i]);
        free((char *)runs.items[i].name);
    }
    free(runs.items);
}
