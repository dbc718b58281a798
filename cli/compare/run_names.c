#include "cli/compare/run_names.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>

#include "cli/flags/flag_text.h"
#include "cli/flags/flag_value.h"
#include "core/heap.h"
#include "core/io/crc32.h"

#define RATE_MARK "-lr"
#define SEED_MARK "-seed"

enum { MOST_LETTERS = 48 };

// The text's letters and digits in lower case, with one dash for whatever lies between them.
static char *letters_of(const char *text) {
    char *letters = heap_allocate(MOST_LETTERS + 2, 1);
    bool has_skipped = false;
    for (int count = 0; *text && count < MOST_LETTERS; text++) {
        bool is_kept = isalnum((unsigned char)*text) || (count > 0 && *text == '_');
        if (is_kept && has_skipped && count > 0) letters[count++] = '-';
        if (is_kept) letters[count++] = (char)tolower((unsigned char)*text);
        has_skipped = !is_kept;
    }
    return letters;
}

// The flags in the table's order and spelling, after the preset, which may be a shared one.
static char *canonical_flags(const Settings *own, const Preset *preset) {
    TextList words = {0};
    text_list_add(&words, preset->name);
    for (const Flag *flag = flags; flag < flags + flag_count; flag++)
        if (flag_origin(own, flag) == ORIGIN_GIVEN && flag_field(own, flag) != &own->preset)
            flag_add_words(&words, own, flag);
    return text_list_join_and_free(&words, " ");
}

// settings.json does not hold the machine's flags, so only a folder's name can tell them.
static bool has_unsaved_flag(const Settings *own) {
    for (const Flag *flag = flags; flag < flags + flag_count; flag++)
        if (flag_origin(own, flag) == ORIGIN_GIVEN &&
            (flag->resume == RESUME_FORGETS || flag->forgotten))
            return true;
    return false;
}

static uint32_t extend_checksum(uint32_t crc, const char *text) {
    return crc32_extend(crc, text, (int64_t)strlen(text) + 1);
}

char *run_name_stem(const VariantText *text, const Preset *preset) {
    char *canonical = canonical_flags(&text->own, preset);
    const char *name = text->label ? text->label : canonical;
    char *letters = letters_of(name);
    bool is_plain = preset_find(name) ? strcmp(name, canonical) == 0
                                      : strcmp(name, letters) == 0 && !strstr(name, RATE_MARK) &&
                                            !has_unsaved_flag(&text->own);
    char *stem = is_plain ? heap_format("%s", name)
                          : heap_format("%s-%08" PRIx32, letters[0] ? letters : "variant",
                                        extend_checksum(extend_checksum(0, name), canonical));
    free(letters);
    free(canonical);
    return stem;
}

char *run_name(const char *stem, RunKey key) {
    if (key.rate == 0) return heap_format("%s" SEED_MARK "%" PRId64, stem, key.seed);
    char *rate = real_text(key.rate);
    char *name = heap_format("%s" RATE_MARK "%s" SEED_MARK "%" PRId64, stem, rate, key.seed);
    free(rate);
    return name;
}

static const char *after(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

bool run_name_parse(RunKey *key, const char *name, const char *stem) {
    const char *rest = after(name, stem);
    const char *rate = rest ? after(rest, RATE_MARK) : NULL;
    const char *seed = rest ? strstr(rest, SEED_MARK) : NULL;
    if (!seed) return false;
    seed += strlen(SEED_MARK);
    if (!isdigit((unsigned char)*seed) || (rate && !isdigit((unsigned char)*rate))) return false;
    *key = (RunKey){rate ? strtod(rate, NULL) : 0, strtoll(seed, NULL, 10)};
    char *spelt = run_name(stem, *key);
    bool is_same = strcmp(spelt, name) == 0;
    free(spelt);
    return is_same;
}
