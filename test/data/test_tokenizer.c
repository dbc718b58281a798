// GPT-2's tokenizer and its files, on small vocabularies that are written here.
#include "core/io/file.h"
#include "core/team.h"
#include "data/tokenizer/bpe.h"
#include "data/tokenizer/split.h"
#include "data/tokenizer/unicode.h"
#include "test/support/tokenizer_checks.h"

enum { MAX_MERGES = 64, MAX_NAME = 64 };

// Byte b has the id 255 - b, merge r makes the id 256 + r, and END_OF_TEXT comes last.
typedef struct {
    char names[BYTE_VALUES + MAX_MERGES][MAX_NAME];
    int pairs[MAX_MERGES][2];
    int merges;
} Words;

static int find_name(const Words *words, const char *name) {
    for (int id = 0; id < BYTE_VALUES + words->merges; id++)
        if (strcmp(words->names[id], name) == 0) return id;
    return TOKEN_NONE;
}

static void add_pair(Words *words, int left, int right) {
    char name[2 * MAX_NAME];
    snprintf(name, sizeof name, "%s%s", words->names[left], words->names[right]);
    if (strlen(name) > 40 || find_name(words, name) != TOKEN_NONE) return;
    memcpy(words->names[BYTE_VALUES + words->merges], name, MAX_NAME);
    words->pairs[words->merges][0] = left;
    words->pairs[words->merges++][1] = right;
}

static Words *words_of_bytes(void) {
    Words *words = test_allocate(1, sizeof *words);
    for (int byte = 0; byte < BYTE_VALUES; byte++)
        bpe_spell(words->names[255 - byte], &(char){(char)byte}, 1);
    return words;
}

static Words *sample_words(void) {
    static const char *const pairs[][2] = {
        {"h", "e"},  {"Ġ", "t"},  {"Ġt", "he"}, {"t", "h"}, {"a", "a"}, {"aa", "aa"},
        {"Ġ", "Ġ"},  {"'", "s"},  {"Ã", "©"},   {"Ċ", "Ċ"}, {"e", "Ġ"}, {"'", "l"},
        {"'l", "l"}, {"a", "Ã©"}, {"!", "<"},   {">", "!"}, {"Ġ", "Ċ"}, {"1", "1"}};
    Words *words = words_of_bytes();
    for (int i = 0; i < LENGTH(pairs); i++)
        add_pair(words, find_name(words, pairs[i][0]), find_name(words, pairs[i][1]));
    return words;
}

// vocab.json and merges.txt, whose merges come in the given order, or else as they were added.
static Tokenizer load_pair(const Words *words, const int *order, const char *newline) {
    Error error;
    JsonWriter writer = {0};
    json_begin_object(&writer, NULL);
    json_write_integer(&writer, END_OF_TEXT, BYTE_VALUES + words->merges);
    for (int id = 0; id < BYTE_VALUES + words->merges; id++)
        json_write_integer(&writer, words->names[id], id);
    json_end_object(&writer);
    CHECK_SUCCEEDS(json_save_and_free(&writer, "vocab.json", &error));
    FILE *file = fopen("merges.txt", "w");
    CHECK(file);
    fprintf(file, "%s#version: 0.2", newline[0] == '\r' ? "\xef\xbb\xbf" : "");
    for (int rank = 0; rank < words->merges; rank++) {
        const int *pair = words->pairs[order ? order[rank] : rank];
        fprintf(file, "%s%s %s", newline, words->names[pair[0]], words->names[pair[1]]);
    }
    fclose(file);
    Tokenizer tokenizer;
    CHECK_SUCCEEDS(tokenizer_load(&tokenizer, ".", &error));
    return tokenizer;
}

static int64_t random_text(char *text, int64_t at_least) {
    static const char *const parts[] = {
        " ", " ",    "\n",   "a",    "aaa",      "the",       "e",       "t",  "s",
        "l", "'",    "'ll",  "1",    "!",        "|",         "é",       "日", "\u00a0",
        "😀", "\xff", "\xc3", "\xa9", "\xe6\x97", END_OF_TEXT, "<|endoft"};
    int64_t bytes = 0;
    while (bytes < at_least)
        bytes += sprintf(text + bytes, "%s", parts[test_random() % LENGTH(parts)]);
    return bytes;
}

QUICK_TEST(tokenizer_splits_words_as_gpt2_does) {
    static const char *const cases[][8] = {
        {"Hello", ",", " world", "!!"},
        {"I", "'ll", " don", "'t", "'", "S", "'re"},
        {"we", "'ve", "ry", " '", "s", "?'", "d"},
        {"a", "  ", " b", "\n", "\n", "c", "  "},
        {" ", "\t", "x", "\r\n", " 12", "ab", " "},
        {"naïve", " 日本語", "½٣", " 😀!", "\u00a0", "e", "\u0301"},
        {"a", "\xff\xc3!", "b", "\x1c", "\xc2\x85", "c", " \xe6\x97"},
    };
    for (int i = 0; i < LENGTH(cases); i++) {
        char text[100];
        int64_t bytes = 0, at = 0;
        for (int w = 0; cases[i][w]; w++) bytes += sprintf(text + bytes, "%s", cases[i][w]);
        for (int w = 0; cases[i][w]; at += (int64_t)strlen(cases[i][w++])) {
            test_note("word %d of \"%s\"", w, text);
            CHECK_EQUAL(split_gpt2_word((Span){text + at, bytes - at}), strlen(cases[i][w]));
        }
    }
}

TEST(tokenizer_knows_the_classes_of_unicode_16) {
    int64_t counts[4] = {0};
    for (uint32_t code_point = 0; code_point <= 0x10ffff; code_point++) {
        char text[UTF8_MAX_BYTES];
        counts[unicode_first((Span){text, utf8_encode(text, code_point)}).kind]++;
    }
    CHECK_EQUAL(counts[UNICODE_LETTER], 141028);
    CHECK_EQUAL(counts[UNICODE_NUMBER], 1911);
    CHECK_EQUAL(counts[UNICODE_SPACE], 25);
}

QUICK_TEST(tokenizer_merges_by_rank_within_words) {
    Tokenizer tokenizer = load_pair(sample_words(), NULL, "\n");
    CHECK(tokenizer.kind == TOKENIZER_BPE && tokenizer.vocab == 275 &&
          tokenizer.end_of_text == 274);
    const char text[] = "the the aaaaaaa's!" END_OF_TEXT "é\0";
    const int32_t wanted[] = {255 - 't', 256, 258,       255 - ' ', 261, 260,
                              255 - 'a', 263, 255 - '!', 274,       264, 255};
    check_ids(encode_whole(&tokenizer, text, sizeof text - 1), wanted, LENGTH(wanted));
    CHECK_EQUAL(encode_whole(&tokenizer, "", 0).count, 0);
    CHECK_EQUAL(tokenizer_token(&tokenizer, 275).bytes, 0);
    tokenizer_free(&tokenizer);
}

// The definition: merge the leftmost pair of the lowest rank, again and again.
static int64_t merge_slowly(int32_t *ids, int64_t count, const Words *words, const int *order) {
    for (int rank = 0; rank < words->merges; rank++) {
        const int *pair = words->pairs[order[rank]];
        int64_t at = 0;
        while (at + 1 < count && (ids[at] != pair[0] || ids[at + 1] != pair[1])) at++;
        if (at + 1 == count) continue;
        ids[at] = BYTE_VALUES + order[rank];
        memmove(ids + at + 1, ids + at + 2, (--count - at - 1) * sizeof *ids);
        rank = -1;
    }
    return count;
}

// The alphabet pairs up from its end, so the letters in one window change many tokens in the last.
QUICK_TEST(tokenizer_redoes_as_many_tokens_as_a_window_changes) {
    enum { LETTERS = 26, BYTES = 300 };
    Words *words = words_of_bytes();
    for (int letter = 'z'; letter > 'a'; letter--) add_pair(words, 256 - letter, 255 - letter);
    Tokenizer tokenizer = load_pair(words, NULL, "\n");
    char word[BYTES];
    int32_t wanted[BYTES];
    for (int start = 0; start + LETTERS <= BYTES; start++) {
        for (int i = 0; i < LETTERS; i++) word[start + i] = (char)('a' + i);
        for (int i = 0; i < LETTERS / 2; i++) wanted[start + i] = BYTE_VALUES + LETTERS - 2 - 2 * i;
        check_ids(encode_whole(&tokenizer, word, start + LETTERS), wanted, start + LETTERS / 2);
        word[start] = 'X';
        wanted[start] = 255 - 'X';
    }
    tokenizer_free(&tokenizer);
}

TEST(tokenizer_merges_long_words_as_the_definition_does) {
    enum { BYTES = 700 };
    Words *letters = words_of_bytes(), *words = words_of_bytes();
    for (int trial = 0; trial < 60; trial++) {
        test_note("trial %d", trial);
        *words = *letters;
        while (words->merges < 30) {
            int pair[2];
            for (int side = 0; side < 2; side++)
                pair[side] = words->merges > 0 && test_random() % 2
                                 ? BYTE_VALUES + (int)(test_random() % words->merges)
                                 : 255 - 'a' - (int)(test_random() % 2);
            add_pair(words, pair[0], pair[1]);
        }
        int order[MAX_MERGES] = {0};
        for (int i = 0; i < words->merges; i++) {
            int other = trial % 2 ? (int)(test_random() % (i + 1)) : i;
            order[i] = order[other];
            order[other] = i;
        }
        Tokenizer tokenizer = load_pair(words, order, "\n");
        char word[BYTES];
        int32_t wanted[BYTES];
        for (int i = 0; i < BYTES; i++) {
            word[i] = test_random() % (2 + trial % 3 * 20) ? 'a' : 'b';
            wanted[i] = 255 - word[i];
        }
        check_ids(encode_whole(&tokenizer, word, BYTES), wanted,
                  merge_slowly(wanted, BYTES, words, order));
        tokenizer_free(&tokenizer);
    }
}

QUICK_TEST(tokenizer_loses_no_byte_and_ignores_the_thread_count) {
    enum { BYTES = 150000, ROOM = BYTES + 20 };
    Tokenizer tokenizer = load_pair(sample_words(), NULL, "\n");
    char *text = test_allocate(ROOM, 1);
    int64_t bytes = random_text(text, BYTES);
    TokenList first = {0};
    for (int i = 0; i < BYTES / 10; i++) text[i] = (char)test_random(); // any byte, NUL too
    for (int threads = 1; threads <= 2; threads++) {
        team_resize(threads);
        if (threads == 1) first = encode_whole(&tokenizer, text, bytes);
        check_ids(encode_whole(&tokenizer, text, bytes), first.ids, first.count);
    }
    TextBuffer decoded = {0};
    for (int64_t i = 0; i < first.count; i++)
        tokenizer_decode(&decoded, &tokenizer, first.ids[i], i == 0);
    CHECK(span_equal(text_buffer_span(&decoded), (Span){text, bytes}));
    free(decoded.start);
    tokenizer_free(&tokenizer);
}

QUICK_TEST(tokenizer_cuts_only_where_the_ids_stay_the_same) {
    Tokenizer tokenizer = load_pair(sample_words(), NULL, "\n");
    for (int trial = 0; trial < 250; trial++) {
        char text[100];
        check_cuts(&tokenizer, text, random_text(text, 60));
    }
    CHECK_EQUAL(tokenizer_safe_cut(&tokenizer, span_of("one two  thr")).at, 7);
    CHECK_EQUAL(tokenizer_safe_cut(&tokenizer, span_of("日本。語")).at, 9);
    CHECK_EQUAL(tokenizer_safe_cut(&tokenizer, span_of(END_OF_TEXT "<|")).at, 13);
    CHECK_EQUAL(tokenizer_safe_cut(&tokenizer, span_of("aaaaaaaa")).at, 0);
    tokenizer_free(&tokenizer);
}

// ---- Added tokens

// From the id 275 on. An empty list of rules is that of a special token.
static Tokenizer load_added(const char *eos, const char *const (*tokens)[2], int count) {
    FILE *file = fopen(TOKENIZER_CONFIG_FILE, "w");
    CHECK(file);
    fprintf(file, "{\"eos_token\": \"%s\", \"added_tokens_decoder\": {", eos);
    for (int i = 0; i < count; i++)
        fprintf(file, "%s\"%d\": {%s \"special\": true, \"content\": \"%s\"}", i ? "," : "",
                275 + i, tokens[i][1], tokens[i][0]);
    fputs("}}", file);
    fclose(file);
    return load_pair(sample_words(), NULL, "\n");
}

#define ON(rule) "\"" #rule "\": true,"

QUICK_TEST(tokenizer_finds_added_tokens_by_their_rules) {
    static const char *const tokens[][2] = {{"xy", ""},
                                            {"xyz", ""},
                                            {"yzw", ""},
                                            {"wx", ON(normalized)},
                                            {"<l>", ON(lstrip)},
                                            {"<r>", ON(rstrip)},
                                            {"cd", ON(single_word)},
                                            {"</s>", ON(lstrip) ON(single_word)}};
    static const char *const cases[][2] = {
        {"xyzw", "xyz|w|"},
        {"wxy wx", "w|xy| |wx|"},
        {"b \u00a0\n<l> b", "b|<l>| |b|"},
        {"b <r>\t b", "b| |<r>|b|"},
        {"<r> <l>", "<r>|<l>|"},
        {"cd,cd_ 2cd cd", "cd|,|c|d|_| |2|c|d| |cd|"},
        {"cd\u0301", "c|d|\xcc|\x81|"},
        {"b" END_OF_TEXT, "b|" END_OF_TEXT "|"},
        {"x " DOCUMENT_BREAK "x" DOCUMENT_BREAK "y", "x| |</s>|x|</s>|y|"}};
    Tokenizer tokenizer = load_added("</s>", tokens, LENGTH(tokens));
    CHECK(tokenizer.vocab == 283 && tokenizer.end_of_text == 282);
    for (int i = 0; i < LENGTH(cases); i++) check_tokens(&tokenizer, cases[i][0], cases[i][1]);
    CHECK(!tokenizer_shrink(&tokenizer, 283) && !tokenizer_shrink(&tokenizer, 274));
    CHECK(tokenizer_shrink(&tokenizer, 276) && tokenizer.end_of_text == TOKEN_NONE);
    CHECK_EQUAL(tokenizer.vocab, 276);
    check_tokens(&tokenizer, "xyz", "xy|z|");
    tokenizer_free(&tokenizer);
}

QUICK_TEST(tokenizer_numbers_the_tokens_of_the_older_files) {
    write_text("added_tokens.json", "{\"<b>\": 276, \"<a>\": 275, \"he\": 256}");
    write_text("special_tokens_map.json",
               "{\"additional_special_tokens\": [\"<e>\", \"<a>\"], \"pad_token\": \"<d>\","
               "\"eos_token\": {\"content\": \"<c>\", \"rstrip\": true}, \"sep_token\": null}");
    Tokenizer tokenizer = load_pair(sample_words(), NULL, "\n");
    const char text[] = "<a><b><c> <d><e> the";
    const int32_t wanted[] = {275, 276, 277, 278, 279, 257, 256};
    check_ids(encode_whole(&tokenizer, text, sizeof text - 1), wanted, LENGTH(wanted));
    CHECK_EQUAL(tokenizer.end_of_text, 277);
    tokenizer_free(&tokenizer);
}

QUICK_TEST(tokenizer_cuts_around_any_added_tokens) {
    static const char *const texts[] = {"!1",  "a!",  "!!", "1 ", " t", "\u00a0",
                                        "a's", "!1!", "é!", "tl", "!<|"};
    static const char *const rules[] = {"",
                                        "",
                                        ON(lstrip),
                                        ON(rstrip),
                                        ON(single_word),
                                        ON(normalized),
                                        ON(normalized) ON(single_word)};
    for (int trial = 0; trial < 40; trial++) {
        const char *tokens[5][2];
        for (int i = 0; i < LENGTH(tokens); i++) {
            tokens[i][0] = texts[(trial + i * (1 + trial / LENGTH(texts))) % LENGTH(texts)];
            tokens[i][1] = rules[test_random() % LENGTH(rules)];
        }
        Tokenizer tokenizer =
            load_added(END_OF_TEXT, (const char *const(*)[2])tokens, LENGTH(tokens));
        for (int repeat = 0; repeat < 8; repeat++) {
            char text[100];
            int64_t bytes = 0;
            while (bytes < 50) {
                const char *token =
                    test_random() % 20 ? tokens[test_random() % 5][0] : DOCUMENT_BREAK;
                bytes += test_random() % 2 ? sprintf(text + bytes, "%s", token)
                                           : random_text(text + bytes, 1);
            }
            check_cuts(&tokenizer, text, bytes);
        }
        // Documents of one class of character must not pile up as one endless word.
        CHECK_EQUAL(tokenizer_safe_cut(&tokenizer, span_of("?" DOCUMENT_BREAK "??")).at, 13);
        tokenizer_free(&tokenizer);
    }
}

// Reading the white space again for each token in it would take 2^39 steps.
TEST(tokenizer_strips_white_space_in_linear_time) {
    enum { BYTES = 1 << 20 };
    static const char *const tokens[][2] = {{"\\n\\n", ON(rstrip)}, {"\\t\\t", ON(lstrip)}};
    Tokenizer tokenizer = load_added(END_OF_TEXT, tokens, LENGTH(tokens));
    char *text = test_allocate(BYTES, 1);
    for (const char *space = "\n\t"; *space; space++)
        CHECK_EQUAL(encode_whole(&tokenizer, memset(text, *space, BYTES), BYTES).count, BYTES / 2);
    tokenizer_free(&tokenizer);
}

// ---- Files

static bool loads_as(const Tokenizer *wanted, const char *folder) {
    Error error;
    Tokenizer loaded;
    CHECK_SUCCEEDS(tokenizer_load(&loaded, folder, &error));
    bool equal = tokenizer_equal(&loaded, wanted);
    tokenizer_free(&loaded);
    return equal;
}

// Copies the files of one folder to "edited", where sed changes one of them.
static void edit(const char *folder, const char *name, const char *script) {
    test_note("%s: %s", name, script);
    CHECK_EQUAL(
        test_shell("rm -rf edited; mkdir edited; cp %s/*.* edited; sed '%s' %s/%s > edited/%s",
                   folder, script, folder, name, name)
            .status,
        0);
}

// The pair of files here, and tokenizer.json in "saved".
static Tokenizer write_both_layouts(void) {
    Words *words = sample_words();
    Tokenizer tokenizer = load_pair(words, NULL, "\n");
    CHECK_EQUAL(test_shell("mkdir saved").status, 0);
    write_text("saved/tokenizer_config.json", "{\"tokenizer_class\": \"PreTrainedTokenizerFast\"}");
    FILE *file = fopen("saved/tokenizer.json", "w");
    CHECK(file);
    fprintf(file,
            "{\n\"added_tokens\": [{\"id\": 274, \"content\": \"" END_OF_TEXT
            "\", \"lstrip\": false}],\n"
            "\"pre_tokenizer\": {\"type\": \"ByteLevel\",\n\"add_prefix_space\": false,\n"
            "\"use_regex\": true},\n\"model\": {\"type\": \"BPE\",\n\"vocab\": %s,\n\"merges\": [",
            test_read_file(NULL, "vocab.json"));
    for (int rank = 0; rank < words->merges; rank++)
        fprintf(file, "%s\n\"%s %s\"", rank ? "," : "", words->names[words->pairs[rank][0]],
                words->names[words->pairs[rank][1]]);
    fputs("]}}\n", file);
    fclose(file);
    return tokenizer;
}

QUICK_TEST(tokenizer_is_the_same_in_every_layout) {
    Tokenizer tokenizer = write_both_layouts(), bytes = tokenizer_of_bytes();
    CHECK(loads_as(&tokenizer, "saved") && !loads_as(&bytes, "saved"));
    edit("saved", "tokenizer.json", "/merges/,$s/\"\\([^ ]*\\) \\([^ ]*\\)\"/[\"\\1\", \"\\2\"]/");
    CHECK_CONTAINS(test_read_file(NULL, "edited/tokenizer.json"), "[\"h\", \"e\"]");
    CHECK(loads_as(&tokenizer, "edited"));
    edit("saved", "tokenizer.json", "s/\"<|endoftext|>\":274,//");
    CHECK(!test_files_equal("saved/tokenizer.json", "edited/tokenizer.json"));
    CHECK(loads_as(&tokenizer, "edited"));
    edit("saved", "tokenizer.json", "/lstrip/s/false/true/");
    CHECK(!loads_as(&tokenizer, "edited"));
    edit(".", "vocab.json", "s/\"<|endoftext|>\":274,//"); // GPT-2's class adds it
    CHECK(loads_as(&tokenizer, "edited"));
    edit(".", "merges.txt", "2{h;d;};3G");
    CHECK(!loads_as(&tokenizer, "edited"));
    Tokenizer windows = load_pair(sample_words(), NULL, "\r\n");
    CHECK(tokenizer_equal(&windows, &tokenizer));
    tokenizer_free(&windows);
    tokenizer_free(&tokenizer);
}

QUICK_TEST(tokenizer_of_a_palette_is_saved_with_it) {
    Error error;
    Palette palette = {.side = 4, .count = 2, .colors = {{1, 2, 3}, {4, 5, 6}}};
    Tokenizer tokenizer = tokenizer_of_palette(&palette);
    CHECK(tokenizer.vocab == 3 && tokenizer.end_of_text == 2);
    CHECK_SUCCEEDS(tokenizer_save(&tokenizer, ".", &error));
    CHECK(loads_as(&tokenizer, "."));
    tokenizer.palette.colors[1][2]++;
    CHECK(!loads_as(&tokenizer, "."));
}

QUICK_TEST(tokenizer_names_what_it_refuses) {
    static const char *const cases[][3] = {
        {"tokenizer.json", "s/\"BPE\"/\"Unigram\"/", "\"model\" is \"Unigram\""},
        {"tokenizer.json", "1s/{/{\"post_processor\":{\"type\":\"Bert\"},/", "\"post_processor\""},
        {"tokenizer.json", "s/\"BPE\",/&\"dropout\":0.1,/", "\"dropout\" is 0.1"},
        {"tokenizer.json", "/lstrip/s/false/1/", "\"lstrip\" is 1"},
        {"tokenizer.json", "/content/s/endoftext/pad/", "\"<|pad|>\" is added as id 274"},
        {"tokenizer.json", "/content/s/<|endoftext|>//", "not 1 to 1024 bytes of text"},
        {"tokenizer.json", "s/\"id\": 274/\"id\": 7/", "added as id 7"},
        {"tokenizer.json", "s/\"h e\"/[\"h\"]/", "merge 1: must be a string"},
        {"tokenizer_config.json", "1s/{/{\"pad_token\":7,/", "\"pad_token\" is 7"},
        {"vocab.json", "s/\"he\":256/\"he\":257/", "both have the id 257"},
        {"vocab.json", "s/\"he\":256/\"he\":275/", "\"he\" is 275"},
        {"vocab.json", "s/\"he\":/\"th\":/", "\"th\" is there twice"},
        {"vocab.json", "s/\"he\":/\"▁he\":/", "\"▁he\" is not 1 to 1024 bytes"},
        {"vocab.json", "s/\"A\":/\"AA\":/", "no token \"A\" for the byte 0x41"},
        {"merges.txt", "s/^h e/he/", "merges.txt: line 2: \"he\" must be two tokens"},
        {"merges.txt", "s/^h e/h e e/", "line 2: \"h e e\" joins a token that"},
        {"merges.txt", "s/^h e/h x/", "line 2: \"h x\" makes a token that"},
    };
    Error error;
    Tokenizer tokenizer = write_both_layouts();
    tokenizer_free(&tokenizer);
    for (int i = 0; i < LENGTH(cases); i++) {
        edit(cases[i][0][0] == 't' ? "saved" : ".", cases[i][0], cases[i][1]);
        CHECK_REFUSES(tokenizer_load(&tokenizer, "edited", &error), cases[i][2]);
        CHECK_CONTAINS(error.message, cases[i][0]);
    }
    write_text("saved/added_tokens.json", "{\"<sep>\": 276}");
    CHECK_REFUSES(tokenizer_load(&tokenizer, "saved", &error), "\"<sep>\" is added as id 276");
    write_text("tokenizer_config.json", "{\"tokenizer_class\": \"Qwen2Tokenizer\"}");
    CHECK_REFUSES(tokenizer_load(&tokenizer, ".", &error), "not for \"Qwen2Tokenizer\"");
    write_text("tokenizer_config.json", "{\"add_bos_token\": true}");
    CHECK_REFUSES(tokenizer_load(&tokenizer, ".", &error), "\"add_bos_token\" is true");
    test_shell("rm tokenizer_config.json merges.txt edited/*; touch edited/tokenizer.model");
    CHECK_REFUSES(tokenizer_load(&tokenizer, ".", &error), "merges.txt");
    CHECK_REFUSES(tokenizer_load(&tokenizer, "edited", &error), "tokenizer.model is not read");
    CHECK_CONTAINS(error.message, "save_pretrained");
}
