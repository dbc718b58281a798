#include "data/tokenizer/decode.h"

#include <ctype.h>
#include <stdlib.h>

// ---- Reading

// The tokens are held as bytes already.
static bool read_byte_level(void *stage, const Json *step, Error *error) {
    (void)stage, (void)step, (void)error;
    return true;
}

static DecodeStep *add_step(Decoder *decoder, DecodeStep step) {
    decoder->steps[decoder->count] = step;
    return &decoder->steps[decoder->count++];
}

static bool check_not_fused(const Decoder *decoder, const Json *step, Error *error) {
    return !decoder->is_fused ||
           error_set(error, "%s: only Strip is supported after Fuse", step->origin);
}

static bool read_replace(void *stage, const Json *step, Error *error) {
    DecodeStep *added = add_step(stage, (DecodeStep){.kind = DECODE_REPLACE});
    return check_not_fused(stage, step, error) &&
           step_read_replace(added->from, added->to, step, error);
}

static bool read_metaspace(void *stage, const Json *step, Error *error) {
    DecodeStep *added = add_step(stage, (DecodeStep){.kind = DECODE_REPLACE, .to = " "});
    PrefixRule prefix = PREFIX_NEVER;
    if (!step_read_metaspace(added->from, &prefix, step, error)) return false;
    added->drops_in_first = prefix != PREFIX_NEVER;
    return check_not_fused(stage, step, error);
}

static bool read_byte_fallback(void *stage, const Json *step, Error *error) {
    add_step(stage, (DecodeStep){.kind = DECODE_BYTE_FALLBACK});
    return check_not_fused(stage, step, error);
}

static bool read_fuse(void *stage, const Json *step, Error *error) {
    (void)step, (void)error;
    ((Decoder *)stage)->is_fused = true;
    return true;
}

static bool read_strip(void *stage, const Json *step, Error *error) {
    Decoder *decoder = stage;
    DecodeStep strip = {.kind = DECODE_STRIP, .is_first_only = decoder->is_fused};
    int64_t start = 0, stop = 0;
    if (!setting_read_character(strip.from, step, "content", error) ||
        !json_get_integer(&start, step, "start", 0, 1, error) ||
        !json_get_integer(&stop, step, "stop", 0, 0, error))
        return false;
    if (start > 0) add_step(decoder, strip);
    return true;
}

bool decoder_read(Decoder *decoder, const Json *root, bool is_byte_level, Error *error) {
    static const StepType of_bytes[] = {{"ByteLevel", read_byte_level}};
    static const StepType of_text[] = {{"ByteFallback", read_byte_fallback},
                                       {"Fuse", read_fuse},
                                       {"Metaspace", read_metaspace},
                                       {"Replace", read_replace},
                                       {"Strip", read_strip}};
    StageFormat format = {"decoder", "decoders", is_byte_level ? of_bytes : of_text,
                          is_byte_level ? LENGTH(of_bytes) : LENGTH(of_text)};
    // With no decoder, the `tokenizers` package puts a space between tokens.
    if (!is_byte_level && setting_is_off(json_find(root, format.key)))
        add_step(decoder, (DecodeStep){.kind = DECODE_JOIN});
    return stage_read(decoder, &format, root, error);
}

// ---- Decoding

static bool is_fallback_byte(Span token) {
    return token.bytes == sizeof "<0x0A>" - 1 && span_starts_with(token, span_of("<0x")) &&
           isxdigit((uint8_t)token.start[3]) && isxdigit((uint8_t)token.start[4]) &&
           span_last(token) == '>';
}

static void apply(TextBuffer *out, const DecodeStep *step, Span token, bool is_first) {
    Span from = span_of(step->from);
    char byte = 0;
    switch (step->kind) {
    case DECODE_REPLACE:
        text_buffer_replace(out, token, from,
                            span_of(is_first && step->drops_in_first ? "" : step->to));
        return;
    case DECODE_BYTE_FALLBACK:
        if (!is_fallback_byte(token)) break;
        byte = (char)strtol(token.start + 3, NULL, 16);
        token = (Span){&byte, 1};
        break;
    case DECODE_STRIP:
        if ((is_first || !step->is_first_only) && span_starts_with(token, from))
            token = span_from(token, from.bytes);
        break;
    case DECODE_JOIN:
        if (!is_first) text_buffer_append(out, span_of(" "));
        break;
    }
    text_buffer_append(out, token);
}

void decode_token(TextBuffer *text, const Decoder *decoder, Span token, bool is_first) {
    TextBuffer work[2] = {0};
    for (int i = 0; i < decoder->count; i++) {
        TextBuffer *out = &work[i % 2];
        out->bytes = 0;
        apply(out, &decoder->steps[i], token, is_first);
        token = text_buffer_span(out);
    }
    text_buffer_append(text, token);
    for (int i = 0; i < LENGTH(work); i++) free(work[i].start);
}
