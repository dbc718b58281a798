// One pass of the model over B rows of T tokens. The functions only queue work on the back end:
// results reach the host's buffers once the caller has waited for the compute stream.
#pragma once

#include "model/pass_context.h"

// From the inputs, which the caller has put in pass_rows, to the final norm.
void pass_forward(const Pass *pass);

// After pass_forward: each token's loss, or 0 if it is not scored, into activations->host_losses.
// In training it also starts the backward pass, since each chunk of logits is gone once the next is
// made.
void pass_loss(const Pass *pass);

// After pass_loss: the gradient of every parameter that is not frozen, into the sink.
void pass_backward(const Pass *pass);

// After pass_forward: the last token's logits, into activations->host_logits.
void pass_last_logits(const Pass *pass);
