// The head, logits [tokens, V] = final_norm(x) head^T, and the loss. model/pass.c calls these.
#pragma once

#include "model/pass_context.h"

// The logits of in [tokens, C], into activations->logits.
void head_forward(const Pass *pass, Array in, int64_t tokens);

// Each token's loss, into activations->host_losses. In training, also the head's gradient, and that
// of final_norm.out in d.normed.
void head_loss(const Pass *pass);

// Where the embedding adds its gradient after head_loss, if the head is the token table.
Gradient head_tied_gradient(const Pass *pass);
