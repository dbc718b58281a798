#include "data/tokenizer/special.h"

#include "data/tokenizer/stage_json.h"

// As a post-processor it only moves the tokens' offsets in the text.
static bool read_byte_level(void *stage, const Json *step, Error *error) {
    (void)stage, (void)step, (void)error;
    return true;
}

// A piece such as {"SpecialToken": {"id": "<s>"}} names an entry of the step's "special_tokens".
static bool read_piece(int32_t *id, const Json *piece, const Json *step, Error *error) {
    const Json *token = NULL, *entries = NULL, *ids = NULL;
    const char *name = NULL;
    if (!json_get(&token, piece, "SpecialToken", JSON_OBJECT, error) ||
        !json_get_string(&name, token, "id", error) ||
        !json_get(&entries, step, "special_tokens", JSON_OBJECT, error) ||
        !json_get(&token, entries, name, JSON_OBJECT, error) ||
        !json_get(&ids, token, "ids", JSON_ARRAY, error))
        return false;
    if (*id != TOKEN_NONE || ids->count != 1)
        return error_set(error,
                         "%s: adds \"%.100s\", but only one token is supported before a text, and "
                         "one after",
                         step->origin, name);
    int64_t value = 0;
    if (!json_get_integer(&value, ids->items, NULL, 0, INT32_MAX, error)) return false;
    *id = (int32_t)value;
    return true;
}

static bool read_template(void *stage, const Json *step, Error *error) {
    Specials *specials = stage;
    const Json *pieces = NULL;
    if (!json_get(&pieces, step, "single", JSON_ARRAY, error)) return false;
    int texts = 0;
    for (int64_t i = 0; i < pieces->count; i++) {
        const Json *piece = &pieces->items[i];
        if (json_find(piece, "Sequence"))
            texts++;
        else if (!read_piece(texts == 0 ? &specials->begin : &specials->end, piece, step, error))
            return false;
    }
    return texts == 1 || json_refuse(pieces, "one that holds the text once", error);
}

bool specials_read(Specials *specials, const Json *root, Error *error) {
    static const StepType types[] = {{"ByteLevel", read_byte_level},
                                     {"TemplateProcessing", read_template}};
    static const StageFormat format = {"post_processor", "processors", types, LENGTH(types)};
    *specials = SPECIALS_NONE;
    return stage_read(specials, &format, root, error);
}
