// Writing text: draw a token from the model's logits, feed it back, and repeat.
#pragma once

#include "model/pass.h"

typedef struct {
    double temperature;    // divides the logits; 0 takes the likeliest token
    int64_t top_k;         // keep this many of the likeliest tokens; 0 keeps all
    double top_p;          // of those, keep the fewest whose probability adds up to this
    double repeat_penalty; // weakens the logits of the tokens in the window; 0 and 1 do nothing
    int64_t vocab;         // draw only ids below this: a model may have more than its tokenizer
    bool slides_by_half;   // a full window drops half its tokens, so the cache is rarely rebuilt
    RandomKey key;
} SamplerSettings;

typedef struct {
    float weight; // a logit, then a probability that is not normalized
    int32_t token;
} Candidate;

typedef struct {
    SamplerSettings settings;
    Activations *activations;
    Pass pass;
    int32_t *window; // the last tokens, as many as the activations serve, and the one just drawn
    int64_t length, drawn;
    Candidate *candidates; // [settings.vocab]
} Sampler;

// The activations are those of sampling or of training. A prompt has at least one token by the time
// of the first draw.
Sampler sampler_create(const Model *model, const Backend *backend, const Activations *memory,
                       SamplerSettings settings, const int32_t *prompt, int64_t prompt_length);
void sampler_destroy(Sampler *sampler);

// Starts over from another prompt. The KV cache is kept as far as it begins like the window.
void sampler_set_prompt(Sampler *sampler, const int32_t *prompt, int64_t prompt_length);

// For a caller that cannot wait for a long prompt in one pass: caches its next `tokens`. It does
// nothing, and returns false, once no more than that are left for sampler_next.
bool sampler_prefill(Sampler *sampler, int64_t tokens);

// The next token, or -1 if the logits are not finite.
int32_t sampler_next(Sampler *sampler);

// Picks among `settings->vocab` logits with `uniform`, in (0, 1). It reorders the candidates.
int32_t sampler_pick(Candidate *candidates, const SamplerSettings *settings, double uniform);
