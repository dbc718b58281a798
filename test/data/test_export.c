// `train export`: what a folder holds, and that nothing is lost when an export cannot be made.
#include <sys/statvfs.h>

#include "core/io/file.h"
#include "data/checkpoint/model_folder.h"
#include "data/export/destination.h"
#include "test/support/data_support.h"
#include "test/support/program.h"

#define TINY "--layers 1 --heads 2 --width 16 --context 16 --batch 2 --sample-every 0 --threads 1 "
#define SHELL(...) CHECK_EQUAL(test_shell(__VA_ARGS__).status, 0)

// The run "run", and its export in fp32, "model".
static void write_model(void) {
    program_write_text("a.txt", 500, 1);
    test_train(TINY "--data a.txt --steps 1 --out run");
    test_train("export run --out model --dtype f32");
}

static void check_names(const char *folder, const char *wanted) {
    CHECK_THAT(strcmp(names_in(folder), wanted) == 0, "%s holds %s", folder, names_in(folder));
}

static void check_fails(int status, const char *message, const char *flags) {
    test_note("%s", flags);
    const char *before = test_shell("find . -type f -exec cksum {} + -o -print | sort").out;
    Outcome outcome = test_shell("$TRAIN export %s", flags);
    CHECK_CONTAINS(outcome.err, message);
    CHECK_EQUAL(outcome.status, status);
    CHECK(strcmp(test_shell("find . -type f -exec cksum {} + -o -print | sort").out, before) == 0);
}

// Overwrites the last weight of "model".
static void set_last_weight(float value) {
    int64_t bytes = 0;
    char *contents = test_read_file(&bytes, "model/model.safetensors");
    memcpy(contents + bytes - sizeof value, &value, sizeof value);
    test_write_file("model/model.safetensors", contents, bytes);
}

QUICK_TEST(export_writes_a_folder_without_the_trainers_state) {
    write_model();
    check_names("model", "config.json model.safetensors tokenizer.json tokenizer_config.json ");
    CHECK(test_files_equal("model/model.safetensors", "run/latest/model.safetensors"));
    SHELL("mkdir empty; ln -s empty link; echo mine > model/README.md; touch model/notes.bin");
    set_last_weight(1 + 0x1p-8F + 0x1p-20F);
    test_train("export model --out link/");
    check_names("empty",
                "README.md config.json model.safetensors tokenizer.json tokenizer_config.json ");
    CHECK_CONTAINS(test_read_file(NULL, "model/config.json"), "\"dtype\": \"float32\"");
    CHECK_CONTAINS(test_read_file(NULL, "empty/config.json"),
                   "\"dtype\": \"bfloat16\",\n  \"torch_dtype\": \"bfloat16\"");

    Error error;
    ModelFolder model;
    float last = 0;
    CHECK_SUCCEEDS(model_folder_open(&model, "empty", &error));
    for (int i = 0; i < model.weights.count; i++)
        CHECK(model.weights.tensors[i].type == ELEMENT_BF16);
    CHECK_SUCCEEDS(
        source_read_floats(&last, &model.weights, model.weights.count - 1, 15, 1, &error));
    CHECK(last == 1 + 0x1p-7F);
    model_folder_close(&model);
}

QUICK_TEST(export_says_how_to_run_a_file_and_replaces_an_earlier_one) {
    write_model();
    CHECK_CONTAINS(test_train("export model --out 'new/my model.GGUF'").err,
                   "llama-completion -m 'new/my model.GGUF' -p The -n 8\n");
    write_text("model/chat_template.jinja", "{{ messages }}");
    CHECK_CONTAINS(test_train("export model --out 'new/my model.GGUF'").err, "llama-cli -m");
    SHELL("grep -q messages new/*");
    check_names("new", "my model.GGUF ");
    CHECK(!test_train("export model --out a.gguf --quiet").err[0]);
    CHECK_CONTAINS(test_train("export run --out run/latest/a.gguf").err, "inside a checkpoint");
}

QUICK_TEST(export_overwrites_nothing_else) {
    write_model();
    SHELL("mkdir folder.gguf empty; ln model/model.safetensors weights.gguf; ln -s gone broken");
    check_fails(1, "--out model: holds config.json already", "model --out model");
    check_fails(1, "--out run/: holds", "run --out run/");
    check_fails(1, "--out a.txt: is there already, and is no folder", "model --out a.txt/");
    check_fails(1, "--out broken: is there already", "model --out broken");
    check_fails(1, "a.txt: is a file", "model --out a.txt/inside");
    check_fails(1, "--out weights.gguf: is there already, and is no GGUF",
                "model --out weights.gguf");
    check_fails(1, "--out folder.gguf: is a folder", "model --out folder.gguf");
    check_fails(2, "--dtype q8_0 is for --out FILE.gguf", "model --out new --dtype q8_0");
    check_fails(2, "FILE.gguf or a folder", "model --out new.safetensors");
    check_fails(2, "leave out the slash", "model --out new.gguf/");
    CHECK_CONTAINS(test_shell("cd empty; $TRAIN export ../model --out .").err,
                   "the current folder");

    SHELL("$TRAIN export model --out a.gguf; cp a.gguf copy; ln -s a.gguf link.gguf");
    test_train("export model --out link.gguf --dtype f32");
    CHECK(!file_is_link("link.gguf") && test_files_equal("a.gguf", "copy"));

    SHELL("mv model new.partial");
    test_train("export new.partial --out new/./ --dtype f32");
    SHELL("diff -r new new.partial");
}

QUICK_TEST(export_leaves_nothing_after_a_failure) {
    write_model();
    test_train("export model --out old.gguf");
    Outcome limited = test_shell("ulimit -f 20; $TRAIN export model --out new");
    CHECK_CONTAINS(limited.err, "model.safetensors: cannot write it: File too large");
    CHECK(!file_exists("new") && !file_exists("new.partial"));
    set_last_weight(70000);
    check_fails(1, "ln_f.bias has a weight of magnitude 70000", "model --out new --dtype f16");
    set_last_weight(NAN);
    check_fails(1, "ln_f.bias is nan", "model --out new");
    check_fails(1, "ln_f.bias is nan", "model --out old.gguf");
    SHELL("sed -i 's/\"n_layer\": 1/\"n_layer\": 2/' model/config.json");
    check_fails(1, "h.1.ln_1.weight is missing", "model --out new");
}

QUICK_TEST(export_needs_a_tokenizer_of_text_only_for_gguf) {
    write_model();
    SHELL("rm model/tokenizer*");
    check_fails(1, "model: has no tokenizer", "model --out a.gguf");
    test_train("export model --out a.gguf --tokenizer bytes");
    const char *said = test_train("export model --out bare").err;
    CHECK(strstr(said, "so neither has bare") && !strstr(said, "taken as bytes"));
    check_names("bare", "config.json model.safetensors ");

    const char *images = "\"$ROOT\"/test/fixtures/format-1/4bit-block-palette";
    CHECK_CONTAINS(test_shell("$TRAIN export %s --out b.gguf", images).err, "is a model of images");
    test_train("export %s --out images", images);
    CHECK(file_exists("images/palette.json") && !file_exists("b.gguf"));
}

static bool write_again(const char *path, const void *contents, Error *error) {
    (void)path;
    return destination_publish(contents, 0, write_again, contents, error);
}

QUICK_TEST(export_needs_room_and_its_destination_to_itself) {
    Error error;
    CHECK_REFUSES(destination_publish("out", 0, write_again, "out", &error), "another export");
    struct statvfs disk;
    if (statvfs(".", &disk) == 0 && disk.f_blocks > 0)
        CHECK_REFUSES(destination_publish("out", INT64_MAX, write_again, "out", &error),
                      "too little disk: out needs");
    CHECK(!file_exists("out") && !file_exists("out.partial"));
}
