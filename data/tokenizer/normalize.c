#include "data/tokenizer/normalize.h"

#include <stdlib.h>

#include "core/io/utf8.h"
#include "data/tokenizer/nfc.h"
#include "data/tokenizer/unicode.h"

enum { MAX_CLUSTER_BYTES = 16 }; // that is looked at for a cut

// ---- Reading

static bool read_nfc(void *stage, const Json *step, Error *error) {
    Normalizer *normalizer = stage;
    if (normalizer->count > 0)
        return error_set(error, "%s: NFC is supported only as the first step", step->origin);
    normalizer->steps[normalizer->count++].kind = NORMALIZE_NFC;
    return nfc_is_built_in() ||
           error_set(
               error,
               "%s: needs utf8proc, which this build lacks; run `make setup`, and then `make`",
               step->origin);
}

static bool read_prepend(void *stage, const Json *step, Error *error) {
    Normalizer *normalizer = stage;
    NormalizeStep *prepend = &normalizer->steps[normalizer->count++];
    prepend->kind = NORMALIZE_PREPEND;
    return setting_read_character(prepend->to, step, "prepend", error);
}

static bool read_replace(void *stage, const Json *step, Error *error) {
    Normalizer *normalizer = stage;
    NormalizeStep *replace = &normalizer->steps[normalizer->count++];
    replace->kind = NORMALIZE_REPLACE;
    return step_read_replace(replace->from, replace->to, step, error);
}

bool normalizer_read(Normalizer *normalizer, const Json *root, Error *error) {
    static const StepType types[] = {
        {"NFC", read_nfc}, {"Prepend", read_prepend}, {"Replace", read_replace}};
    static const StageFormat format = {"normalizer", "normalizers", types, LENGTH(types)};
    return stage_read(normalizer, &format, root, error);
}

bool normalizer_equal(const Normalizer *a, const Normalizer *b) {
    bool equal = a->count == b->count;
    for (int i = 0; equal && i < a->count; i++) {
        const NormalizeStep *x = &a->steps[i], *y = &b->steps[i];
        equal = x->kind == y->kind && strcmp(x->from, y->from) == 0 && strcmp(x->to, y->to) == 0;
    }
    return equal;
}

// ---- Normalizing

void normalize_work_free(NormalizeWork *work) {
    for (int i = 0; i < LENGTH(work->buffers); i++) free(work->buffers[i].start);
}

Span normalize(NormalizeWork *work, const Normalizer *normalizer, Span text, TextStart start) {
    for (int i = 0; i < normalizer->count && text.bytes > 0; i++) {
        const NormalizeStep *step = &normalizer->steps[i];
        TextBuffer *out = &work->buffers[i % 2];
        out->bytes = 0;
        switch (step->kind) {
        case NORMALIZE_NFC: nfc_append(out, text); break;
        case NORMALIZE_PREPEND:
            if (start != START_MIDWAY) text_buffer_append(out, span_of(step->to));
            text_buffer_append(out, text);
            break;
        case NORMALIZE_REPLACE:
            text_buffer_replace(out, text, span_of(step->from), span_of(step->to));
            break;
        }
        text = text_buffer_span(out);
    }
    return text;
}

// ---- Cutting

static bool composes(const Normalizer *normalizer) {
    return normalizer->count > 0 && normalizer->steps[0].kind == NORMALIZE_NFC;
}

// Under NFC a side is a cluster: a character, and the marks that follow it.
bool normalize_narrow(Sides *sides, const Normalizer *normalizer) {
    Span before = sides->before, after = sides->after;
    Character last = unicode_last(before), first = unicode_first(after);
    int64_t back = last.bytes, ahead = first.bytes;
    if (composes(normalizer)) {
        if (first.nfc_role == NFC_ACTIVE) return false;
        for (; last.nfc_role == NFC_ACTIVE; back += last.bytes) {
            if (back >= smaller(before.bytes, MAX_CLUSTER_BYTES)) return false;
            last = unicode_last(span_before(before, before.bytes - back));
        }
        for (Character next;; ahead += next.bytes) {
            if (ahead > smaller(after.bytes - UTF8_MAX_BYTES, MAX_CLUSTER_BYTES)) return false;
            next = unicode_first(span_from(after, ahead));
            if (next.nfc_role != NFC_ACTIVE) break;
        }
    }
    *sides = (Sides){span_from(before, before.bytes - back), span_before(after, ahead)};
    return true;
}

static Span compose(TextBuffer *out, Span cluster) {
    if (unicode_first(cluster).bytes == cluster.bytes) return cluster;
    out->bytes = 0;
    nfc_append(out, cluster);
    return text_buffer_span(out);
}

Sides normalize_sides(NormalizeWork *work, const Normalizer *normalizer, Sides sides) {
    if (composes(normalizer))
        sides = (Sides){compose(&work->buffers[0], sides.before),
                        compose(&work->buffers[1], sides.after)};
    for (int i = 0; i < normalizer->count; i++) {
        const NormalizeStep *step = &normalizer->steps[i];
        if (step->kind != NORMALIZE_REPLACE) continue;
        Span from = span_of(step->from);
        if (span_ends_with(sides.before, from)) sides.before = span_of(step->to);
        if (span_starts_with(sides.after, from)) sides.after = span_of(step->to);
    }
    return sides;
}
