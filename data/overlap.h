// Keeps the same text from being read twice, or being both trained and validated on.
#pragma once

#include "data/corpus.h"

// Leaves the validation files out of `training`, and fails if none would be left. Files that are
// all named on both sides stay, with a warning, since that can only be meant. So do those of a
// run that keeps its former reading.
bool overlap_hold_out(Inputs *training, const Inputs *validation, const InputsQuery *query,
                      Error *error);

// Where one folder or glob gives both text and tokens, leaves out each shard that has exactly the
// tokens of all that text, or of the file with its stem. Other such tokens get a warning.
void overlap_leave_out_tokenized(Inputs *inputs, const Inputs *validation,
                                 const CorpusOptions *options);

// Warns if a training file has the same bytes as another file that validates. Each corpus was
// opened from the inputs before it.
void overlap_warn_of_copies(const Inputs *training, const Corpus *corpus, const Inputs *validation,
                            const Corpus *validation_corpus);
