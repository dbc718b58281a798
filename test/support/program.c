#include "test/support/program.h"

#include "core/philox.h"

void program_write_text(const char *path, int64_t bytes, uint64_t seed) {
    static const char *const words[][6] = {
        {"The ", "A ", "Every ", "No ", "That ", "My "},
        {"old ", "quick ", "patient ", "green ", "", ""},
        {"miller ", "heron ", "engine ", "river ", "child ", "lantern "},
        {"follows ", "counts ", "forgets ", "carries ", "greets ", "mends "},
        {"the stones", "seven boats", "its shadow", "the morning", "a letter", "nothing"},
        {".\n", ".\n", " again.\n", " at dusk.\n", "?\n", ", and sleeps.\n"},
    };
    char *text = test_allocate(bytes + 32, 1);
    int64_t length = 0;
    for (int64_t i = 0; length < bytes; i++) {
        const char *word =
            words[i % LENGTH(words)][random_for_element((RandomKey){.seed = seed}, i) % 6];
        length += snprintf(text + length, 32, "%s", word);
    }
    test_write_file(path, text, bytes);
}

static const char *path_in(const char *folder, const char *name) {
    size_t bytes = strlen(folder) + strlen(name) + 2;
    char *path = test_allocate((int64_t)bytes, 1);
    snprintf(path, bytes, "%s/%s", folder, name);
    return path;
}

static Curve kept(Curve curve) {
    Curve copy = {test_allocate(curve.count, sizeof(CurvePoint)), curve.count};
    for (int64_t i = 0; i < curve.count; i++) copy.points[i] = curve.points[i];
    return copy;
}

RunCurves program_curves(const char *run) {
    RunCurves curves;
    Error error;
    CHECK_THAT(metrics_read(&curves, path_in(run, "metrics.jsonl"), &error), "%s", error.message);
    RunCurves copy = {run, kept(curves.training), kept(curves.validation), {0}};
    metrics_free_curves(&curves);
    return copy;
}

double program_json_number(const char *text, const char *parent, const char *key) {
    Json root;
    Error error;
    double number;
    CHECK_THAT(json_parse(&root, text, (int64_t)strlen(text), "the output", &error) &&
                   json_get_double(&number, parent ? json_find(&root, parent) : &root, key, &error),
               "%s", error.message);
    json_free(&root);
    return number;
}

static void check_same_curves(Curve curve, Curve other) {
    CHECK_EQUAL(other.count, curve.count);
    for (int64_t i = 0; i < curve.count; i++) {
        CHECK_EQUAL(other.points[i].step, curve.points[i].step);
        CHECK_NEAR(other.points[i].loss, curve.points[i].loss, 0);
    }
}

void program_check_same_runs(const char *run, const char *other_run) {
    RunCurves curves = program_curves(run);
    RunCurves other = program_curves(other_run);
    CHECK(curves.training.count > 0);
    check_same_curves(curves.training, other.training);
    check_same_curves(curves.validation, other.validation);
    const char *files[] = {"latest/model.safetensors", "latest/optimizer.safetensors"};
    for (int i = 0; i < LENGTH(files); i++)
        CHECK_THAT(test_files_equal(path_in(run, files[i]), path_in(other_run, files[i])),
                   "%s differs between %s and %s", files[i], run, other_run);
}
