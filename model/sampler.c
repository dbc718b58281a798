#include "model/sampler.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "core/heap.h"

// The lower id wins a tie.
static bool is_likelier(Candidate a, Candidate b) {
    return a.weight > b.weight || (a.weight == b.weight && a.token < b.token);
}

static void swap(Candidate *a, Candidate *b) {
    Candidate kept = *a;
    *a = *b;
    *b = kept;
}

static void sift_down(Candidate *heap, int64_t size, int64_t parent) {
    for (int64_t child; (child = 2 * parent + 1) < size; parent = child) {
        if (child + 1 < size && is_likelier(heap[child + 1], heap[child])) child++;
        if (!is_likelier(heap[child], heap[parent])) return;
        swap(&heap[child], &heap[parent]);
    }
}

static double total_weight(const Candidate *candidates, int64_t count) {
    double total = 0;
    for (int64_t i = 0; i < count; i++) total += (double)candidates[i].weight;
    return total;
}

// Moves the likeliest candidates to the end, until there are `most` or they weigh `enough`, and
// returns how many. This is a heap sort that stops early: few of 50,257 tokens are ever wanted.
static int64_t keep_likeliest(Candidate *candidates, int64_t count, int64_t most, double enough) {
    for (int64_t parent = count / 2 - 1; parent >= 0; parent--)
        sift_down(candidates, count, parent);
    int64_t kept = 0;
    double weight = 0;
    do {
        weight += (double)candidates[0].weight;
        kept++;
        swap(&candidates[0], &candidates[count - kept]);
        sift_down(candidates, count - kept, 0);
    } while (kept < smaller(most, count) && weight < enough);
    return kept;
}

int32_t sampler_pick(Candidate *candidates, const SamplerSettings *settings, double uniform) {
    int64_t count = settings->vocab;
    Candidate best = candidates[0];
    for (int64_t i = 0; i < count; i++) {
        if (!isfinite(candidates[i].weight)) return -1;
        if (is_likelier(candidates[i], best)) best = candidates[i];
    }
    if (settings->temperature == 0) return best.token;

    for (int64_t i = 0; i < count; i++)
        candidates[i].weight =
            (float)exp((double)(candidates[i].weight - best.weight) / settings->temperature);
    const Candidate *end = candidates + count;
    if (settings->top_k > 0) {
        int64_t kept = keep_likeliest(candidates, count, settings->top_k, HUGE_VAL);
        candidates += count - kept;
        count = kept;
    }
    if (settings->top_p < 1)
        count = keep_likeliest(candidates, count, count,
                               settings->top_p * total_weight(candidates, count));

    const Candidate *pick = end - count;
    double remaining = uniform * total_weight(pick, count);
    while (pick + 1 < end && (remaining -= (double)pick->weight) > 0) pick++;
    return pick->token;
}

Sampler sampler_create(const Model *model, const Backend *backend, const Activations *memory,
                       SamplerSettings settings, const int32_t *prompt, int64_t prompt_length) {
    Activations *activations = heap_allocate(1, sizeof *activations);
    *activations = activations_for_sampling(memory, model);
    Sampler sampler = {
        .settings = settings,
        .activations = activations,
        .pass = {.model = model, .backend = backend, .activations = activations, .rows = 1},
        .window = heap_allocate(activations->seq_len + 1, sizeof(int32_t)),
        .candidates = heap_allocate(settings.vocab, sizeof(Candidate))};
    sampler_set_prompt(&sampler, prompt, prompt_length);
    return sampler;
}

void sampler_destroy(Sampler *sampler) {
    activations_destroy(sampler->activations);
    free(sampler->activations);
    free(sampler->window);
    free(sampler->candidates);
}

// The last token is always computed again, since the cache holds no logits.
void sampler_set_prompt(Sampler *sampler, const int32_t *prompt, int64_t prompt_length) {
    sampler->length = smaller(prompt_length, sampler->activations->seq_len);
    int64_t kept = larger(0, smaller(sampler->pass.cached, sampler->length - 1));
    for (int64_t i = 0; i < sampler->length; i++) {
        int32_t token = prompt[prompt_length - sampler->length + i];
        if (token != sampler->window[i]) kept = smaller(kept, i);
        sampler->window[i] = token;
    }
    sampler->pass.cached = kept;
}

// Runs the model on the tokens of the window that are not cached, up to `end`.
static void compute(Sampler *sampler, int64_t end) {
    Pass *pass = &sampler->pass;
    pass->seq_len = end;
    Rows rows = pass_rows(pass);
    memcpy(rows.inputs, sampler->window + pass->cached, rows.seq_len * sizeof(int32_t));
    rows_number_positions(rows, pass->cached);
    pass_forward(pass);
    if (end == sampler->length) pass_last_logits(pass);
    pass->backend->synchronize();
    pass->cached = end;
}

bool sampler_prefill(Sampler *sampler, int64_t tokens) {
    int64_t end = sampler->pass.cached + tokens;
    if (end >= sampler->length) return false;
    compute(sampler, end);
    return true;
}

// A window that has overflowed slides. Every token then has a new position, so the cache is of no
// more use.
static void slide(Sampler *sampler) {
    int64_t room = sampler->activations->seq_len;
    if (sampler->length <= room) return;
    int64_t dropped = sampler->settings.slides_by_half ? divide_up(room, 2) : 1;
    sampler->length -= dropped;
    memmove(sampler->window, sampler->window + dropped, sampler->length * sizeof(int32_t));
    sampler->pass.cached = 0;
}

// As in transformers (Keskar et al., "CTRL", 2019): a positive logit is divided by the penalty, and
// a negative one multiplied, once however often its token has come.
static void penalize_repeats(Sampler *sampler) {
    double penalty = sampler->settings.repeat_penalty;
    if (penalty == 0 || penalty == 1) return;
    for (int64_t i = 0; i < sampler->length; i++) {
        int32_t token = sampler->window[i];
        if (token >= sampler->settings.vocab) continue;
        float logit = array_load(sampler->activations->host_logits, token);
        if (!isfinite(logit)) continue;
        sampler->candidates[token].weight =
            logit > 0 ? fminf(logit / (float)penalty, FLT_MAX) : logit * (float)penalty;
    }
}

int32_t sampler_next(Sampler *sampler) {
    slide(sampler);
    compute(sampler, sampler->length);
    for (int32_t token = 0; token < sampler->settings.vocab; token++)
        sampler->candidates[token] =
            (Candidate){array_load(sampler->activations->host_logits, token), token};
    penalize_repeats(sampler);
    RandomBits bits = random_bits(sampler->settings.key, (uint64_t)sampler->drawn++);
    int32_t token =
        sampler_pick(sampler->candidates, &sampler->settings, random_uniform(bits.word[0]));
    if (token >= 0) sampler->window[sampler->length++] = token;
    return token;
}
