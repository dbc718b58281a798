// The stages of tokenizer.json, on small files that are written here. The expected tokens are those
// of the `tokenizers` package, which test/oracle compares with on far more text.
#include "data/tokenizer/bpe.h"
#include "data/tokenizer/listing.h"
#include "data/tokenizer/nfc.h"
#include "data/tokenizer/pattern.h"
#include "test/support/tokenizer_checks.h"

// ---- Files. In these fragments of JSON a backtick stands for a double quote.

#define SEQUENCE(stage, list, steps) "`" stage "`: {`type`: `Sequence`, `" list "`: [" steps "]},"
#define NORMALIZE(steps) SEQUENCE("normalizer", "normalizers", steps)
#define SPLIT(steps) SEQUENCE("pre_tokenizer", "pretokenizers", steps)
#define DECODE(steps) SEQUENCE("decoder", "decoders", steps)
#define REPLACE(from, to)                                                                          \
    "{`type`: `Replace`, `pattern`: {`String`: `" from "`}, `content`: `" to "`}"
#define METASPACE(scheme, split)                                                                   \
    "{`type`: `Metaspace`, `replacement`: `▁`, `prepend_scheme`: `" scheme "`, `split`: " #split "}"
#define BYTE_LEVEL(prefix, regex)                                                                  \
    "{`type`: `ByteLevel`, `add_prefix_space`: " #prefix ", `use_regex`: " #regex "}"
#define DIGITS(individual) "{`type`: `Digits`, `individual_digits`: " #individual "}"
#define PATTERN(regex)                                                                             \
    "{`type`: `Split`, `behavior`: `Isolated`, `pattern`: {`Regex`: `" regex "`}}"
#define BY_PATTERN(regex) SPLIT(PATTERN(regex) "," BYTE_LEVEL(false, false))
#define LLAMA_REGEX(digits)                                                                        \
    "(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\\\\r\\\\n\\\\p{L}\\\\p{N}]?\\\\p{L}+|\\\\p{N}" digits         \
    "| ?[^\\\\s\\\\p{L}\\\\p{N}]+[\\\\r\\\\n]*|\\\\s*[\\\\r\\\\n]+|\\\\s+(?!\\\\S)|\\\\s+"
#define TEMPLATE(pieces)                                                                           \
    SEQUENCE("post_processor", "processors",                                                       \
             "{`type`: `ByteLevel`}, {`type`: `TemplateProcessing`, `single`: [" pieces "],"       \
             "`special_tokens`: {`<s>`: {`ids`: [1]}, `</s>`: {`ids`: [2]}, `far`: {`ids`: "       \
             "[999999]}}}")
#define TEXT "{`Sequence`: {`id`: `A`}}"
#define SPECIAL(name) "{`SpecialToken`: {`id`: `" name "`}}"

#define BEGINS TEMPLATE(SPECIAL("<s>") "," TEXT)
#define SMOLLM SPLIT(DIGITS(true) "," BYTE_LEVEL(false, true))
#define LLAMA3 BY_PATTERN(LLAMA_REGEX("{1,3}")) BEGINS
#define QWEN2 NORMALIZE("{`type`: `NFC`}") BY_PATTERN(LLAMA_REGEX(""))
#define LLAMA2                                                                                     \
    NORMALIZE("{`type`: `Prepend`, `prepend`: `▁`}," REPLACE(" ", "▁"))                            \
    DECODE(REPLACE("▁", " ") ", {`type`: `ByteFallback`}, {`type`: `Fuse`},"                       \
                             "{`type`: `Strip`, `content`: ` `, `start`: 1, `stop`: 0}")           \
    BEGINS
#define FALLBACK "`byte_fallback`: true, `fuse_unk`: true, `unk_token`: `<unk>`,"

typedef struct {
    const char *stages;
    const char *options; // of the model
    const char *rules;   // of the added token "!a", if there is to be one
    int unused;          // tokens before the useful ones
} Description;

static void put(FILE *file, const char *fragment) {
    for (; fragment && *fragment; fragment++) fputc(*fragment == '`' ? '"' : *fragment, file);
}

// "<unk>", "<s>" and "</s>" come first. A byte-level vocabulary lacks the byte 4.
static int write_vocab(JsonWriter *writer, bool is_byte_level, int unused) {
    static const char *const pieces[] = {"▁", "a", "b", "!", "'", "1", "é"};
    int id = 0;
    json_write_integer(writer, "<unk>", id++);
    json_write_integer(writer, "<s>", id++);
    json_write_integer(writer, "</s>", id++);
    char spelling[16];
    for (int i = 0; i < unused; i++) {
        snprintf(spelling, sizeof spelling, "#%d", i);
        json_write_integer(writer, spelling, id++);
    }
    for (int byte = 0; byte < BYTE_VALUES; byte++) {
        snprintf(spelling, sizeof spelling, "<0x%02X>", byte);
        if (is_byte_level) bpe_spell(spelling, &(char){(char)byte}, 1);
        if (!is_byte_level || byte != 4) json_write_integer(writer, spelling, id++);
    }
    for (int i = 0; !is_byte_level && i < LENGTH(pieces); i++)
        json_write_integer(writer, pieces[i], id++);
    json_write_integer(writer, "ba", id++); // which no merge makes
    return id;
}

static void write_description(Description description) {
    static const char *const of_bytes[][2] = {{"a", "a"}, {"Ġ", "a"}, {"Ġ", "Ġ"}, {"1", "1"},
                                              {"'", "S"}, {"!", "Ċ"}, {"Ċ", "Ċ"}, {"!", "b"},
                                              {"Ã", "©"}, {"a", "Ġ"}, {"a", "ð"}, {"Ġ", "á"}};
    static const char *const of_text[][2] = {{"a", "a"}, {"▁", "a"}, {"▁", "▁"},
                                             {"b", "▁"}, {"1", "1"}, {"é", "b"}};
    bool is_byte_level = strstr(description.stages, "use_regex") != NULL;
    const char *const(*merges)[2] = is_byte_level ? of_bytes : of_text;
    int count = is_byte_level ? LENGTH(of_bytes) : LENGTH(of_text);
    JsonWriter vocab = {0};
    json_begin_object(&vocab, NULL);
    int id = write_vocab(&vocab, is_byte_level, description.unused);
    FILE *file = fopen(TOKENIZER_FILE, "w");
    CHECK(file);
    put(file, "{");
    put(file, description.stages);
    put(file, "`model`: {");
    put(file, description.options);
    put(file, "`merges`: [");
    for (int i = 0; i < count; i++) {
        char merged[16];
        snprintf(merged, sizeof merged, "%s%s", merges[i][0], merges[i][1]);
        json_write_integer(&vocab, merged, id++);
        fprintf(file, "%s[\"%s\", \"%s\"]", i ? "," : "", merges[i][0], merges[i][1]);
    }
    json_end_object(&vocab);
    fprintf(file, "], \"vocab\": %s},", vocab.text);
    json_writer_free(&vocab);
    put(file, "`added_tokens`: [{`id`: 1, `content`: `<s>`, `special`: true},"
              "{`id`: 2, `content`: `</s>`, `special`: true}");
    if (description.rules) {
        fprintf(file, ", {\"id\": %d, \"content\": \"!a\", ", id);
        put(file, description.rules);
        put(file, "}");
    }
    put(file, "]}");
    fclose(file);
}

static bool can_load(const char *stages) {
    return (pattern_is_built_in() || !strstr(stages, "`Split`")) &&
           (nfc_is_built_in() || !strstr(stages, "`NFC`"));
}

static Tokenizer load(Description description) {
    if (!can_load(description.stages)) test_skip("this build lacks PCRE2 or utf8proc");
    Error error;
    Tokenizer tokenizer;
    write_description(description);
    CHECK_SUCCEEDS(tokenizer_load(&tokenizer, ".", &error));
    return tokenizer;
}

// `cases` are texts and their tokens, and end with NULL.
static void check_family(Description description, TokenScheme scheme, const char *const *cases) {
    Tokenizer tokenizer = load(description);
    for (; *cases; cases += 2) check_tokens(&tokenizer, cases[0], cases[1]);
    TokenListing listing = token_listing_create(&tokenizer);
    CHECK_EQUAL(listing.scheme, scheme);
    token_listing_free(&listing);
    tokenizer_free(&tokenizer);
}

#define CASES(...)                                                                                 \
    (const char *const[]) {                                                                        \
        __VA_ARGS__, NULL                                                                          \
    }

// ---- The families

QUICK_TEST(stages_split_digits_and_drop_bytes_with_no_token) {
    check_family((Description){.stages = SMOLLM}, SCHEME_SMOLLM,
                 CASES("a  1", "a|  |1|", "11 a", "1|1| a|", "!\4!\n", "!|!|\n|", "\4", ""));
    check_family((Description){SPLIT(DIGITS(false) "," BYTE_LEVEL(false, false)),
                               .options = "`unk_token`: `<unk>`,"},
                 SCHEME_OTHER, CASES("a111a a", "a|11|1|a| a|", "\4\4", "<unk>|<unk>|"));
    check_family((Description){.stages = SPLIT(BYTE_LEVEL(true, true))}, SCHEME_OTHER,
                 CASES("a<s>a<s> a", " a|<s>| a|<s>| a|", ("a" DOCUMENT_BREAK "a"), " a| a|"));
}

QUICK_TEST(stages_follow_the_pattern_of_llama_3) {
    check_family((Description){LLAMA3, .options = "`ignore_merges`: true,"}, SCHEME_LLAMA3,
                 CASES("1111'S!\n\n  !b", "<s>|11|1|1|'S|!\n|\n| | |!|b|", "ba,bab",
                       "<s>|ba|,|b|a|b|", ("a" DOCUMENT_BREAK "!b"), "<s>|a|</s>|<s>|!b|",
                       // U+105C0 is a letter since Unicode 16, and U+180E no space since 6.3.
                       "a\U000105c0", "<s>|a\xf0|\x90|\x97|\x80|", "  \u180e",
                       "<s>| | \xe1|\xa0|\x8e|", " \xe1!\n", "<s>| \xe1|!\n|"));
    check_family((Description){.stages = BY_PATTERN("1+")}, SCHEME_OTHER,
                 CASES("a 111!b", "a |11|1|!b|"));
}

QUICK_TEST(stages_compose_accents_as_unicode_9_does) {
    check_family((Description){.stages = QWEN2}, SCHEME_QWEN2, CASES("e\u030111", "é|1|1|"));
    static const char *const cases[][2] = {
        {"\u0958", "\u0915\u093c"}, // it grows
        {"a\u0301\u0323\xff\u0301", "\u1ea1\u0301\xff\u0301"},
        {"\u1100\u1161\u11a8\uac00\u11a7", "\uac01\uac00\u11a7"},
        {"\U00011935\U00011930", "\U00011935\U00011930"}, // composed since Unicode 13
        {"a\u07fd\u0334\u0301", "a\u07fd\u0334\u0301"}};  // reordered since Unicode 11
    for (int i = 0; i < LENGTH(cases); i++) {
        TextBuffer out = {0};
        nfc_append(&out, span_of(cases[i][0]));
        CHECK_THAT(span_equal(text_buffer_span(&out), span_of(cases[i][1])), "case %d", i);
        free(out.start);
    }
}

QUICK_TEST(stages_write_spaces_as_sentencepiece_does) {
    check_family((Description){LLAMA2, FALLBACK, .rules = "`normalized`: true"},
                 SCHEME_SENTENCEPIECE_PREFIXED,
                 CASES(" ab 1</s>a", "<s>|▁|▁a|b▁|1|</s>|▁a|", "ñ\xff",
                       "<s>|▁|<0xC3>|<0xB1>|<0xFF>|", "!a !a!a", "<s>|!a|!a|!|a|"));
    check_family(
        (Description){SPLIT(METASPACE("first", false)), .options = FALLBACK},
        SCHEME_SENTENCEPIECE_PREFIXED,
        CASES("ab 1<s>a", "▁a|b▁|1|<s>|a|", " a", "▁a|", ("a" DOCUMENT_BREAK "a"), "▁a|</s>|▁a|"));
    check_family((Description){SPLIT(METASPACE("always", true)), .options = FALLBACK}, SCHEME_OTHER,
                 CASES("ab  1<s>a", "▁a|b|▁|▁|1|<s>|▁a|"));
    check_family((Description){SPLIT(METASPACE("never", false)), .options = FALLBACK},
                 SCHEME_SENTENCEPIECE, CASES("a a", "a|▁a|"));
}

QUICK_TEST(stages_treat_unknown_characters_as_the_model_says) {
    check_family((Description){"", .options = "`unk_token`: `<unk>`, `fuse_unk`: true,"},
                 SCHEME_OTHER, CASES("añzaz", "a|<unk>|a|<unk>|"));
    check_family((Description){"", .options = "`unk_token`: `<unk>`,"}, SCHEME_OTHER,
                 CASES("añza", "a|<unk>|<unk>|a|"));
    check_family((Description){.stages = ""}, SCHEME_OTHER, CASES("añza", "aa|"));
}

// ---- Documents, prompts and samples

static void check_command(const char *arguments, const char *wanted) {
    const char *found = test_train("%s", arguments).out;
    CHECK_THAT(strcmp(found, wanted) == 0, "%s printed %s", arguments, found);
}

#define TOKENIZE "tokenize --tokenizer . --data two.jsonl --out -"

QUICK_TEST(stages_give_each_document_its_special_tokens_once) {
    static const char *const cases[][3] = {
        {BEGINS, "{}", "1\n260\n2\n1\n261\n"},
        {BEGINS, "{\"eos_token\": \"<s>\"}", "1\n260\n1\n261\n"},
        {TEMPLATE(SPECIAL("<s>") "," TEXT "," SPECIAL("</s>")), "{}", "1\n260\n2\n1\n261\n2\n"},
        {"", "{\"eos_token\": {\"content\": \"<unk>\"}}", "260\n0\n261\n"}};
    write_text("two.jsonl", "{\"text\": \"a\"}\n{\"text\": \"b\"}\n");
    for (int i = 0; i < LENGTH(cases); i++) {
        write_description((Description){.stages = cases[i][0]});
        write_text(TOKENIZER_CONFIG_FILE, cases[i][1]);
        check_command(TOKENIZE, cases[i][2]);
    }
    write_text(TOKENIZER_CONFIG_FILE, "{}");
    write_text("config.json", "{\"eos_token_id\": [7, 2]}");
    check_command(TOKENIZE, "260\n7\n261\n");

    write_description((Description){.stages = BEGINS});
    write_text("two.jsonl", "{\"text\": \"<s>a\"}\n");
    CHECK_CONTAINS(test_train(TOKENIZE).err, "has \"<s>\" twice in a row");
}

static void check_prompt(const Tokenizer *tokenizer, const char *prompt, const char *decoded) {
    TokenList list = tokenizer_encode_prompt(tokenizer, prompt);
    CHECK(list.count > 0 && list.ids[0] == 1);
    TextBuffer text = {0};
    for (int64_t i = 1; i < list.count; i++)
        tokenizer_decode(&text, tokenizer, list.ids[i], i == 1);
    CHECK_THAT(span_equal(text_buffer_span(&text), span_of(decoded)), "the prompt \"%s\"", prompt);
    free(text.start);
    free(list.ids);
}

QUICK_TEST(stages_decode_what_a_prompt_was) {
    Tokenizer tokenizer = load((Description){LLAMA2, .options = FALLBACK});
    check_prompt(&tokenizer, "", "");
    check_prompt(&tokenizer, "<s>a", "a");
    check_prompt(&tokenizer, "  ab ñ\n", "  ab ñ\n");
    tokenizer_free(&tokenizer);
    tokenizer = load((Description){.stages = SPLIT(METASPACE("always", true))
                                       DECODE(METASPACE("always", true)) BEGINS});
    check_prompt(&tokenizer, "a a", "a a");
    tokenizer_free(&tokenizer);
}

QUICK_TEST(stages_are_listed_for_export) {
    write_text(TOKENIZER_CONFIG_FILE, "{\"pad_token\": \"</s>\"}");
    Tokenizer tokenizer = load((Description){LLAMA2, FALLBACK, .rules = "`special`: false"});
    TokenListing listing = token_listing_create(&tokenizer);
    const TokenKind kinds[] = {TOKEN_UNKNOWN, TOKEN_SPECIAL, TOKEN_SPECIAL, TOKEN_BYTE};
    for (int id = 0; id < LENGTH(kinds); id++) CHECK_EQUAL(listing.tokens[id].kind, kinds[id]);
    CHECK_EQUAL(listing.tokens[listing.token_count - 1].kind, TOKEN_ADDED);
    const ListedToken *merged = &listing.tokens[listing.merges[1].merged];
    CHECK(strcmp(merged->spelling, "▁a") == 0 && merged->kind == TOKEN_NORMAL);
    CHECK(listing.begin == 1 && listing.end == 2 && listing.unknown == 0 && listing.padding == 2);
    CHECK(listing.adds_begin && !listing.adds_end && listing.merge_count == 6);
    token_listing_free(&listing);
    tokenizer_free(&tokenizer);
}

TEST(stages_take_ids_above_16_bits_through_a_run) {
    write_description((Description){LLAMA2, FALLBACK, .unused = 70000});
    test_shell("mkdir t; mv tokenizer.json t; yes a | head -n 40 | tr '\\n' ' ' > a.txt");
    CHECK_CONTAINS(test_train("tokenize --tokenizer t --data a.txt --out a.bin").err, "of 32 bits");
    const char *ids = test_train("tokenize --tokenizer t --data a.txt --out -").out;
    CHECK_CONTAINS(ids, "1\n70268\n70268\n");
    check_command("tokenize --tokenizer t --data a.bin --out -", ids);
    test_train("--model llama-tiny --tokenizer t --data a.bin --layers 1 --width 16 --heads 1 "
               "--kv-heads 1 --context 4 --batch 1 --steps 6 --lr 0.1 --val-fraction 0 "
               "--device cpu --out run");
    check_command("sample run --prompt '' --tokens 3 --temperature 0 --device cpu", "a a a\n");
    CHECK_CONTAINS(test_shell("$TRAIN plan --model smollm2-135m --tokenizer t").err,
                   "has 49152 ids, but the tokenizer has 702");
}

// ---- Cuts and long words

static int64_t random_text(char *text, int64_t at_least) {
    static const char *const parts[] = {" ",      " ",   "\n", "\r",   "a",      "a",
                                        "b",      "1",   "11", "!",    "!a",     "'",
                                        "S",      "é",   "e",  "▁",    "\u0301", "\u0338",
                                        "\u00a0", "<s>", "\4", "\xff", "\xe2",   DOCUMENT_BREAK};
    int64_t bytes = 0;
    while (bytes < at_least)
        bytes += sprintf(text + bytes, "%s", parts[test_random() % LENGTH(parts)]);
    return bytes;
}

static const Description families[] = {
    {.stages = SMOLLM},
    {.stages = SPLIT(BYTE_LEVEL(true, true)) BEGINS},
    {LLAMA3, .options = "`ignore_merges`: true,"},
    {.stages = QWEN2},
    {LLAMA2, .options = FALLBACK},
    {SPLIT(METASPACE("first", false)) BEGINS, .options = FALLBACK},
    {SPLIT(METASPACE("always", false)), .options = "`unk_token`: `<unk>`, `fuse_unk`: true,"},
    {.stages = SPLIT(METASPACE("always", true) "," DIGITS(true))},
    {.stages = SPLIT(DIGITS(false) "," METASPACE("always", false))},
    {.stages = SPLIT(DIGITS(true) "," BYTE_LEVEL(true, false))}};

QUICK_TEST(stages_are_cut_only_where_the_ids_stay_the_same) {
    static const char *const rules[] = {
        "`normalized`: false", "`normalized`: true", "`normalized`: true, `rstrip`: true",
        "`normalized`: false, `lstrip`: true, `rstrip`: true", "`single_word`: true"};
    for (int i = 0; i < LENGTH(families) * LENGTH(rules); i++) {
        Description description = families[i / LENGTH(rules)];
        description.rules = rules[i % LENGTH(rules)];
        if (!can_load(description.stages)) continue;
        Tokenizer tokenizer = load(description);
        int places = 0;
        for (int trial = 0; trial < 12; trial++) {
            char text[100];
            places += check_cuts(&tokenizer, text, random_text(text, 60));
        }
        CHECK_THAT(places >= 36, "%s was cut in %d places", description.stages, places);
        tokenizer_free(&tokenizer);
    }
}

// Backtracking through the spaces, or sorting the marks by swaps, would take 2^35 steps or more.
TEST(stages_take_linear_time_on_one_word) {
    enum { BYTES = 1 << 19 };
    static const char *const units[] = {" ", "a", "\u0301\u0323"};
    const Description descriptions[] = {{LLAMA2, .options = FALLBACK}, {.stages = QWEN2}};
    const int64_t counts[][LENGTH(units)] = {{BYTES / 2 + 3, BYTES / 2 + 3, BYTES + 3},
                                             {BYTES / 2 + 2, BYTES / 2 + 1, BYTES + 1}};
    char *text = test_allocate(BYTES + 1, 1);
    text[BYTES] = '1';
    for (int i = 0; i < LENGTH(descriptions); i++) {
        Tokenizer tokenizer = load(descriptions[i]);
        for (int unit = 0; unit < LENGTH(units); unit++) {
            for (int at = 0; at < BYTES; at++) text[at] = units[unit][at % strlen(units[unit])];
            CHECK_EQUAL(encode_whole(&tokenizer, text, BYTES + 1).count, counts[i][unit]);
        }
        tokenizer_free(&tokenizer);
    }
}

// ---- Refusals

QUICK_TEST(stages_that_are_not_known_are_refused_by_name) {
    static const char *const cases[][3] = {
        {NORMALIZE("{`type`: `NFKC`}"), "", "\"normalizer\" is \"NFKC\", which is not supported"},
        {NORMALIZE(REPLACE("ab", "c")), "", "\"String\" is \"ab\", but must be one character"},
        {NORMALIZE(REPLACE("a", "b") ", {`type`: `NFC`}"), "", "only as the first step"},
        {SPLIT("{`type`: `Whitespace`}"), "", "\"pre_tokenizer\" is \"Whitespace\""},
        {SPLIT(METASPACE("last", true)), "", "\"prepend_scheme\" is \"last\""},
        {SPLIT(BYTE_LEVEL(false, true) "," DIGITS(true)), "", "only as the last step"},
        {SPLIT("{`type`: `Split`, `behavior`: `Contiguous`, `pattern`: {`Regex`: `a`}}"), "",
         "\"behavior\" is \"Contiguous\""},
        {DECODE("{`type`: `WordPiece`}"), "", "\"decoder\" is \"WordPiece\""},
        {DECODE("{`type`: `Fuse`}, {`type`: `ByteFallback`}"), "", "only Strip"},
        {TEMPLATE(SPECIAL("<s>") "," SPECIAL("</s>") "," TEXT), "", "only one token"},
        {TEMPLATE(TEXT "," TEXT), "", "holds the text once"},
        {TEMPLATE(SPECIAL("far") "," TEXT), "", "adds the id 999999"},
        {"", "`unk_token`: `<?>`,", "\"unk_token\" is \"<?>\""},
        {"", "`end_of_word_suffix`: `</w>`,", "\"end_of_word_suffix\" is \"</w>\""},
        {SMOLLM, "`byte_fallback`: true,", "for the byte 0x04"},
        {BY_PATTERN("\\\\w+"), "", "not supported, at \"\\w+\""},
        {BY_PATTERN("(a|b)+c"), "", "not supported, at \")+c\""},
        {BY_PATTERN("a{1,3}+"), "", "not supported, at \"}+\""},
        {BY_PATTERN("a*"), "", "may match nothing"},
        {BY_PATTERN("(a"), "", "the pattern is wrong at byte 2"}};
    for (int i = 0; i < LENGTH(cases); i++) {
        Error error;
        Tokenizer tokenizer;
        write_description((Description){cases[i][0], .options = cases[i][1]});
        bool lacks_library = !pattern_is_built_in() && strstr(cases[i][0], "`Isolated`");
        CHECK_REFUSES(tokenizer_load(&tokenizer, ".", &error),
                      lacks_library ? "needs PCRE2, which this build lacks" : cases[i][2]);
        CHECK_CONTAINS(error.message, TOKENIZER_FILE);
    }
}
