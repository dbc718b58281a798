// The best checkpoint, --patience and --epochs.
#include "test/runs/runs.h"

// On a hundred bytes of text, the validation loss soon turns upward.
#define OVERFITS                                                                                   \
    ON_TEXT "--val-data val.txt --lr 0.02 --schedule constant --warmup 0 --eval-every 5 "

static void write_texts(void) {
    program_write_text("text.txt", 100, 1);
    program_write_text("val.txt", 2000, 2);
}

static CurvePoint lowest_validation(const char *run) {
    Curve curve = program_curves(run).validation;
    CurvePoint lowest = curve.points[0];
    for (int64_t i = 0; i < curve.count; i++)
        if (curve.points[i].loss < lowest.loss) lowest = curve.points[i];
    return lowest;
}

static double loss_of(const char *model) {
    return program_json_number(test_train("eval %s " CPU "--data text.txt --json", model).out, NULL,
                               "loss");
}

QUICK_TEST(best_is_kept_besides_the_newest_even_between_saves) {
    write_texts();
    Outcome outcome = test_train(OVERFITS "--steps 120 --save-every 40 --out run");
    CurvePoint lowest = lowest_validation("run");
    CHECK(lowest.step > 5 && lowest.step < 80 && (int)lowest.step % 40 != 0);
    CHECK_EQUAL(number_in("run/best/trainer.json", "step"), lowest.step);
    CHECK_EQUAL(number_in("run/summary.json", "best_step"), lowest.step);
    CHECK_NEAR(number_in("run/summary.json", "best_val_loss"), lowest.loss, 0);
    check_output("ls run | grep step- | tail -n +2", "step-000080\nstep-000120\n");
    CHECK_CONTAINS(outcome.err, "warning: the validation loss has turned upward");
    CHECK_CONTAINS(strstr(outcome.err, "saved in"), "the best checkpoint is run/best");
    CHECK_CONTAINS(outcome.err, " sample run/best\n");

    test_train(OVERFITS "--steps 120 --save-every 40 --stop-after 52 --out parts");
    test_train("--resume parts " CPU);
    program_check_same_runs("run", "parts");
    CHECK(test_files_equal("run/best/model.safetensors", "parts/best/model.safetensors"));
}

TEST(best_of_a_sound_run_takes_no_place_of_the_kept_ones) {
    write_text();
    Outcome outcome = test_train(ON_TEXT "--steps 30 --eval-every 5 --save-every 10 --out run");
    check_output("ls run | grep step-; readlink run/best",
                 "step-000020\nstep-000030\nstep-000030\n");
    CHECK(!strstr(outcome.err, "warning"));
    test_train(ON_TEXT "--steps 3 --val-fraction 0 --out none");
    test_train(ON_TEXT "--steps 3 --no-save --out unsaved");
    CHECK(!file_is_link("none/best") && !file_is_link("unsaved/best"));
}

TEST(best_survives_a_mistyped_resume) {
    static const char *const stories[][2] = {
        {"--steps 30", "--steps 60 --lr 3"},
        {"--steps 60 --stop-after 30", "--lr 3"}, // it has not been validated yet
        {"--steps 60 --stop-after 30", "--maximize"},
        {"--steps 30", "--steps 60 --lr 3 --eval-batches 1"},
        {"--steps 30", "--steps 60 --lr 3 --val-fraction 0"},
        {"--steps 30 --precision fp16", "--steps 90 --lr 300"},
    };
    write_text();
    for (int i = 0; i < LENGTH(stories); i++) {
        test_note("%s, then %s", stories[i][0], stories[i][1]);
        shell("rm -rf run");
        test_train(ON_TEXT "%s --save-every 2 --keep 1 --out run", stories[i][0]);
        shell("cp run/latest/model.safetensors good");
        test_shell("\"$TRAIN\" --resume run " CPU "%s", stories[i][1]);
        CHECK(test_files_equal("run/best/model.safetensors", "good"));
    }
}

TEST(best_has_a_stand_in_without_validation) {
    write_text();
    test_train(ON_TEXT "--steps 10 --val-fraction 0 --save-every 2 --keep 1 --out run");
    test_train("--resume run " CPU "--steps 14");
    check_output("ls run | grep step-", "step-000014\n");
    Outcome outcome = test_train("--resume run " CPU "--steps 30 --lr 30 --stop-after 20");
    CHECK_CONTAINS(outcome.err, "--lr 30 may be far too high");
    test_train("--resume run " CPU);
    check_output("ls run | grep -e step- -e best", "step-000014-kept\nstep-000030\n");
}

TEST(best_outlasts_a_resume_on_the_wrong_data) {
    write_text();
    shell("seq 3000 > wrong.txt");
    test_train(ON_TEXT "--steps 20 --eval-every 5 --keep 1 --out run");
    test_train("--resume run " CPU "--steps 60 --data wrong.txt");
    check_output("ls run | grep step-; readlink run/best",
                 "step-000020-kept\nstep-000060\nstep-000060\n");
    CHECK_EQUAL(number_in("run/latest/trainer.json", "token"), 40 * 4 * 16);

    // Once validation is off, what was best long ago is not recommended.
    CHECK_CONTAINS(test_train("--resume run " CPU "--steps 70 --val-fraction 0").err,
                   " sample run\n");
}

// A loss on an easier text must not beat one on a harder text, nor the other way round.
TEST(best_is_validated_again_when_the_validation_changes) {
    write_texts();
    test_train(OVERFITS "--steps 100 --optimizer kahan --state disk --out run");
    shell("cp -R run same; head -c 90 text.txt > easy.txt");
    double step = number_in("run/best/trainer.json", "step");
    Outcome outcome = test_train("--resume run " CPU "--steps 105 --eval-batches 0");
    CHECK_CONTAINS(outcome.err, "validating the best checkpoint again");
    CHECK_EQUAL(number_in("run/best/trainer.json", "step"), step);
    const char *json =
        test_train("eval run/best " CPU "--precision bf16 --data val.txt --json").out;
    CHECK_NEAR(number_in("run/summary.json", "best_val_loss"),
               program_json_number(json, NULL, "loss"), 1e-6);

    test_train("--resume same " CPU "--steps 105 --val-data easy.txt");
    CHECK_EQUAL(number_in("same/best/trainer.json", "step"), 105);
    CHECK(test_files_equal("run/latest/model.safetensors", "same/latest/model.safetensors"));
}

TEST(best_that_is_deleted_gives_way_to_the_best_that_is_left) {
    write_texts();
    test_train(OVERFITS "--steps 120 --save-every 20 --keep 3 --out run");
    shell("cp -R run renamed; mv \"renamed/$(readlink run/best)\" renamed/step-mine; "
          "rm -r \"run/$(readlink run/best)\"");
    shell("cp -R renamed damaged; truncate -s 99 damaged/step-mine/model.safetensors");
    CHECK_CONTAINS(test_train("--resume damaged " CPU "--steps 125").err,
                   "not the best checkpoint");
    check_output("readlink damaged/best", "step-000080\n");
    test_train("--resume run " CPU "--steps 125");
    check_output("readlink run/best", "step-000080\n");
    test_train("--resume renamed " CPU "--steps 125");
    check_output("readlink renamed/best", "step-mine\n");
}

TEST(best_of_the_first_release_is_found) {
    shell("cp -R \"$ROOT\"/test/fixtures/format-1/bf16-8bit run; chmod -R u+w run; "
          "cp \"$ROOT\"/test/fixtures/format-1/text.txt .; cp run/step-000006/model.safetensors "
          "good");
    test_shell("\"$TRAIN\" --resume run " CPU
               "--steps 20 --val-fraction 0.1 --lr 3 --save-every 1");
    CHECK(test_files_equal("run/best/model.safetensors", "good"));
}

TEST(best_is_compared_with_the_model_from_init) {
    write_text();
    test_train(ON_TEXT "--steps 40 --lr 0.01 --out base");
    const char *tune = "--init base " CPU "--data text.txt --val-data text.txt --eval-batches 0 "
                       "--sample-every 0 --steps 4";
    Outcome outcome = test_train("%s --lr 1 --stop-after 2 --out run", tune);
    CHECK_CONTAINS(outcome.err, "step 0: validation loss");
    outcome = test_train("--resume run " CPU);
    CHECK_CONTAINS(outcome.err, "no checkpoint is better than the model from --init");
    CHECK_NEAR(number_in("run/summary.json", "initial_val_loss"), loss_of("base"), 1e-6);
    check_output("grep -c '\"step\":0,' run/metrics.jsonl", "1\n");
    CHECK(!strstr(test_train("%s --out sound", tune).err, "no checkpoint is better"));
}

QUICK_TEST(patience_stops_at_the_same_step_across_a_resume) {
    write_texts();
    Outcome outcome = test_train(OVERFITS "--steps 500 --patience 3 --out run");
    double last = number_in("run/latest/trainer.json", "step");
    CHECK_EQUAL(last, lowest_validation("run").step + 15);
    CHECK_CONTAINS(outcome.err, "no new best in 3 validations");
    CHECK_CONTAINS(test_read_file(NULL, "run/summary.json"),
                   "\"finished\": true,\n  \"stopped_early\": true");

    test_train(OVERFITS "--steps 500 --patience 3 --stop-after %.0f --out parts", last - 7);
    test_train("--resume parts " CPU);
    program_check_same_runs("run", "parts");
    CHECK_CONTAINS(test_train("--resume run " CPU).err, "give a larger --patience");
    test_train("--resume parts " CPU "--data val.txt --val-fraction 0.1");
    CHECK(number_in("parts/latest/trainer.json", "step") > last);
    test_train("--resume run " CPU "--patience 4");
    CHECK(number_in("run/latest/trainer.json", "step") > last);
}

TEST(epochs_count_the_rows_of_the_training_part) {
    program_write_text("text.txt", 3201, 1); // 200 rows of 16
    const char *flags = ON_TEXT "--val-fraction 0 --order sequential";
    Outcome outcome = test_train("%s --epochs 2 --out run", flags);
    CHECK_CONTAINS(outcome.err, "100 steps of 64 tokens: 2.00 passes over the data");
    test_train("%s --steps 100 --out same", flags);
    program_check_same_runs("run", "same");

    CHECK_CONTAINS(test_train("--resume run " CPU).err, "give a larger --epochs");
    test_train("--resume run " CPU "--epochs 3 --stop-after 125");
    test_train("--resume run " CPU "--batch 10"); // half an epoch is left
    CHECK_EQUAL(number_in("run/summary.json", "step"), 135);
    CHECK_NEAR(number_in("run/summary.json", "epochs"), 3, 0);
    test_train("--resume run " CPU "--steps 137");
    CHECK_EQUAL(number_in("run/summary.json", "step"), 137);

    test_train("%s --epochs 0.07 --accumulate 2 --out part",
               flags); // 14 rows, not 14.000000000000002
    CHECK_EQUAL(number_in("part/summary.json", "step"), 2);
    test_train("compare " ON_TEXT "--epochs 0.1 --optimizers adamw --seeds 1 --out compared");
    CHECK_EQUAL(number_in("compared/adamw-seed1/summary.json", "step"), 5); // of 179 rows
}

TEST(epochs_and_patience_refuse_what_has_no_meaning) {
    static const char *const mistakes[][2] = {
        {"--epochs 1 --steps 5", "give one of them"},
        {"--epochs 0", "above 0"},
        {"--epochs 1e9", "the limit is 2000000000"},
        {"--patience 2 --val-fraction 0", "--val-fraction 0 leaves none"},
        {"--patience 2 --eval-every 0", "--eval-every 0 leaves none"},
    };
    write_text();
    for (int i = 0; i < LENGTH(mistakes); i++) {
        Outcome outcome = test_shell("\"$TRAIN\" " ON_TEXT "%s", mistakes[i][0]);
        CHECK_CONTAINS(outcome.err, mistakes[i][1]);
        CHECK_EQUAL(outcome.status, 2);
    }
    CHECK(!file_exists("runs"));
}
