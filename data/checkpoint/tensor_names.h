// A tensor's name as a file stores it is the path of Python attributes that led to it, through
// whatever wrapped the model: "_orig_mod.transformer.h.0._checkpoint_wrapped_module.ln_1.weight".
#pragma once

#include "core/tensor.h"
#include "model/family.h"

#define LANGUAGE_HEAD "lm_head"

// Shortens the name, in place, to the family's own: "h.0.ln_1.weight". Returns NULL, unless the
// tensor belongs to a head for another task: then that head's name.
const char *tensor_name_unwrap(char *name, const Family *family);

// Puts the family's prefix back on an unwrapped name, if its own names keep that.
void tensor_name_add_prefix(char name[TENSOR_NAME_BYTES], const Family *family);
