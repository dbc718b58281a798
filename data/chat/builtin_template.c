#include "data/chat/builtin_template.h"

#include "data/tokenizer/stages.h"

#define CHATML                                                                                     \
    "{%%- for message in messages %%}\n"                                                           \
    "{{- '<|im_start|>' + message['role'] + '\\n' + message['content'] + '<|im_end|>\\n' }}\n"     \
    "{%%- endfor %%}\n"                                                                            \
    "{%%- if add_generation_prompt %%}{{ '<|im_start|>assistant\\n' }}{%% endif %%}\n"

#define PLAIN                                                                                      \
    "{%%- for message in messages %%}\n"                                                           \
    "{{- message['role'] | capitalize }}{{ ':\\n' + message['content'] }}\n"                       \
    "{%%- if message['role'] == 'assistant' %%}{{ %s }}{%% endif %%}{{ '\\n\\n' }}\n"              \
    "{%%- endfor %%}\n"                                                                            \
    "{%%- if add_generation_prompt %%}{{ 'Assistant:\\n' }}{%% endif %%}\n"

bool builtin_template_is(const char *name) {
    return strcmp(name, "chatml") == 0 || strcmp(name, "plain") == 0;
}

static bool has_added(const Stages *stages, const char *text) {
    return stages && added_find(&stages->added, span_of(text));
}

char *builtin_template_create(const char *name, const Tokenizer *tokenizer, Error *error) {
    const Stages *stages = tokenizer->stages;
    bool begins = stages && stages->specials.begin != TOKEN_NONE &&
                  stages->specials.begin == stages->named_begin;
    const char *beginning = begins ? "{{- bos_token }}\n" : "";
    if (strcmp(name, "plain") == 0) {
        bool has_end = stages && added_with_id(&stages->added, tokenizer->end_of_text);
        return heap_format("%s" PLAIN, beginning,
                           has_end ? "eos_token" : "'" BUILTIN_ENDING_BYTE "'");
    }
    if (has_added(stages, "<|im_start|>") && has_added(stages, "<|im_end|>"))
        return heap_format("%s" CHATML, beginning);
    error_set(error, "--chat-template chatml needs the tokens <|im_start|> and <|im_end|>, which "
                     "the tokenizer lacks; give --chat-template plain, which needs none");
    return NULL;
}
