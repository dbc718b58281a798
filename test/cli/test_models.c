// Models as people have them: what fine-tuning keeps, and where a sample begins and ends.
#include "core/io/file.h"
#include "data/tokenizer/bpe.h"
#include "test/support/data_support.h"
#include "test/support/program.h"

#define TINY "--layers 1 --heads 2 --width 16 --context 16 --batch 4 --sample-every 0 --threads 1 "
#define TUNE "--data a.txt --batch 2 --sample-every 0 --threads 1 "
#define SHELL(...) CHECK_EQUAL(test_shell(__VA_ARGS__).status, 0)

// The bytes, "ab" as the id 256, and whatever `settings` adds.
static void write_tokenizer(const char *folder, const char *settings) {
    Error error;
    JsonWriter writer = {0};
    json_begin_object(&writer, NULL);
    for (int id = 0; id < BYTE_VALUES; id++) {
        char spelling[BPE_SPELLING_BYTES];
        bpe_spell(spelling, &(char){(char)id}, 1);
        json_write_integer(&writer, spelling, id);
    }
    json_write_integer(&writer, "ab", BYTE_VALUES);
    json_end_object(&writer);
    CHECK_SUCCEEDS(folder_create(folder, &error) &&
                   json_save_in_and_free(&writer, folder, "vocab.json", &error));
    SHELL("cd %s; echo 'a b' > merges.txt; echo '%s' > tokenizer_config.json", folder, settings);
}

// A Hugging Face folder "m" with a tokenizer of 258 ids, and the text a.txt.
static void write_model(void) {
    program_write_text("a.txt", 2000, 1);
    write_tokenizer("m", "{}");
    test_train(TINY "--data a.txt --tokenizer m --steps 1 --out first");
    SHELL("cp first/latest/model.safetensors m; rm -r first");
    write_text("m/config.json",
               "{\"n_layer\": 1, \"n_head\": 2, \"hidden_size\": 16, \"n_positions\": 16, "
               "\"vocab_size\": 258, \"architectures\": [\"GPT2DoubleHeadsModel\"], "
               "\"torch_dtype\": \"float16\", \"resid_pdrop\": 0.10, \"attn_pdrop\": 0, "
               "\"mine\": {\"list\": [1.0, null, \"a\\u0000b\"]}}");
}

// Without its white space.
static const char *config_of(const char *run) {
    return test_shell("tr -d ' \\n' < %s/latest/config.json", run).out;
}

static void check_copied(const char *from, const char *run) {
    Outcome outcome = test_shell("diff -r -x config.json -x trainer.json -x model.safetensors -x "
                                 "optimizer.safetensors %s %s/latest/",
                                 from, run);
    CHECK_THAT(outcome.status == 0, "%s", outcome.out);
}

QUICK_TEST(models_keep_their_files_and_no_others) {
    write_model();
    SHELL("cd m; mkdir additional_chat_templates; for f in README.md license .gitattributes "
          "chat_template.jinja additional_chat_templates/tools.jinja modeling_mine.py; do "
          "printf \"$f\\r\\n\\0\\377\" > $f; done; echo '{ }' > generation_config.json; cp -r . "
          "../kept; "
          "mv README.md ../blob; ln -s ../blob README.md; ln -s gone NOTICE; mkdir onnx licenses; "
          "touch pytorch_model.bin tf_model.h5 model.safetensors.index.json optimizer.pt "
          "trainer_state.json train.txt licenses.csv onnx/model.onnx; truncate -s 129M CITATION");
    Outcome first = test_train("--init m " TUNE "--steps 3 --stop-after 1 --keep 1 --out run");
    CHECK_CONTAINS(first.err, "m/NOTICE: cannot open");
    CHECK_CONTAINS(first.err, "m/CITATION: has 135266304 bytes, above the limit");
    check_copied("kept", "run");

    SHELL("rm -r m blob");
    test_train("--resume run --save-every 1"); // which deletes the checkpoint that it read
    check_copied("kept", "run");
    test_train("--resume run --steps 4 --out branch");
    check_copied("kept", "branch");
    test_train("--init branch/latest " TUNE "--steps 1 --out again");
    check_copied("kept", "again");

    write_tokenizer("other", "{\"eos_token\": \"ab\"}");
    SHELL("echo mine > other/README.md");
    test_train("--init again --tokenizer other " TUNE "--steps 1 --out swapped");
    SHELL("cd kept; rm -r *chat_template*; cp ../other/tokenizer_config.json .");
    check_copied("kept", "swapped");
}

TEST(models_survive_an_edited_card_but_not_an_edited_template) {
    write_model();
    SHELL(
        "cd m; mkdir additional_chat_templates; touch README.md additional_chat_templates/a.jinja");
    test_train("--init m " TUNE "--steps 3 --stop-after 1 --out run");
    write_text("run/latest/README.md", "tuned");
    CHECK_CONTAINS(test_train("--resume run --stop-after 2").err,
                   "README.md is not as it was saved");
    CHECK_CONTAINS(test_read_file(NULL, "run/step-000002/README.md"), "tuned");
    write_text("run/latest/additional_chat_templates/a.jinja", "x");
    CHECK_CONTAINS(test_train("--resume run").err, "a.jinja: is damaged");
}

QUICK_TEST(models_config_changes_only_with_training) {
    write_model();
    test_train("--init m " TUNE "--steps 1 --out run");
    const char *wanted =
        "{\"model_type\":\"gpt2\",\"architectures\":[\"GPT2LMHeadModel\"],\"n_layer\":1,\"n_head\":"
        "2,"
        "\"hidden_size\":16,\"n_positions\":16,\"vocab_size\":258,\"torch_dtype\":\"float32\","
        "\"resid_pdrop\":0.10,\"attn_pdrop\":0.0,\"mine\":{\"list\":[1.0,null,\"a\\u0000b\"]},\"n_"
        "ctx\":16}";
    CHECK_CONTAINS(config_of("run"), wanted);
    test_train("--resume run --steps 2");
    CHECK_CONTAINS(config_of("run"), wanted);
    test_train("--resume run --steps 3 --dropout 0.25 --optimizer bf16");
    CHECK_CONTAINS(config_of("run"), "\"bfloat16\",\"resid_pdrop\":0.25,\"attn_pdrop\":0.25");
    CHECK_CONTAINS(config_of("run"), "\"embd_pdrop\":0.25");
    test_train("--resume run --steps 4 --dropout 0");
    CHECK_CONTAINS(config_of("run"), "\"resid_pdrop\":0.0,");

    test_train(TINY "--data a.txt --steps 1 --out new");
    CHECK_CONTAINS(config_of("new"), "\"n_ctx\":16,");
    CHECK_CONTAINS(config_of("new"), "\"resid_pdrop\":0.0,");
}

TEST(models_get_no_tokenizer_that_they_lacked) {
    write_model();
    SHELL("mkdir bpe; mv m/vocab.json m/merges.txt bpe; yes ab | head -300 > b.txt");
    test_train("tokenize --tokenizer bpe --data b.txt --out b.bin");
    test_train("--init m --data b.bin --steps 1 --out tuned");
    check_copied("m", "tuned");
    CHECK_CONTAINS(test_train("eval tuned --data a.txt").err, "--tokenizer DIR");
    CHECK(!strstr(test_train("eval tuned --data a.txt --tokenizer bytes").err, "--tokenizer"));
    test_train("--resume tuned --steps 2 --tokenizer bpe");
    CHECK(test_files_equal("tuned/latest/vocab.json", "bpe/vocab.json"));

    test_train(TINY "--data b.bin --vocab 258 --steps 1 --out new");
    test_train("--resume new --steps 2");
    CHECK(strcmp(names_in("new/latest"),
                 "config.json model.safetensors optimizer.safetensors trainer.json ") == 0);
    CHECK_CONTAINS(config_of("new"), "\"bos_token_id\":null");
    test_train(TINY "--data a.txt --vocab 258 --steps 1 --out bytes");
    CHECK(file_exists("bytes/latest/tokenizer.json"));
}

TEST(models_run_without_the_tokens_that_they_have_no_rows_for) {
    write_model();
    SHELL("echo '[PAD]' >> a.txt");
    const char *wanted = test_train("eval m --data a.txt").out;
    write_tokenizer("m", "{\"pad_token\": \"[PAD]\"}");
    Outcome padded = test_train("eval m --data a.txt");
    CHECK_CONTAINS(padded.err, "1 token beyond the model's 258 ids, from \"[PAD]\" on");
    CHECK_CONTAINS(padded.out, wanted);

    // These files imply an end-of-text token, for which this --vocab has no room.
    write_tokenizer("bpe", "{}");
    test_train(TINY "--data a.txt --tokenizer bpe --vocab 257 --steps 1 --out run");
    test_train("--resume run --tokenizer bpe --steps 2");
}

static void check_sample(const char *before, const char *flags, const char *wanted) {
    Outcome outcome = test_shell("%s \"$TRAIN\" sample m --temperature 0 %s", before, flags);
    CHECK_THAT(outcome.status == 0 && strcmp(outcome.out, wanted) == 0, "%s sample %s: %s%s",
               before, flags, outcome.out, outcome.err);
}

TEST(models_samples_stop_at_the_end_of_text) {
    write_tokenizer("bpe", "{\"eos_token\": \"</s>\"}");
    SHELL("yes '{\"text\": \"wxyz\"}' | head -200 > a.jsonl");
    Outcome training = test_train(TINY "--data a.jsonl --tokenizer bpe --steps 300 --lr 2e-2 "
                                       "--sample-every 300 --out run");
    CHECK_THAT(strcmp(training.out, "wxyz\n") == 0, "%s", training.out);
    SHELL("cp -rL run/latest m; rm m/trainer.json");
    check_sample("", "--prompt w", "wxyz\n");
    check_sample("", "--prompt w --tokens 6 --ignore-eos", "wxyz</s>wx\n");
    SHELL("sed -i '/eos_token_id/s/[0-9][0-9]*/%d/' m/config.json", 'z');
    check_sample("", "--prompt w", "wxy\n");
    SHELL("echo '{\"eos_token_id\": [50256, %d]}' > m/generation_config.json", 'y');
    check_sample("", "--prompt w", "wx\n");
    write_text("m/generation_config.json", "{");
    CHECK_CONTAINS(test_train("sample m --tokens 1").err, "may not stop at its eos_token_id");
}

QUICK_TEST(models_take_a_piped_prompt) {
    write_model();
    const char *wanted = test_train("sample m --temperature 0 --tokens 9 --prompt 'a\né'").out;
    check_sample("echo 'a\né' |", "--tokens 9", wanted);
    check_sample("printf '\\357\\273\\277a\\r\\né\\r\\n' |", "--tokens 9 --prompt -", wanted);
    SHELL("printf '\\377\\376a\\0\\n\\0\\351\\0' > utf16; echo 'one\ntwo' > list");
    check_sample("", "--tokens 9 < utf16", wanted);
    check_sample("echo 'a\n' |", "--tokens 0", "a\n\n");
    check_sample("echo a |", "--tokens 0 --prompt b", "b\n");
    check_sample("true |", "--tokens 9", test_train("sample m --temperature 0 --tokens 9").out);
    check_sample("exec < list; read line;", "--tokens 0; cat", "\ntwo\n");

    const char *const refused[][2] = {{"printf 'a\\0'", "has a NUL"}, {"yes", "limit of 1 MiB"}};
    for (int i = 0; i < LENGTH(refused); i++) {
        Outcome outcome = test_shell("%s | \"$TRAIN\" sample m", refused[i][0]);
        CHECK_EQUAL(outcome.status, 1);
        CHECK_CONTAINS(outcome.err, refused[i][1]);
    }
    check_sample("yes |", "--tokens 0 --prompt ''", "\n");
}

TEST(models_sample_beside_a_stdin_that_never_ends) {
    write_model();
    CHECK_CONTAINS(test_shell("mkfifo silent; \"$TRAIN\" sample m --tokens 1 0<> silent").err,
                   "--prompt '' does not\n");
}

TEST(models_that_could_not_be_saved_are_refused_at_the_start) {
    const char *shape = "--layers 1024 --heads 1 --width 2 --context 2 --batch 1 --steps 1 "
                        "--optimizer 4bit-paper --master kahan --precision bf16 --quantize-above 0";
    for (int plans = 0; plans <= 1; plans++) {
        Outcome outcome = test_shell("\"$TRAIN\" %s %s", plans ? "plan" : "--out run", shape);
        CHECK_EQUAL(outcome.status, EXIT_USAGE);
        CHECK_CONTAINS(outcome.err, "could not be saved");
    }
    CHECK(!file_exists("run"));
    test_train("plan %s --no-save", shape);
    test_train("plan %s --optimizer adamw", shape); // though its table has the others
    test_train("plan %s --quantize-above 4096", shape);
}
