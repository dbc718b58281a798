// Runs that are moved, copied, branched or cut back, and commands that are refused.
#include "data/batches.h"
#include "test/runs/runs.h"

#define HALF "--steps 12 --stop-after 6 --eval-every 2 --save-every 2 "
#define SNAPSHOT "find . | sort; find . -type f | sort | xargs cksum"

TEST(moved_with_its_data_a_run_resumes) {
    static const char *const data[] = {
        "--data d/text.txt --val-data v/val.txt",
        "--data d/",
        "--data .",
        "--data 'd/*.txt'",
        "--data - < d/text.txt",
        "--data ../old/d/text.txt --optimizer disk --disk-dir state"};
    for (int i = 0; i < LENGTH(data); i++) {
        test_note("%s", data[i]);
        shell("rm -rf old deep whole; mkdir -p old/d old/v deep");
        program_write_text("old/d/text.txt", 5000, 1);
        program_write_text("old/v/val.txt", 1000, 2);
        Outcome first = test_shell("cd old && \"$TRAIN\" " TINY_MODEL CPU HALF "%s --out runs/r && "
                                   "\"$TRAIN\" --resume runs/r " CPU "--out ../whole",
                                   data[i]);
        CHECK_THAT(first.status == 0, "%s", first.err);
        shell("mv old deep/new");
        Outcome outcome = test_train("--resume deep/new/runs/r " CPU);
        CHECK_THAT(!strstr(outcome.err, "warning"), "%s", outcome.err);
        program_check_same_runs("whole", "deep/new/runs/r");
        CHECK(!file_exists("old"));
    }
}

TEST(moved_data_is_known_by_its_contents) {
    shell("mkdir old elsewhere");
    program_write_text("old/text.txt", 5000, 1);
    shell("cd old && \"$TRAIN\" " ON_TEXT HALF "--out r");
    shell("cp -R old copy; cp -R old/r elsewhere/r; cp -R old/r elsewhere/later");
    program_write_text("elsewhere/text.txt", 5000, 2); // only its name is the same
    CHECK(!strstr(test_train("--resume elsewhere/r " CPU).err, "warning"));

    program_write_text("old/text.txt", 5000, 3);
    CHECK(!strstr(test_train("--resume copy/r " CPU).err, "warning"));
    program_check_same_runs("elsewhere/r", "copy/r");
    CHECK_CONTAINS(test_train("--resume old/r " CPU).err, "old/text.txt: has changed");

    shell("rm -r old");
    Outcome outcome = test_shell("\"$TRAIN\" --resume elsewhere/later " CPU);
    CHECK_EQUAL(outcome.status, 1);
    CHECK_CONTAINS(outcome.err, "old/text.txt");
}

TEST(moved_alone_a_run_keeps_its_data) {
    shell("mkdir -p p/data data");
    program_write_text("p/data/text.txt", 5000, 1);
    shell(
        "cp p/data/text.txt data; echo more > data/other.txt; cd p; \"$TRAIN\" " TINY_MODEL CPU HALF
        "--data data --out r; mv r renamed");
    CHECK(!strstr(test_train("--resume p/renamed " CPU).err, "warning"));

    // Its copy of a pipe goes with it, and on into a branch.
    test_train(TINY_MODEL CPU HALF "--data - --out piped < data/text.txt");
    shell("cp -R piped copy");
    test_train("--resume copy/step-000004 " CPU "--stop-after 5 --out branch");
    shell("rm -r piped copy");
    test_train("--resume branch " CPU);
}

QUICK_TEST(copied_with_links_followed_a_run_gets_its_links_back) {
    write_text();
    test_train(ON_TEXT HALF "--out run");
    shell("cp -RL run copy; cp -RL run bare; rm -r bare/step-* bare/settings.json; cp -R run mine; "
          "rm mine/best; cp -R mine/step-000004 mine/best");
    test_train("--resume run " CPU);
    const char *others[] = {"copy", "bare", "mine"};
    for (int i = 0; i < LENGTH(others); i++) {
        test_train("--resume %s " CPU, others[i]);
        program_check_same_runs("run", others[i]);
    }
    check_output("readlink copy/latest copy/best bare/latest; ls copy bare | grep -c step-",
                 "step-000012\nstep-000012\nstep-000012\n4\n");
    CHECK_EQUAL(number_in("mine/step-000004-kept/trainer.json", "step"), 4);
}

QUICK_TEST(branch_from_an_older_checkpoint_stands_alone) {
    write_text();
    shell("\"$TRAIN\" " TINY_MODEL CPU "--data - --steps 12 --eval-every 4 --save-every 2 --keep 9 "
          "--out trunk < text.txt; cp -R trunk whole");
    const char *before = test_shell("cd trunk; " SNAPSHOT).out;
    test_train("--resume trunk/step-000006 " CPU "--stop-after 7 --out branch");
    CHECK_EQUAL(number_in("branch/best/trainer.json", "step"), 4);
    CHECK_CONTAINS(test_train("--resume trunk/step-000004/ " CPU).err, "folder     runs/001");
    CHECK_CONTAINS(test_train("--resume trunk/latest " CPU).err, "trunk has done 12 steps");
    CHECK_EQUAL(test_shell("\"$TRAIN\" --resume trunk/step-000006 --out trunk").status, 1);
    check_output("cd trunk; " SNAPSHOT, before);

    shell("mv trunk/step-000008 lone; rm -r trunk");
    test_train("--resume branch " CPU);
    program_check_same_runs("whole", "branch");
    program_check_same_runs("whole", "runs/001");
    test_train("--resume lone " CPU "--data text.txt --out alone");
    CHECK(test_files_equal("whole/latest/model.safetensors", "alone/latest/model.safetensors"));
}

TEST(history_is_set_aside_before_it_is_cut) {
    static const char *const stories[][2] = {
        {"rm -r run/step-*", "--stop-after 2"},
        {"rm -r run/step-*", ""},
        {"rm -r run/step-000012", "--lr 0.002"},
        {"rm -r run/step-000012; ln -sfn step-000010 run/latest", "--stop-after 11"},
        {"rm -r run/step-* run/latest run/best; echo more >> text.txt", ""},
    };
    for (int i = 0; i < LENGTH(stories); i++) {
        test_note("%s, then %s", stories[i][0], stories[i][1]);
        write_text();
        shell("rm -rf run");
        test_train(ON_TEXT "--steps 12 --save-every 2 --out run");
        test_shell("cp run/metrics.jsonl history; %s", stories[i][0]);
        CHECK_CONTAINS(test_train("--resume run " CPU "%s", stories[i][1]).err, "metrics-1.jsonl");
        CHECK(test_files_equal("history", "run/metrics-1.jsonl"));
        CHECK_EQUAL(program_curves("run").training.count, number_in("run/summary.json", "step"));
    }
}

TEST(history_goes_on_from_a_renamed_checkpoint) {
    write_text();
    test_train(ON_TEXT "--steps 12 --out whole");
    test_train(ON_TEXT "--steps 12 --stop-after 6 --out run");
    shell("mv run/step-000006 run/step-000006-good");
    CHECK_CONTAINS(test_train("--resume run " CPU).err, "resuming after step 6");
    program_check_same_runs("whole", "run");
    CHECK(file_exists("run/step-000006-good") && !file_exists("run/metrics-1.jsonl"));
}

TEST(refused_commands_change_nothing) {
    static const char *const refusals[] = {
        "gzip < text.txt | \"$TRAIN\" --resume run --data -",
        "head -c 5000 text.txt | \"$TRAIN\" --resume run --data - --freeze 'wte.*'",
        "echo | \"$TRAIN\" --resume run --val-data - --keep 1",
        "\"$TRAIN\" --resume run --out a/b/branch --seq-len 99",
        "\"$TRAIN\" --resume run/step-000004 --min-lr 1",
        "echo abc | \"$TRAIN\" --data - --out a/b/c",
        "echo abc | \"$TRAIN\" --data - --out empty",
        "\"$TRAIN\" --init broken --data text.txt --optimizer disk --disk-dir a/state",
        "\"$TRAIN\" --init model --data text.txt --out model",
        "\"$TRAIN\" --data text.txt --out run/best",
        "\"$TRAIN\" --data text.txt --out steps",
        "head -c 5000 text.txt | \"$TRAIN\" compare --optimizers adamw --data - --out compared",
    };
    write_text();
    shell("\"$TRAIN\" " TINY_MODEL CPU HALF "--data - --out run < text.txt; "
          "\"$TRAIN\" compare " TINY_MODEL CPU "--steps 2 --optimizers adamw --seeds 1 --data - "
          "--out compared < text.txt; mkdir empty steps; cp -R run/step-000004 steps; "
          "cp -RL run/latest model; rm model/trainer.json; cp -R model broken; "
          "printf '\\377\\377\\377\\377' | dd of=broken/model.safetensors bs=1 conv=notrunc "
          "seek=$(($(wc -c < model/model.safetensors) - 4))");
    const char *before = test_shell(SNAPSHOT).out;
    for (int i = 0; i < LENGTH(refusals); i++) {
        test_note("%s", refusals[i]);
        Outcome outcome = test_shell("%s " CPU, refusals[i]);
        CHECK_CONTAINS(outcome.err, "error");
        check_output(SNAPSHOT, before);
    }
}

TEST(piped_data_never_replaces_an_earlier_copy) {
    write_text();
    test_train(TINY_MODEL CPU HALF "--data - --out run < text.txt");
    test_train("--resume run " CPU "--stop-after 7 --data - < text.txt");
    shell("head -c 5000 text.txt | \"$TRAIN\" --resume run " CPU "--data -");
    check_output("cd run; stat -c '%s %n' stdin*", "20000 stdin\n5000 stdin-2\n");
}

TEST(saved_switches_turn_off) {
    static const char *const switches[] = {"recompute",     "decay-all",         "l2",
                                           "amsgrad",       "maximize",          "no-save",
                                           "release-grads", "no-bias-correction"};
    write_text();
    test_train(ON_TEXT HALF "--clip 0 --out run");
    for (int i = 0; i < LENGTH(switches); i++) {
        test_note("--%s", switches[i]);
        test_train("--resume run " CPU "--steps 99 --stop-after %d --%s", 7 + 2 * i, switches[i]);
        check_output("grep -c true run/settings.json", "1\n");
        test_train("--resume run " CPU "--stop-after %d --%s=false", 8 + 2 * i, switches[i]);
        check_output("grep -c true run/settings.json", "0\n");
        CHECK_EQUAL(number_in("run/latest/trainer.json", "step"), 8 + 2 * i);
    }
    CHECK_CONTAINS(test_train("plan --budget 1G --recompute=false").out, " --recompute=false");
}

QUICK_TEST(place_goes_on_at_another_row_length) {
    Batches batches = {{.tokens = 101}, .seq_len = 10};
    Batches longer = {{.tokens = 101}, .seq_len = 25, .origin_row = 13};
    longer.origin = batches_place(&batches, 13);
    static const int64_t offsets[] = {30, 55, 0, 25, 50, 75, 0};
    for (int i = 0; i < LENGTH(offsets); i++)
        CHECK_EQUAL(batches_offset(&longer, 13 + i), offsets[i]);
    CHECK_EQUAL(batches_place(&longer, 15).epoch, 2);

    // With nothing changed, an origin anywhere gives the rows of an unbroken run.
    for (int64_t row = 0; row < 60; row++) {
        batches.shuffled = row >= 30;
        Batches resumed = batches;
        resumed.origin_row = row;
        resumed.origin = batches_place(&batches, row);
        for (int64_t later = row; later < row + 25; later++)
            CHECK_EQUAL(batches_offset(&resumed, later), batches_offset(&batches, later));
    }
}

TEST(place_is_saved_in_tokens) {
    write_text();
    test_train(ON_TEXT "--order sequential --seq-len 5 --steps 99 --stop-after 3 --out run");
    test_train("--resume run " CPU "--seq-len 16 --batch 3 --stop-after 5");
    test_train("--resume run " CPU "--seq-len 7 --accumulate 2 --stop-after 6");
    CHECK_EQUAL(number_in("run/latest/trainer.json", "token"), 3 * 4 * 5 + 2 * 3 * 16 + 2 * 3 * 7);
}
