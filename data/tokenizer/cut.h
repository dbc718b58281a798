// Where a text can be cut, so that its two parts have the ids of the whole however it goes on. That
// lets a file be read in bounded memory, and be shared among threads.
#pragma once

#include "data/tokenizer/stages.h"

// Both set `start` for the part after the cut, if they find one.

// The first such place from `least` (above 0) on, or the text's length.
int64_t cut_find_next(TextStart *start, const Stages *stages, Span text, int64_t least);
// The last such place, or 0.
int64_t cut_find_last(TextStart *start, const Stages *stages, Span text);
