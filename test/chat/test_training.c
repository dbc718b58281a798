// Chats through `train`, `eval`, `compare` and `export`.
#include "core/io/file.h"
#include "data/checkpoint/safetensors.h"
#include "test/chat/chat_rig.h"
#include "test/support/program.h"

#define RUN CHAT_MODEL "--data chats.jsonl --device cpu "

static void prepare(int chats) {
    chat_rig_write_tokenizer("words", NULL);
    chat_rig_write_chats("chats.jsonl", chats);
}

static double number_in(const char *path, const char *key) {
    return program_json_number(test_read_file(NULL, path), NULL, key);
}

// Of the first step.
static double metric(const char *run, const char *key) {
    return program_json_number(test_shell("head -n 1 %s/metrics.jsonl", run).out, NULL, key);
}

QUICK_TEST(chat_packed_with_others_has_the_loss_that_it_has_alone) {
    prepare(4);
    test_train(RUN "--steps 20 --lr 0.02 --batch 1 --val-fraction 0 --out model");
    double sum = 0, tokens = 0;
    for (int line = 1; line <= 4; line++) {
        Outcome alone = test_shell("sed -n %dp chats.jsonl | \"$TRAIN\" eval model --data - --json "
                                   "--device cpu",
                                   line);
        double count = program_json_number(alone.out, NULL, "tokens");
        sum += count * program_json_number(alone.out, NULL, "loss");
        tokens += count;
    }
    CHECK_EQUAL(tokens, (1 + 8 + 15 + 16 + 2) + 5); // the answers, and an ending for each
    const char *packed = test_train("eval model --data chats.jsonl --json --device cpu").out;
    CHECK_EQUAL(program_json_number(packed, NULL, "tokens"), tokens);
    CHECK_NEAR(program_json_number(packed, NULL, "loss"), sum / tokens, 1e-5);
}

// One row has 2 scored tokens, and the other 21.
QUICK_TEST(chat_step_is_the_mean_over_its_tokens_however_passes_divide_them) {
    prepare(0);
    write_text("chats.jsonl",
               "{\"prompt\": \"the longer of two questions\", \"completion\": \"a\"}\n"
               "{\"prompt\": \"?\", \"completion\": \"the longer of these.\"}\n");
    const char *flags = RUN "--steps 1 --val-fraction 0 --order sequential --no-save";
    test_train("%s --seq-len 128 --batch 1 --out packed", flags);
    test_train("%s --seq-len 64 --batch 1 --accumulate 2 --out passes", flags);
    CHECK_NEAR(metric("passes", "loss"), metric("packed", "loss"), 1e-5);
    CHECK_NEAR(metric("passes", "grad_norm") / metric("packed", "grad_norm"), 1, 1e-5);
}

// A question and its answer take 20 places besides their text.
QUICK_TEST(chat_run_says_what_it_has_and_lasts_three_epochs) {
    prepare(20);
    Outcome outcome = test_train(RUN "--seq-len 40 --batch 1 --sample-every 1000 --out run");
    CHECK_CONTAINS(outcome.err, "chats.jsonl: 14 chats to train on, with 129 scored tokens; 2 to");
    CHECK_CONTAINS(outcome.err, "14 rows of 40 tokens");
    CHECK_CONTAINS(outcome.err, "6 chats are too long");
    CHECK_CONTAINS(outcome.err, "2 of 20 chats too long, and cut after the last answer that fits");
    CHECK_CONTAINS(outcome.err, "4 of 20 chats too long, and left out");
    CHECK_CONTAINS(outcome.err, "--seq-len 92 would fit them all");
    CHECK_CONTAINS(outcome.err, " chat run/best");
    CHECK_EQUAL(number_in("run/summary.json", "epochs"), 3);
    // The sample answers the first chat that is held out.
    CHECK_CONTAINS(outcome.out, "<s><|im_start|>user\n18???"
                                "<|im_end|>\n<|im_start|>assistant\n");

    outcome = test_shell("\"$TRAIN\" " RUN "--seq-len 8 --out short");
    CHECK_EQUAL(outcome.status, 1);
    CHECK_CONTAINS(outcome.err, "training has no chat with an answer that fits --seq-len 8");
    CHECK(!file_exists("short"));
    chat_rig_write_chats("chats.jsonl", 1);
    CHECK_CONTAINS(test_shell("\"$TRAIN\" " RUN).err, "give --val-fraction 0");
}

QUICK_TEST(chat_run_resumes_to_the_same_bits_without_its_template_file) {
    prepare(30);
    write_text("own.jinja", "{{ strftime_now('%d %b %Y') }}{% for m in messages %}"
                            "{{ m.role[0] + m.content + '<|im_end|>' }}{% endfor %}");
    const char *flags = "\"$TRAIN\" " RUN "--chat-template own.jinja --seq-len 64 --batch 2 "
                        "--accumulate 2 --optimizer minimal --dropout 0.1";
    // The two time zones are 26 hours apart, so they never have the same date.
    CHECK_EQUAL(test_shell("TZ=E-14 %s --stop-after 5 --out parts", flags).status, 0);
    CHECK_EQUAL(
        test_shell("%s --out whole --chat-date $(sed -n 's/.*chat_date\": \"\\(.*\\)\",/\\1/p' "
                   "parts/settings.json)",
                   flags)
            .status,
        0);
    Outcome resumed = test_shell("rm own.jinja && TZ=W+12 \"$TRAIN\" --resume parts --device cpu");
    CHECK_THAT(resumed.status == 0, "%s", resumed.err);
    program_check_same_runs("whole", "parts");
}

QUICK_TEST(chat_resume_with_another_template_is_guarded_and_keeps_it) {
    prepare(30);
    test_train(RUN "--steps 9 --batch 1 --stop-after 2 --out run");
    test_shell("cp -R run killed");
    const char *said =
        test_train("--resume run --chat-template plain --stop-after 4 --device cpu").err;
    CHECK_CONTAINS(said, "warning: the chats give other tokens than before");
    CHECK_CONTAINS(said, "step 2: validation loss");

    // As if that resume had been killed before its first save.
    test_shell("cp run/settings.json killed");
    test_train("--resume killed --stop-after 4 --device cpu");
    CHECK_CONTAINS(test_read_file(NULL, "killed/latest/chat_template.jinja"), "Assistant:");
}

QUICK_TEST(chat_model_that_had_no_tokenizer_finds_its_template) {
    prepare(6);
    test_train(RUN "--steps 1 --out run");
    test_shell("mkdir bare && cp run/latest/config.json run/latest/model.safetensors bare");
    test_train("--init bare --data chats.jsonl --chat-template plain --steps 1 --sample-every 0 "
               "--device cpu --out tuned");
    test_train("eval tuned --data chats.jsonl --device cpu");
}

QUICK_TEST(chat_template_and_ending_go_into_checkpoints_and_exports) {
    prepare(6);
    chat_rig_write_tokenizer("words", "the former template");
    test_train(RUN "--steps 1 --out run");
    test_train("export run --out folder");
    test_train("export run --out model.gguf");
    const char *template = test_read_file(NULL, "run/latest/chat_template.jinja");
    CHECK_CONTAINS(template, "'<|im_start|>assistant\\n'");
    CHECK(test_files_equal("run/latest/chat_template.jinja", "folder/chat_template.jinja"));
    CHECK(!strstr(test_read_file(NULL, "folder/tokenizer_config.json"), "former"));
    CHECK_CONTAINS(test_shell("tr -d ' \n' <folder/generation_config.json").out,
                   "\"eos_token_id\":[259,261]");

    int64_t bytes;
    const char *file = test_read_file(&bytes, "model.gguf");
    static const char ending[] = "tokenizer.ggml.eot_token_id\4\0\0\0\5\1\0\0"; // a uint32, 261
    CHECK(memmem(file, (size_t)bytes, template, strlen(template)));
    CHECK(memmem(file, (size_t)bytes, ending, sizeof ending - 1));
}

// Gives a token the row of another, in a file of fp32 weights.
static void copy_row(const char *path, int32_t to, int32_t from) {
    enum { ROW_BYTES = 16 * sizeof(float) };
    int64_t bytes, header_bytes, first;
    char *file = test_read_file(&bytes, path);
    memcpy(&header_bytes, file, sizeof header_bytes);
    Json header;
    Error error;
    CHECK_SUCCEEDS(json_parse(&header, file + 8, header_bytes, path, &error));
    const Json *offsets =
        json_find(json_find(&header, "model.embed_tokens.weight"), "data_offsets");
    CHECK_SUCCEEDS(json_get_integer(&first, offsets->items, NULL, 0, bytes, &error));
    char *table = file + 8 + header_bytes + first;
    memcpy(table + to * ROW_BYTES, table + from * ROW_BYTES, ROW_BYTES);
    test_write_file(path, file, bytes);
    json_free(&header);
}

QUICK_TEST(chat_tokens_that_a_base_model_never_learnt_are_named) {
    prepare(6);
    test_train(RUN "--steps 1 --out run");
    test_train("export run --dtype f32 --out base");
    const char *flags = "--init base --data chats.jsonl --device cpu --steps 1 --sample-every 0";
    CHECK(!strstr(test_train("%s", flags).err, "untrained"));
    copy_row("base/model.safetensors", TURN_END, THINK);
    CHECK_CONTAINS(test_train("%s", flags).err, "untrained in this model (<|im_end|>)");
    CHECK(!strstr(test_train("%s --chat-template plain", flags).err, "untrained"));

    // Fine-tuning takes as many tokens in a pass as it does of text, in rows that are longer.
    CHECK_CONTAINS(test_train("plan --init base --data chats.jsonl").out, "4 x 256 tokens");
}

TEST(chat_comparison_counts_its_epochs_once) {
    prepare(20);
    const char *command = "compare --optimizers adamw,minimal --seeds 2 --batch 1 --out all " RUN;
    test_train("%s", command);
    CHECK_EQUAL(number_in("all/minimal-seed1/summary.json", "epochs"), 3);
    CHECK_CONTAINS(test_train("%s", command).err, "done already");
}
