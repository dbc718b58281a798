#include "optim/state/convert.h"

#include <stdio.h>

#include "optim/math/master.h"
#include "optim/math/moment.h"
#include "optim/presets.h"
#include "optim/state/recode.h"

// ---- Weights ----

typedef struct {
    const TensorPlan *plan;
    const Backend *device;
} WeightTarget;

// Writes a piece to each of the master, the weights and the residual that the tensor has.
static void write_weights(void *context, FloatPiece piece) {
    const WeightTarget *target = context;
    const TensorPlan *plan = target->plan;
    const Home *homes = plan->homes;
    if (home_exists(homes[STATE_MASTER]))
        home_write_rounded(homes[STATE_MASTER], target->device, plan_master_format(plan), piece);
    if (home_exists(homes[ARRAY_WEIGHTS]))
        home_write_rounded(homes[ARRAY_WEIGHTS], target->device, plan->weights_format, piece);
    if (!home_exists(homes[STATE_RESIDUAL])) return;
    int bits = master_residual_bits(plan->recipe.master);
    for (int64_t i = 0; i < piece.count; i++)
        moment_put_code(piece.scratch, bits, i,
                        master_encode(plan->recipe.master, piece.values[i], false, 0).residual);
    home_write(homes[STATE_RESIDUAL], target->device, piece.first * bits / 8, piece.scratch,
               piece.count * bits / 8);
}

bool convert_weights(const TensorPlan *plan, const Backend *device, const TensorSource *source,
                     Error *error) {
    return source_read_pieces(write_weights, &(WeightTarget){plan, device}, source,
                              source_find(source, plan->tensor->name), plan->share.first,
                              plan->share.end, error);
}

bool convert_changes_weights(const TensorPlan *plan, const SavedState *saved) {
    return master_has_residual(saved->recipe.master) && saved->recipe.master != plan->recipe.master;
}

static bool convert_residual(Pieces *pieces) {
    const TensorPlan *plan = pieces->plan;
    Master from = pieces->saved->recipe.master;
    if (!master_has_residual(from)) return true;
    if (!convert_changes_weights(plan, pieces->saved)) return pieces_copy(pieces, STATE_RESIDUAL);

    float *values = pieces->values;
    Array master = {pieces->packed, plan_master_format(plan)};
    for (int64_t first = plan->share.first; pieces_take(pieces, plan->share, first);
         first += PIECE_SIZE) {
        pieces_read_home(master.data, pieces, STATE_MASTER);
        for (int64_t i = 0; i < pieces->count; i++) values[i] = array_load(master, i);
        if (!pieces_read_saved(pieces->packed, pieces, STATE_RESIDUAL)) return false;
        for (int64_t i = 0; i < pieces->count; i++) {
            uint32_t residual = moment_code(pieces->packed, master_residual_bits(from), i);
            values[i] = master_decode(from, (StoredMaster){values[i], residual});
        }
        write_weights(&(WeightTarget){plan, pieces->device},
                      (FloatPiece){first, pieces->count, values, pieces->packed});
    }
    return true;
}

// ---- All of the state ----

bool convert_state(const TensorPlan *plan, const Backend *device, const SavedState *saved,
                   Error *error) {
    Pieces pieces = pieces_begin(plan, device, saved, error);
    bool ok = convert_residual(&pieces) && recode_moments(&pieces);
    pieces_end(&pieces);
    return ok;
}

// ---- The notice ----

enum { CHANGES_BYTES = 1000, CHANGE_BYTES = 64 };

// Each change stands between a space and a comma, and only once.
static void list_change(char changes[CHANGES_BYTES], const char *what, const char *from,
                        const char *to) {
    char change[CHANGE_BYTES];
    snprintf(change, sizeof change, " %s from %s to %s,", what, from, to);
    if (strcmp(from, to) == 0 || strstr(changes, change)) return;
    size_t length = strlen(changes);
    snprintf(changes + length, CHANGES_BYTES - length, "%s", change);
}

static const char *on_or_off(bool on) {
    return on ? "on" : "off";
}

static const char *residual_name(Master master) {
    return master_has_residual(master) ? master_names[master] : "none";
}

void convert_announce(const TensorPlan *plans, const SavedState *saved, int count) {
    char changes[CHANGES_BYTES] = "";
    for (int i = 0; i < count; i++) {
        if (plans[i].tensor->frozen) continue;
        Recipe from = saved[i].recipe, to = plans[i].recipe;
        list_change(changes, "residuals", residual_name(from.master), residual_name(to.master));
        list_change(changes, "first moments", encoding_names[from.m], encoding_names[to.m]);
        list_change(changes, "second moments", encoding_names[from.v], encoding_names[to.v]);
        list_change(changes, "--amsgrad", on_or_off(from.amsgrad), on_or_off(to.amsgrad));
    }
    if (changes[0])
        notice("converted %s through fp32:%.*s", saved->source->origin, (int)strlen(changes) - 1,
               changes);
}
