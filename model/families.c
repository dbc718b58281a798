#include "model/families.h"

#include "model/gpt2.h"
#include "model/llama.h"

const Family *const families[] = {&gpt2_family, &llama_family, &qwen2_family, &qwen3_family,
                                  &mistral_family};
const int family_count = sizeof families / sizeof(const Family *);

const NamedShape *families_named_shape(int number) {
    for (int i = 0; i < family_count; number -= families[i++]->shape_count)
        if (number < families[i]->shape_count) return &families[i]->shapes[number];
    return NULL;
}
