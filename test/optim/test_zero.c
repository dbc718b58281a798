// How the state is cut among ranks. test/ranks/ has the tests that need several processes.
#include "model/gpt2.h"
#include "model/model.h"
#include "optim/math/encoding.h"
#include "test/support/optimizer_rig.h"
#include "test/support/test.h"

static int64_t state_bytes(OptimizerSettings settings, const Model *model, int rank, int ranks) {
    settings.rank = rank;
    settings.ranks = ranks;
    Arena arena = rig_count(&settings, model->tensors, model->tensor_count);
    int64_t bytes = 0;
    for (Space space = 0; space < SPACE_COUNT; space++)
        bytes += arena.bytes[space][USE_MASTERS] + arena.bytes[space][USE_MOMENTS];
    return bytes;
}

// Two of each row's and column's, which every rank keeps whole.
static double margin_bytes(const Model *model) {
    int64_t floats = 0;
    for (const Tensor *tensor = model->tensors; tensor < model->tensors + model->tensor_count;
         tensor++)
        if (tensor->rank == 2) floats += 2 * (tensor->rows + tensor->columns);
    return (double)(floats * (int64_t)sizeof(float));
}

QUICK_TEST(zero_gives_each_rank_an_even_share_of_gpt2s_state) {
    const char *const names[] = {"adamw", "offload", "kahan", "split", "8bit", "4bit", "minimal"};
    const int teams[] = {2, 3, 8};
    ModelShape shape = {.layers = 12,
                        .heads = 12,
                        .width = 768,
                        .context = 1024,
                        .vocab = 50257,
                        .family = &gpt2_family};
    Model model = model_create(shape, FORMAT_FP32);
    for (int name = 0; name < LENGTH(names); name++) {
        OptimizerSettings settings = rig_settings(names[name]);
        double margins = encoding_has_margins(settings.variant.moment2) ? margin_bytes(&model) : 0;
        double whole = (double)state_bytes(settings, &model, 0, 1) - margins;
        for (const int *ranks = teams; ranks < teams + LENGTH(teams); ranks++) {
            for (int rank = 0; rank < *ranks; rank++) {
                test_note("%s, rank %d of %d", names[name], rank, *ranks);
                double share = (double)state_bytes(settings, &model, rank, *ranks) - margins;
                CHECK_NEAR(share / whole * *ranks, 1, 0.03);
            }
        }
    }
    model_destroy(&model);
}
