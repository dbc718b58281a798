// Checks of the model's operations, on the shapes that a step gives them. The family of the
// checker's shape decides which they are, and `precision` is the weights' format.
#pragma once

#include "cli/check/check.h"

// Each linear layer's three matmuls and the head's, with their epilogues, and sampling's.
void check_products(const Checker *checker, Format precision);

// Forward and backward over all rows; both with dropout, over one packed row of two key heads; and
// a cached query.
void check_attention(const Checker *checker, Format precision);

// For GPT-2 the embedding, layer norm, the bias's gradient, dropout, gather and the loss. For Llama
// what it adds to those: its embedding, RMSNorm, rotary positions and SwiGLU.
void check_small_operations(const Checker *checker, Format precision);
