// The input is a chat template. What renders must do so again alike, with marks that are in order
// and that cover all that came from the variables. A chat must then get a mask, or a refusal.
#include "core/io/file.h"
#include "data/chat/encode.h"
#include "test/fuzz/fuzz.h"

// No escape spells this byte. Unless the template holds it, it can only come from a variable.
#define DYE "\xff"

static const char variables_json[] =
    "{\"messages\": [{\"role\": \"system\", \"content\": \" a" DYE "\\u3000\"},"
    " {\"role\": \"user\", \"content\": \"\\u00e9, \\u0000'\\\"\xe2\x80" DYE " b\\n\"},"
    " {\"role\": \"assistant\", \"content\": \"\", \"calls\": [{\"" DYE "\": [1, 2.5, null]}]}],"
    " \"s\": \"x" DYE
    ",y\", \"n\": -9223372036854775808, \"f\": [NaN, 1e999, 99999999999999999999],"
    " \"b\": true}";

static bool holds(const Json *tree, const Json *value) {
    for (int64_t i = 0; i < tree->count; i++)
        if (&tree->items[i] == value || holds(&tree->items[i], value)) return true;
    return false;
}

static bool is_dyed(const char *text, int64_t bytes) {
    return bytes > 0 && memchr(text, DYE[0], bytes) != NULL;
}

static void demand_sound_marks(const JinjaOutput *output, const Json *root, bool may_add_dye) {
    const char *text = text_buffer_span(&output->text).start;
    int64_t at = 0;
    for (int64_t i = 0; i < output->mark_count; i++) {
        JinjaMark mark = output->marks[i];
        const Json *source = mark.source;
        DEMAND(at <= mark.start && mark.start < mark.end && mark.end <= output->text.bytes);
        DEMAND(holds(root, source));
        DEMAND(may_add_dye || !is_dyed(text + at, mark.start - at));
        DEMAND(may_add_dye || !is_dyed(text + mark.start, mark.end - mark.start) ||
               is_dyed(source->text, source->text_bytes) ||
               is_dyed(source->key, source->key_bytes));
        at = mark.end;
    }
    DEMAND(may_add_dye || !is_dyed(text + at, output->text.bytes - at));
}

static const char tokenizer_json[] =
    "{\"added_tokens\": [{\"id\": 4, \"content\": \"</s>\", \"special\": true, \"rstrip\": true}],"
    " \"pre_tokenizer\": {\"type\": \"ByteLevel\"}, \"model\": {\"type\": \"BPE\","
    " \"vocab\": {\"a\": 0, \"s\": 1, \"sa\": 2, \"<\": 3}, \"merges\": [\"s a\"]}}";

static void demand_a_mask(Bytes template) {
    static Tokenizer tokenizer;
    if (tokenizer.vocab == 0)
        DEMAND(
            file_replace(TOKENIZER_FILE, tokenizer_json, sizeof tokenizer_json - 1, &fuzz_error) &&
            tokenizer_load(&tokenizer, ".", &fuzz_error));
    Chat chat = {0};
    const char *contents[] = {"a</s>", "", " s", "a s </s>"};
    for (int i = 0; i < LENGTH(contents); i++)
        chat_add(&chat, i % 2 ? ROLE_ASSISTANT : ROLE_USER, span_of(contents[i]));
    ChatFormat format;
    ChatTokens encoded = {0};
    if (fuzz_accepted(chat_format_open(&format, &tokenizer, (Span){template.start, template.bytes},
                                       "input", (struct tm){.tm_mday = 1}, &fuzz_error) &&
                      chat_encode(&encoded, &format, &chat, false, &fuzz_error))) {
        int answers = 0;
        for (int64_t i = 0; i < encoded.tokens.count; i++)
            answers += encoded.is_answer[i] && (i == 0 || !encoded.is_answer[i - 1]);
        DEMAND(answers <= 2);
    }
    chat_tokens_free(&encoded);
    chat_format_close(&format);
    chat_free(&chat);
}

void fuzz_one(Bytes input) {
    static Json root;
    static JinjaOutput first, second; // reused, as in a run
    if (root.count == 0)
        DEMAND(json_parse_lenient(&root, variables_json, sizeof variables_json - 1, "variables", 1,
                                  1, &fuzz_error));
    JinjaVariable variables[5];
    for (int i = 0; i < LENGTH(variables); i++)
        variables[i] = (JinjaVariable){root.items[i].key, &root.items[i]};
    JinjaInput given = {variables, LENGTH(variables), {.tm_year = 124, .tm_mday = 1}};

    Jinja *jinja = jinja_parse(input.start, input.bytes, "input", &fuzz_error);
    if (!fuzz_accepted(jinja != NULL)) return;
    if (fuzz_accepted(jinja_render(&first, jinja, &given, &fuzz_error))) {
        demand_sound_marks(&first, &root, is_dyed(input.start, input.bytes));
        DEMAND(jinja_render(&second, jinja, &given, &fuzz_error));
        DEMAND(span_equal(text_buffer_span(&first.text), text_buffer_span(&second.text)));
        DEMAND(first.mark_count == second.mark_count);
    }
    jinja_free(jinja);
    demand_a_mask(input);
}
