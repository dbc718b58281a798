// Where a run's text and tokenizer come from, through the program.
#include "core/io/crc32.h"
#include "core/io/file.h"
#include "data/checkpoint/integrity.h"
#include "test/support/program.h"

#define SHORT_RUN SMALL_MODEL "--device cpu --steps 6 "

static Outcome piped(const char *arguments) {
    Outcome outcome = test_shell("cat text.txt | \"$TRAIN\" %s", arguments);
    CHECK_THAT(outcome.status == 0, "%s", outcome.err);
    return outcome;
}

QUICK_TEST(train_keeps_stdin_so_that_it_can_resume) {
    program_write_text("text.txt", 5000, 1);
    test_train(SHORT_RUN "--data text.txt --out file");
    piped(SHORT_RUN "--data - --stop-after 3 --out piped");
    CHECK(test_files_equal("piped/stdin", "text.txt"));
    test_train("--resume piped --device cpu");
    program_check_same_runs("file", "piped");
}

TEST(train_that_never_begins_leaves_no_folder) {
    static const char *const refusals[][2] = {
        {": | $TRAIN --data -", "stdin is empty"},
        {"printf a | $TRAIN --data - --val-fraction 0",
         "error: stdin: too little text: training has 1 token,"},
        {"printf abc | $TRAIN --data - --out runs/named", "error: stdin: too little text"},
        {"printf abc | $TRAIN compare --optimizers adamw,4bit --data -",
         "error: stdin: too little text"}};
    for (int i = 0; i < LENGTH(refusals); i++) {
        test_note("%s", refusals[i][0]);
        CHECK_CONTAINS(test_shell("%s", refusals[i][0]).err, refusals[i][1]);
        CHECK(!file_exists("runs"));
    }
    CHECK_CONTAINS(test_shell("$TRAIN --optimizer disk --freeze nothing").err, "matches no tensor");
    CHECK_CONTAINS(test_shell("$TRAIN --optimizer disk --disk-dir state --freeze nothing").err,
                   "matches no tensor");
    CHECK(!file_exists("runs") && !file_exists("state"));
    CHECK_CONTAINS(test_shell("mkdir mine; printf abc | $TRAIN --data - --out mine").err,
                   "too little text");
    CHECK(file_is_folder("mine"));
}

TEST(train_counts_one_of_a_thing_in_the_singular) {
    CHECK_CONTAINS(test_train(SHORT_RUN "--layers 1 --heads 1 --steps 1 --out run").err,
                   " 1 layer, 1 head, ");
    CHECK_CONTAINS(test_train("--resume run").err, "has done 1 step already");
    CHECK_CONTAINS(test_shell("printf a | $TRAIN tokenize --data - --out -").err,
                   "stdin: 1 token\n");
}

TEST(train_eval_and_compare_read_pipes_and_leave_no_copy_elsewhere) {
    program_write_text("text.txt", 5000, 1);
    test_shell("mkdir scratch && mkfifo fifo");
    setenv("TMPDIR", "scratch", 1);
    test_train(SHORT_RUN "--data text.txt --val-data text.txt --out file");
    CHECK_EQUAL(test_shell("cat text.txt >fifo & cat text.txt | \"$TRAIN\" " SHORT_RUN
                           "--data fifo --val-data - --out piped")
                    .status,
                0);
    program_check_same_runs("file", "piped");
    CHECK(strcmp(piped("eval file --data -").out, test_train("eval file --data text.txt").out) ==
          0);
    CHECK_EQUAL(test_shell("rmdir scratch").status, 0);
    unsetenv("TMPDIR");
    piped("compare " SHORT_RUN
          "--optimizers adamw,4bit --seeds 1 --data - --val-data text.txt --out both");
    program_check_same_runs("file", "both/adamw-seed1");
}

// The byte tokenizer of a checkpoint, with one merge and an end-of-text token added.
static void write_tokenizer(const char *folder, const char *first, const char *second) {
    test_train(SHORT_RUN "--data text.txt --steps 1 --out %s-bytes", folder);
    char *bytes_file = path_join(folder, "../bytes.json");
    test_shell("mkdir %s && mv %s-bytes/latest/tokenizer.json bytes.json", folder, folder);
    Json bytes;
    Error error;
    CHECK_THAT(json_load(&bytes, bytes_file, &error), "%s", error.message);
    const Json *vocab = json_find(json_find(&bytes, "model"), "vocab");
    JsonWriter writer = {0};
    json_begin_object(&writer, NULL);
    for (int id = 0; id < 256; id++) json_write_integer(&writer, vocab->items[id].key, id);
    char merged[8];
    snprintf(merged, sizeof merged, "%s%s", first, second);
    json_write_integer(&writer, merged, 256);
    json_write_integer(&writer, "<|endoftext|>", 257);
    json_end_object(&writer);
    CHECK(json_save_in_and_free(&writer, folder, "vocab.json", &error));
    test_shell("printf '#version: 0.2\\n%s %s\\n' >%s/merges.txt", first, second, folder);
    json_free(&bytes);
    free(bytes_file);
}

TEST(train_carries_its_tokenizer_and_refuses_another) {
    program_write_text("text.txt", 5000, 1);
    write_tokenizer("he", "h", "e");
    write_tokenizer("in", "i", "n");
    test_train(SHORT_RUN "--data text.txt --tokenizer he --out whole");
    test_train(SHORT_RUN "--data text.txt --tokenizer he --stop-after 3 --out split");
    CHECK_EQUAL(program_json_number(test_read_file(NULL, "whole/settings.json"), NULL, "vocab"),
                258);
    test_shell("mv he moved");
    for (int i = 0; i < 2; i++) {
        Outcome other = test_shell("\"$TRAIN\" --resume split --tokenizer %s", i ? "in" : "bytes");
        CHECK_EQUAL(other.status, 2);
        CHECK_CONTAINS(other.err, "--tokenizer");
    }
    test_train("--resume split --device cpu --stop-after 4");
    test_train("--resume split --device cpu --tokenizer moved");
    program_check_same_runs("whole", "split");

    test_write_file("he.txt", "hehehe", 6);
    CHECK_EQUAL(
        program_json_number(test_train("eval whole --data he.txt --json").out, NULL, "tokens"), 2);
    CHECK(strcmp(test_train("tokenize --tokenizer whole --data he.txt --out -").out,
                 "256\n256\n256\n") == 0);
    test_train("--init whole --data text.txt --steps 1 --out tuned");
    CHECK(test_files_equal("moved/vocab.json", "tuned/latest/vocab.json"));
    CHECK_CONTAINS(test_shell("\"$TRAIN\" --tokenizer nowhere").err, "--tokenizer nowhere");
}

TEST(train_never_trains_on_what_validates) {
    test_shell("mkdir -p d/held links");
    program_write_text("d/train.txt", 3000, 1);
    program_write_text("d/held/val.txt", 1000, 2);
    test_shell("ln d/held/val.txt links/hard; ln -s ../d/held/val.txt links/soft");
    test_train(SHORT_RUN "--data d/train.txt --val-data d/held/val.txt --out clean");
    static const char *const spellings[] = {
        "--data d --val-data ./d/held/", "--data 'd/**/*.txt' --val-data links/soft",
        "--data d/train.txt --data links/hard --data d --val-data links --val-data d/held"};
    for (int i = 0; i < LENGTH(spellings); i++) {
        test_note("%s", spellings[i]);
        CHECK_CONTAINS(test_train(SHORT_RUN "%s --out run", spellings[i]).err,
                       "held out by --val-data");
        program_check_same_runs("clean", "run");
        test_shell("rm -r run");
    }
    Outcome refused = test_shell("$TRAIN --data d/train.txt --val-data d --out run");
    CHECK(refused.status == 1 && !file_exists("run"));
    CHECK_CONTAINS(refused.err, "nothing is left to train on");
    CHECK_CONTAINS(test_train(SHORT_RUN "--data links/hard --val-data links/soft --quiet").err,
                   "warning: links/hard: is given to both");
    test_shell("cp d/held/val.txt d/copy.txt");
    CHECK_CONTAINS(test_train(SHORT_RUN "--data d --val-data d/held --quiet").err,
                   "warning: d/copy.txt: is trained on, but is a copy of the validation data");
}

TEST(train_never_reads_its_own_output) {
    test_shell("mkdir d");
    program_write_text("d/a.txt", 3000, 1);
    program_write_text("text.txt", 1000, 2);
    test_train(SHORT_RUN "--data d/a.txt --data text.txt --out clean");
    piped("compare " SHORT_RUN "--optimizers adamw,4bit --seeds 1 --data d --data - --out d/both");
    program_check_same_runs("clean", "d/both/adamw-seed1");
    test_train("plot clean --out d/curve.svg");
    piped(SHORT_RUN "--data d --data - --stop-after 3 --out d");
    Outcome resumed = test_train("--resume d --device cpu");
    CHECK_CONTAINS(resumed.err, "this program's own output");
    CHECK(!strstr(resumed.err, "warning"));
    program_check_same_runs("clean", "d");
    CHECK_CONTAINS(test_shell("(echo; $TRAIN tokenize --data d --out -) > d/ids.txt").err,
                   "d/a.txt: 3000 tokens");
    CHECK_CONTAINS(test_train("tokenize --data d/curve.svg --out a.bin").err, "from d/curve.svg");
}

// Makes a run's last checkpoint what release 0.1.0 would have saved.
static void make_former(const char *run) {
    test_shell("sed -i 's/\\(data_format.: .\\)text/\\1auto/; /\"format\": /d' %s/settings.json "
               "%s/latest/trainer.json",
               run, run);
    char *path = path_join(run, "latest/" TRAINER_FILE);
    char *text = test_read_file(NULL, path);
    char *last_comma = strrchr(text, ',');
    sprintf(strchr(last_comma, ':'), ":%u}}", crc32_extend(0, text, last_comma - text));
    test_write_file(path, text, (int64_t)strlen(text));
    free(path);
}

TEST(train_begun_on_a_table_as_text_goes_on_so) {
    test_shell("(echo id,text; seq 400 | sed 's/.*/&,row &/') > a.csv");
    test_train(SHORT_RUN "--data a.csv --data-format text --out whole");
    test_train(SHORT_RUN "--data a.csv --data-format text --stop-after 2 --out old");
    make_former("old");
    test_shell("cp -R old changed");
    CHECK_CONTAINS(test_train("--resume old --device cpu --stop-after 4").err,
                   "a.csv: is read as text, as the release");
    test_train("--resume old --device cpu");
    program_check_same_runs("whole", "old");
    CHECK_CONTAINS(test_train("--resume changed --data-format csv").err,
                   "a.csv: is read as csv, but was read as text");

    test_train(SHORT_RUN "--data a.csv --stop-after 2 --out new");
    CHECK(!strstr(test_train("--resume new").err, "warning"));
}

TEST(train_compares_in_the_folder_of_its_data) {
    test_shell("mkdir d");
    program_write_text("d/a.txt", 3000, 1);
    program_write_text("text.txt", 1000, 2);
    test_train(SHORT_RUN "--data d/a.txt --val-data text.txt --out clean");
    piped("compare " SHORT_RUN "--optimizers adamw --seeds 1 --data d --val-data - --out d");
    program_check_same_runs("clean", "d/adamw-seed1");
    CHECK_CONTAINS(test_train("tokenize --data d --out a.bin").err, "from d/a.txt\n");
}

TEST(train_warns_of_records_that_it_reads_as_text) {
    test_shell("mkdir d; printf x > d/a.js; printf '{\"name\":1}' > d/package.json");
    Outcome outcome = test_train("tokenize --data d --out a.bin");
    CHECK_CONTAINS(outcome.err, "warning: d/package.json: line 1: \"text\" is missing");
    CHECK_CONTAINS(outcome.err, "a.bin: 11 tokens");
    test_shell("printf 'id,body\\n1,a\\n2,b\\n' > text.txt");
    CHECK_CONTAINS(piped("tokenize --data - --out a.bin").err, "one of \"id\", \"body\"");
    CHECK(strcmp(piped("tokenize --data - --text-key body --out -").out, "97\n98\n") == 0);
}
