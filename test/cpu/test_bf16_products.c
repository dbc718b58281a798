// --matmul bf16, from the command line to the files that a run leaves.
#include "cpu/cpu.h"
#include "test/support/program.h"

#define RUN SMALL_MODEL "--device cpu --data text.txt --steps 6 --eval-batches 1 --optimizer mixed "
#define HINT "--matmul bf16 may be"
#define EMULATED "--matmul bf16 is emulated"

static double last_loss(const char *run) {
    Curve curve = program_curves(run).training;
    CHECK_EQUAL(curve.count, 6);
    return curve.points[curve.count - 1].loss;
}

static void check_same_bits(const char *model) {
    test_note("%s", model);
    test_train(RUN "%s --matmul bf16 --threads 1 --out one", model);
    test_train(RUN "%s --matmul bf16 --threads 3 --out three", model);
    program_check_same_runs("one", "three");
    test_train(RUN "%s --matmul bf16 --weights disk --state disk --out streamed", model);
    program_check_same_runs("one", "streamed");
    test_train(RUN "%s --matmul bf16 --stop-after 3 --out resumed", model);
    test_train("--resume resumed --device cpu");
    program_check_same_runs("one", "resumed");

    test_train(RUN "%s --out exact", model);
    CHECK(last_loss("one") != last_loss("exact"));
    CHECK_NEAR(last_loss("one"), last_loss("exact"), 0.01);
    CHECK_EQUAL(test_shell("rm -r one three streamed resumed exact").status, 0);
}

TEST(bf16_products_keep_their_bits_under_threads_placement_and_resuming) {
    program_write_text("text.txt", 20000, 1);
    check_same_bits("--model tiny");
    check_same_bits("--model llama-tiny");
}

TEST(bf16_products_resume_on_any_processor_and_can_be_left) {
    program_write_text("text.txt", 20000, 1);
    test_train(RUN "--matmul bf16 --out whole");
    test_train(RUN "--matmul bf16 --stop-after 2 --out moved");
    CHECK_CONTAINS(test_train("--resume moved --device cpu --isa portable --stop-after 4").err,
                   EMULATED);
    CHECK_CONTAINS(test_read_file(NULL, "moved/latest/trainer.json"), "\"matmul\": \"bf16\"");
    CHECK(!strstr(test_train("--resume moved --device cpu --isa portable --matmul own").err,
                  EMULATED));
    CHECK_CONTAINS(test_read_file(NULL, "moved/latest/trainer.json"), "\"matmul\": \"own\"");
    CHECK_NEAR(last_loss("moved"), last_loss("whole"), 0.01);
}

TEST(bf16_products_are_offered_only_where_they_are_native) {
    program_write_text("text.txt", 20000, 1);
    bool is_native = cpu_has_bf16_products(cpu_best_isa());
    CHECK_EQUAL(strstr(test_train(RUN "--no-save").err, HINT) != NULL, is_native);
    CHECK(!strstr(test_train(RUN "--no-save --isa portable").err, HINT));
    const char *chosen = test_train(RUN "--no-save --matmul bf16").err;
    CHECK(!strstr(chosen, HINT));
    CHECK_CONTAINS(test_train("info").out, is_native ? "native products" : "emulated products");
    CHECK_EQUAL(strstr(chosen, EMULATED) == NULL, is_native);
}
