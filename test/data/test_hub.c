// The parts of the hub that need no server; test/hub has the rest.
#include "data/hub/environment.h"
#include "data/hub/name.h"
#include "data/hub/sha.h"
#include "test/support/data_support.h"

// The lengths lie around those at which the padding takes another block.
QUICK_TEST(hub_hashes_equal_those_of_coreutils) {
    static const int lengths[] = {0, 1, 55, 56, 63, 64, 65, 119, 120, 1000};
    char data[1000];
    for (int i = 0; i < LENGTH(data); i++) data[i] = (char)test_random();
    for (int i = 0; i < LENGTH(lengths); i++) {
        test_write_file("data", data, lengths[i]);
        const char *wanted = test_shell("sha1sum data; sha256sum data").out;
        Sha sums[] = {sha_begin(SHA_1), sha_begin(SHA_256)};
        for (Sha *sha = sums; sha < sums + LENGTH(sums); sha++) {
            sha_add(sha, data, lengths[i] / 3);
            sha_add(sha, data + lengths[i] / 3, lengths[i] - lengths[i] / 3);
            ShaDigits digits = sha_finish(sha);
            CHECK(hub_is_hash(digits.text, sha->kind));
            CHECK_CONTAINS(wanted, digits.text);
        }
    }
}

QUICK_TEST(hub_names_are_split_or_refused) {
    HubName name;
    Error error;
    CHECK_SUCCEEDS(hub_name_parse(&name, "hf:Qwen/Qwen2.5-0.5B", &error));
    CHECK(strcmp(name.repository, "Qwen/Qwen2.5-0.5B") == 0 && strcmp(name.revision, "main") == 0);
    CHECK_SUCCEEDS(hub_name_parse(&name, "hf:gpt2@refs/pr/1", &error));
    CHECK(strcmp(name.repository, "gpt2") == 0 && strcmp(name.revision, "refs/pr/1") == 0);

    static const char *const wrong[] = {"hf:",
                                        "hf:a/",
                                        "hf:/b",
                                        "hf:a/b/c",
                                        "hf:../b",
                                        "hf:a/..",
                                        "hf:a--b/c",
                                        "hf:a/b c",
                                        "hf:a/b?x",
                                        "hf:a/b@",
                                        "hf:a/b@/c",
                                        "hf:a/b@../c",
                                        "hf:a/b@c/../../d",
                                        "hf:a/b@c\n",
                                        "hf:@main"};
    for (int i = 0; i < LENGTH(wrong); i++) {
        test_note("%s", wrong[i]);
        CHECK_REFUSES(hub_name_parse(&name, wrong[i], &error), "hf:OWNER/NAME@REVISION");
    }
    char endless[2 * HUB_NAME_BYTES];
    snprintf(endless, sizeof endless, "hf:a/%0*d", HUB_NAME_BYTES, 0);
    CHECK(!hub_name_parse(&name, endless, &error));
    snprintf(endless, sizeof endless, "hf:a/b@%0*d", HUB_NAME_BYTES, 0);
    CHECK(!hub_name_parse(&name, endless, &error));
}

QUICK_TEST(hub_names_are_suggested) {
    static const char *const cases[][2] = {
        {"a/b", "hf:a/b"},
        {"a/b@v1", "hf:a/b@v1"},
        {"hf://a/b", "hf:a/b"},
        {"huggingface.co/a/b/", "hf:a/b"},
        {"https://hf.co/a/b?library=transformers", "hf:a/b"},
        {"hf:https://huggingface.co/a/b/blob/v1/config.json", "hf:a/b@v1"},
        {"runs/007", ""},
        {"a/b/c", ""},
        {"/a", ""},
        {"./a", ""},
        {"a", ""},
        {"https://example.com/b", ""}};
    CHECK_EQUAL(test_shell("mkdir runs").status, 0);
    for (int i = 0; i < LENGTH(cases); i++) {
        Error error = {""};
        hub_name_suggest(cases[i][0], &error);
        const char *last_word = strrchr(error.message, ' ');
        CHECK_THAT(strcmp(last_word ? last_word + 1 : "", cases[i][1]) == 0, "%s: %s", cases[i][0],
                   error.message);
    }
}

// Each variable takes the place of those before it.
QUICK_TEST(hub_cache_is_where_the_variables_say) {
    static const char *const cases[][3] = {
        {"HOME", "/home/ada", "/home/ada/.cache/huggingface/hub"},
        {"HF_HOME", "", "/home/ada/.cache/huggingface/hub"},
        {"XDG_CACHE_HOME", "/xdg", "/xdg/huggingface/hub"},
        {"HF_HOME", "~/hf/", "/home/ada/hf/hub"},
        {"HUGGINGFACE_HUB_CACHE", "${HOME}s$HOME/$UNSET/${HOME$",
         "/home/adas/home/ada/$UNSET/${HOME$"},
        {"HF_HUB_CACHE", "here", "here"}};
    clearenv();
    for (int i = 0; i < LENGTH(cases); i++) {
        setenv(cases[i][0], cases[i][1], 1);
        char *folder = environment_cache_folder();
        CHECK_THAT(strcmp(folder, cases[i][2]) == 0, "%s gives %s", cases[i][0], folder);
        free(folder);
    }
}
