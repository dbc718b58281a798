// Weights in several files, and the checkpoints that hold them.
#include "core/io/file.h"
#include "data/checkpoint/checkpoint.h"
#include "data/checkpoint/weight_files.h"
#include "model/gpt2.h"
#include "test/support/data_support.h"

#define PART(number) "model-0000" #number "-of-00003.safetensors"
#define PARTS PART(1) " " PART(2) " " PART(3) " " MODEL_INDEX_FILE " "

// 6,144 bytes, then 96 + 24, then 24.
static const SourceTensor tensors[] = {{"wte.weight", ELEMENT_FP32, 2, 256, 6, ""},
                                       {"wpe.weight", ELEMENT_BF16, 2, 8, 6, ""},
                                       {"ln_f.weight", ELEMENT_FP32, 1, 1, 6, ""},
                                       {"ln_f.bias", ELEMENT_FP32, 1, 1, 6, ""}};
enum { TOTAL_BYTES = 6288, SMALL_FILE_BYTES = 120 };

static void write_files(const char *folder, int64_t file_bytes, const char *wanted) {
    Error error;
    TensorSource weights = patterned_source(tensors, LENGTH(tensors), &(int){1});
    CHECK_SUCCEEDS(folder_create(folder, &error));
    CHECK_SUCCEEDS(weight_files_write(NULL, folder, &weights, file_bytes, &error));
    CHECK_THAT(strcmp(names_in(folder), wanted) == 0, "%s holds %s", folder, names_in(folder));
}

QUICK_TEST(weight_files_split_only_above_the_size) {
    write_files("one", TOTAL_BYTES, MODEL_WEIGHTS_FILE " ");
    write_files(
        "two", TOTAL_BYTES - 1,
        "model-00001-of-00002.safetensors model-00002-of-00002.safetensors " MODEL_INDEX_FILE " ");
    write_files("three", SMALL_FILE_BYTES, PARTS);
    CHECK_CONTAINS(test_shell("tr -d ' \\n' < three/" MODEL_INDEX_FILE).out,
                   "{\"metadata\":{\"total_parameters\":1596,\"total_size\":6288},\"weight_map\":{"
                   "\"wte.weight\":\"model-00001-of-00003.safetensors\","
                   "\"wpe.weight\":\"model-00002-of-00003.safetensors\","
                   "\"ln_f.weight\":\"model-00002-of-00003.safetensors\","
                   "\"ln_f.bias\":\"model-00003-of-00003.safetensors\"}}");
}

QUICK_TEST(weight_files_are_never_more_than_can_be_opened) {
    Error error;
    SourceTensor *many = test_allocate(MODEL_MAX_FILES + 1, sizeof *many);
    for (int i = 0; i <= MODEL_MAX_FILES; i++) many[i] = tensors[2];
    TensorSource weights = patterned_source(many, MODEL_MAX_FILES + 1, &(int){1});
    CHECK_REFUSES(weight_files_write(NULL, ".", &weights, 1, &error), "need 513 files");
}

// The step tells the contents of one save from another's.
static void save(int step, int64_t keep) {
    Error error;
    TensorSource weights = patterned_source(tensors, LENGTH(tensors), &step);
    CheckpointContents contents = {.step = step,
                                   .shape = {1, 2, 6, 8, 256, .family = &gpt2_family},
                                   .weights = &weights,
                                   .optimizer = &weights,
                                   .file_bytes = SMALL_FILE_BYTES};
    CHECK_SUCCEEDS(checkpoint_save(&(StepFolders){.run = "run", .keep = keep}, &contents, &error));
}

static void check_opens(const char *path, int step) {
    Error error;
    ModelFolder model;
    TensorSource wanted = patterned_source(tensors, LENGTH(tensors), &step);
    CHECK_SUCCEEDS(model_folder_open(&model, path, &error));
    check_sources_equal(&model.weights, &wanted);
    model_folder_close(&model);
}

static void check_resumes(const char *run, int step) {
    Error error;
    Checkpoint checkpoint;
    TensorSource wanted = patterned_source(tensors, LENGTH(tensors), &step);
    CHECK_SUCCEEDS(checkpoint_open_newest(&checkpoint, run, &error));
    check_sources_equal(&checkpoint.model.weights, &wanted);
    checkpoint_close(&checkpoint);
}

QUICK_TEST(weight_files_make_a_checkpoint_like_any_other) {
    Error error;
    for (int step = 1; step <= 3; step++) save(step, 2);
    CHECK(strcmp(names_in("run"), "latest step-000002 step-000003 ") == 0);
    CHECK(strcmp(names_in("run/latest"),
                 "config.json " PARTS "optimizer.safetensors trainer.json ") == 0);
    check_resumes("run", 3);
    check_opens("run", 3);
    check_opens("run/step-000002/" PART(2), 2);
    CHECK_SUCCEEDS(checkpoint_copy(&(StepFolders){.run = "copy"}, 2, "run/step-000002", &error));
    check_resumes("copy", 2);

    write_text("run/latest/" MODEL_WEIGHTS_FILE, "a stray file, which has no checksum");
    check_resumes("run", 3);
    check_opens("run/latest", 3);
}

QUICK_TEST(weight_files_each_have_a_checksum) {
    static const char *const names[] = {PART(1), PART(2), PART(3), MODEL_INDEX_FILE};
    save(1, 0);
    for (int i = 0; i < 2 * LENGTH(names); i++) {
        Error error;
        ModelFolder model;
        const char *name = names[i / 2];
        save(2, 0);
        test_shell(i % 2 ? "rm run/latest/%s" : "printf ' ' >> run/latest/%s", name);
        CHECK_REFUSES(model_folder_open(&model, "run/latest", &error), name);
        CHECK_CONTAINS(error.message, i % 2 ? "No such file" : "is damaged");
        check_opens("run", 1);
        check_resumes("run", 1);
    }
}
