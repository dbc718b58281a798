// Records give the same chats in every layout and format, and a bad one is named by its line.
#include "data/documents.h"
#include "test/support/data_support.h"

static Error error;

// What the last file gave. A turn is "role:content", then its other members as JSON, then '!' if it
// is not scored, then ' '. A chat ends with its tools and '|', and a document with '#'.
static TextBuffer got, origins;

static void note(TextBuffer *buffer, const char *text) {
    text_buffer_append(buffer, span_of(text));
}

static void note_json(const char *name, const Json *value) {
    JsonWriter writer = {0};
    json_write_copy(&writer, NULL, value);
    note(&got, name);
    for (const char *byte = writer.text; *byte; byte++)
        if (!strchr(" \n\"", *byte)) text_buffer_append(&got, (Span){byte, 1});
    json_writer_free(&writer);
}

static bool take_chat(void *context, const Chat *chat, Error *unused) {
    (void)context, (void)unused;
    for (int64_t turn = 0; turn < chat->messages.count; turn++) {
        const Json *message = &chat->messages.items[turn];
        note(&got, chat_role_names[chat->turns[turn].role]);
        note(&got, ":");
        text_buffer_append(&got, chat_content(chat, turn));
        for (int64_t i = 2; i < message->count; i++) {
            note(&got, message->items[i].key);
            note_json("=", &message->items[i]);
        }
        note(&got, chat->turns[turn].is_unscored ? "! " : " ");
    }
    if (chat->tools.count > 0) note_json("tools=", &chat->tools);
    note(&got, "|");
    note(&origins, chat->origin);
    note(&origins, "|");
    return true;
}

static bool take_text(void *context, const char *text, int64_t bytes, Error *unused) {
    (void)context, (void)unused;
    text_buffer_append(&got, (Span){text, bytes});
    return true;
}

static bool take_end(void *context, Error *unused) {
    return take_text(context, "#", 1, unused);
}

// So that JSON can be written here without escapes, ` stands for a double quote.
static void write_quoted(const char *text) {
    char *stored = heap_format("%s", text);
    for (char *byte = stored; (byte = strchr(byte, '`'));) *byte = '"';
    write_text("f", stored);
    free(stored);
}

static bool read_under(const char *key, DataFormat format, const char *text) {
    test_note("%s", text);
    write_quoted(text);
    got.bytes = origins.bytes = 0;
    uint32_t crc;
    DocumentSink sink = {.text = take_text, .end_document = take_end, .chat = take_chat};
    bool ok = documents_read(&crc, "f", format, key, &sink, &error);
    text_buffer_append(&got, (Span){"", 1});
    text_buffer_append(&origins, (Span){"", 1});
    return ok;
}

typedef struct {
    const char *stored, *wanted;
} Case;

static void check_gives(const char *key, DataFormat format, Case one) {
    CHECK_SUCCEEDS(read_under(key, format, one.stored));
    CHECK_THAT(strcmp(got.start, one.wanted) == 0, "got %s", got.start);
}

static void check_all_give(DataFormat format, const Case *cases, int count) {
    for (int i = 0; i < count; i++) check_gives("text", format, cases[i]);
}

static void check_all_refused(DataFormat format, const Case *cases, int count) {
    for (int i = 0; i < count; i++)
        CHECK_REFUSES(read_under("text", format, cases[i].stored), cases[i].wanted);
}

#define Q "{`role`: `user`, `content`: `q`}"
#define A "{`role`: `assistant`, `content`: `a`}"
#define MESSAGES "{`messages`: [" Q ", " A "]}"
#define ONE "user:q assistant:a |"
#define TWO ONE "user:r assistant:b |"

QUICK_TEST(records_in_each_layout) {
    static const Case cases[] = {
        {MESSAGES, ONE},
        {"{`conversations`: [{`from`: `human`, `value`: `q`}, {`from`: `gpt`, `value`: `a`}]}",
         ONE},
        {"{`conversation`: [" Q ", {`from`: `Bot`, `content`: `a`, `value`: null}]}", ONE},
        {"{`messages`: `[{\\`role\\`: \\`user\\`, \\`content\\`: \\`q\\`}]`}", "user:q |"},
        {"{`id`: 1, `prompt`: `q`, `completion`: `a`}", ONE},
        {"{`Prompt`: `q`, `Response`: `a`}", ONE},
        {"{`prompt`: [" Q "], `completion`: [" A "]}", ONE},
        {"{`prompt`: [" Q ", " A ", " Q "], `completion`: `a`}", "user:q assistant:a! " ONE},
        {"{`prompt`: `[1]`, `completion`: `[{\\`role\\`: 1}]`}",
         "user:[1] assistant:[{\"role\": 1}] |"},
        {"{`instruction`: `q`, `input`: ``, `output`: `a`}", ONE},
        {"{`instruction`: `q`, `input`: NaN, `output`: `a`, `system`: null, `images`: []}", ONE},
        {"{`instruction`: `q`, `input`: 1.50, `output`: 42}", "user:q\n\n1.50 assistant:42 |"},
        {"{`instruction`: `q`, `context`: `c`, `response`: ``}", "user:q\n\nc assistant: |"},
        {"{`instruction`: `q`, `output`: `a`, `system`: `s`, `history`: [[`h`, `i`]]}",
         "system:s user:h assistant:i " ONE},
        {"{`system_prompt`: `s`, `messages`: [" Q "]}", "system:s user:q |"},
        {"{`system`: `s`, `messages`: [{`role`: `system`, `content`: `s`}, " Q "]}",
         "system:s user:q |"},
        {"{`prompt`: `bare`, `messages`: [" Q ", " A "]}", ONE},
        {"{`prompt`: `bare`, `instruction`: `q`, `output`: `a`}", ONE},
        {"{`messages`: null, `prompt`: `q`, `completion`: `a`}", ONE},
    };
    check_all_give(DATA_JSONL, cases, LENGTH(cases));
    check_all_give(DATA_JSON, cases, LENGTH(cases));
}

QUICK_TEST(records_spell_roles_in_many_ways) {
    static const char *const spellings[ROLE_COUNT][7] = {
        [ROLE_SYSTEM] = {"SYSTEM", "developer"},
        [ROLE_USER] = {"User", " human ", "prompter"},
        [ROLE_ASSISTANT] = {"assistant", "GPT", "bot", "model", "AI", "ChatGPT"},
        [ROLE_TOOL] = {"tool", "function", "ipython", "observation"}};
    for (int role = 0; role < ROLE_COUNT; role++) {
        for (const char *const *name = spellings[role]; *name; name++) {
            char stored[80], wanted[20];
            snprintf(stored, sizeof stored, "{`messages`: [{`role`: `%s`, `value`: `x`}]}", *name);
            snprintf(wanted, sizeof wanted, "%s:x |", chat_role_names[role]);
            check_gives("text", DATA_JSONL, (Case){stored, wanted});
        }
    }
}

QUICK_TEST(records_pass_on_parts_tools_and_weights) {
    static const Case cases[] = {
        {"{`messages`: [{`role`: `user`, `content`: [{`type`: `text`, `text`: `a`, `image`: null},"
         " `b`, {`text`: `c`}]}]}",
         "user:abc |"},
        {"{`messages`: [{`role`: `assistant`, `content`: null, `tool_calls`: [{`arguments`: "
         "`{}`}]},"
         " {`role`: `tool`, `content`: ``, `tool_call_id`: `7`, `name`: `f`}], `tools`: [{`x`: "
         "1}]}",
         "assistant:tool_calls=[{arguments:{}}] tool:tool_call_id=7name=f tools=[{x:1}]|"},
        {"{`messages`: [{`role`: `ai`, `content`: ``, `reasoning_content`: `r`, `name`: null, "
         "`tool_calls`: [], `id`: 3}], `tools`: `[{\\`x\\`: 1}]`}",
         "assistant:reasoning_content=r tools=[{x:1}]|"},
        {"{`messages`: [{`role`: `ai`, `content`: `a`, `weight`: 0.0}, {`role`: `ai`, `content`: "
         "`b`, `weight`: 1}, {`role`: `ai`, `content`: `c`, `weight`: null}], `tools`: ``}",
         "assistant:a! assistant:b assistant:c |"},
    };
    check_all_give(DATA_JSONL, cases, LENGTH(cases));
}

#define SECOND(record) MESSAGES "\n\n" record
#define TURN(members) SECOND("{`messages`: [" Q ", {" members "}]}")
#define AT_TURN "f: line 3: turn 2 of \"messages\": "

QUICK_TEST(records_that_are_malformed_are_named) {
    static const Case cases[] = {
        {TURN("`role`: `critic`, `content`: `a`"), AT_TURN "\"role\" is \"critic\", but must be"},
        {TURN("`content`: `a`"), AT_TURN "has no \"role\""},
        {TURN("`role`: `ai`"), AT_TURN "\"content\" is missing"},
        {TURN("`role`: `ai`, `content`: null"), AT_TURN "\"content\" is null"},
        {TURN("`role`: `ai`, `content`: {`a`: 1}"), AT_TURN "\"content\" is an object"},
        {TURN("`role`: `ai`, `content`: `a`, `value`: `b`"), AT_TURN "has both"},
        {TURN("`role`: `ai`, `content`: `a`, `weight`: 0.5"), AT_TURN "\"weight\" is 0.5"},
        {TURN("`role`: `ai`, `content`: [{`type`: `image_url`, `text`: `a`}]"),
         AT_TURN "\"content\" has a part of the kind \"image_url\""},
        {TURN("`role`: `ai`, `content`: [{`audio`: `a.wav`}]"), "the kind \"audio\""},
        {TURN("`role`: `ai`, `content`: [{`type`: `text`}]"), "a part with no string"},
        {TURN("`role`: `ai`, `content`: `a`, `images`: [`a.png`]"), AT_TURN "has \"images\""},
        {TURN("`from`: `function_call`, `value`: `{}`"), AT_TURN "is a \"function_call\""},
        {TURN("`role`: `ai`, `function_call`: {`name`: `f`}"), AT_TURN "has a \"function_call\""},
        {SECOND("{`messages`: [`q`]}"), "f: line 3: turn 1 of \"messages\": is not an object"},
        {SECOND("{`messages`: []}"), "f: line 3: \"messages\" has no turns"},
        {SECOND("{`messages`: null}"), "f: line 3: \"messages\" is null, but must be a list"},
        {SECOND("{`messages`: [" Q "], `image`: `a.png`}"), "f: line 3: has \"image\""},
        {SECOND("{`messages`: [" Q "], `tools`: `f`}"), "f: line 3: \"tools\" is \"f\""},
        {SECOND("{`prompt`: `q`, `completion`: null}"), "f: line 3: \"completion\" is null"},
        {SECOND("{`instruction`: `q`, `output`: NaN}"), "f: line 3: \"output\" is NaN"},
        {SECOND("{`instruction`: `q`, `output`: `a`, `history`: [[`h`]]}"),
         "f: line 3: item 1 of \"history\": must be a pair"},
        {SECOND("{`instruction`: `q`, `input`: `i`}"),
         "f: line 3: is not a chat, since its keys are \"instruction\", \"input\"; a chat has"},
        {SECOND("{`text`: `t`}"), "f: line 3: is text"},
        {"{`text`: null}\n" MESSAGES, "f: line 2: is a chat, with no \"text\""},
        {"{`question`: `q`, `answer`: `a`}", "one of \"question\", \"answer\"; a chat has"},
        {"{`chosen`: `q`, `rejected`: `a`}", "one of \"chosen\", \"rejected\"; a chat has"},
        {"{`messages`: [" Q "], `prompt`: `q`, `completion`: `a`}",
         "has both \"messages\" and \"prompt\""},
        {"{`messages`: [" Q "], `history`: [[`h`, `i`]]}", "has both \"messages\" and \"history\""},
        {"{`instruction`: `q`, `output`: `a`, `response`: `b`}",
         "has both \"output\" and \"response\""},
        {"{`instruction`: `q`, `output`: `a`, `input`: `i`, `context`: `c`}",
         "has both \"input\" and \"context\""},
        {"{`prompt`: `q`, `completion`: `a`, `context`: `c`}", "has \"context\", which goes with"},
    };
    check_all_refused(DATA_JSONL, cases, LENGTH(cases));
    check_all_refused(DATA_JSON, cases, LENGTH(cases));

    uint32_t crc;
    DocumentSink only_text = {.text = take_text, .end_document = take_end};
    write_quoted(MESSAGES);
    CHECK_REFUSES(documents_read(&crc, "f", DATA_JSONL, "text", &only_text, &error),
                  "f: line 1: is a chat, but only text");
}

#define FIRST "{`prompt`: `q`, `completion`: `a`}"
#define NEXT "{`prompt`: `r`, `completion`: `b`}"

QUICK_TEST(records_in_json_of_any_layout) {
    static const Case cases[] = {
        {"[" FIRST ",\n" NEXT "]", TWO},
        {"{`version`: [{`v`: 1}], `data`: [" FIRST ", " NEXT "]}", TWO},
        {"{`conversations`: [" MESSAGES ", " NEXT "]}", TWO},
        {"{`0`: " FIRST ", `1`: " NEXT "}", TWO},
        {"{`x`: " FIRST ", `y`: " NEXT "}", TWO},
        {"{`prompt`: [`q`, `r`], `completion`: [`a`, `b`], `id`: [1]}", TWO},
        {"{`prompt`: {`5`: `q`, `3`: `r`}, `completion`: {`5`: `a`, `3`: `b`}}", TWO},
        {"{`prompt`: [[" Q "]], `completion`: [[" A "]], `system`: `s`}", "system:s " ONE},
        {"{`messages`: [[" Q ", " A "], [" Q "]]}", ONE "user:q |"},
        {"{`messages`: {`0`: [" Q ", " A "]}}", ONE},
        {"{`columns`: [`id`, `output`, `instruction`], `data`: [[1, `a`, `q`], [2, `b`, `r`]]}",
         TWO},
    };
    check_all_give(DATA_JSON, cases, LENGTH(cases));
    CHECK_CONTAINS(origins.start, "f: line 1, record 1|f: line 1, record 2|");

    static const Case refused[] = {
        {"[" FIRST ",\n{`messages`: []}]", "f: line 2, record 2: \"messages\" has no turns"},
        {"[" FIRST ", null]", "f: line 1, record 2: is not an object"},
        {"[`t`, " FIRST "]", "f: line 1, record 2: is a chat"},
        {"{`data`: [" FIRST ", {`prompt`: `r`}]}", "f: line 1, record 2: is not a chat"},
        {"{`train`: [" FIRST "], `test`: [" NEXT "]}", "under both \"train\" and \"test\""},
        {"{`prompt`: [`q`, `r`], `completion`: [`a`, null]}", "record 2: \"completion\" is null"},
        {"{`prompt`: [`q`, `r`], `completion`: [`a`]}", "do not have the same rows (2 and 1)"},
        {"{`prompt`: {`0`: `q`}, `completion`: {`1`: `a`}}", "do not have the same rows"},
        {"{`prompt`: [`q`, `r`], `completion`: `a`}", "must be a column"},
        {"{`columns`: [`question`, `answer`], `data`: [[`q`, `a`]]}", "; a chat has"},
    };
    check_all_refused(DATA_JSON, refused, LENGTH(refused));
}

#define CELL "`[{``role``: ``user``, ``content``: ``q``}]`"

QUICK_TEST(records_in_tables) {
    static const Case cases[] = {
        {"Completion; PROMPT ;id\r\na;q;1\r\n;;\r\nb;r;2", TWO},
        {"prompt, completion\nq, a\n", ONE},
        {"Conversations,\nsaved today,\n\nprompt,response\nq,a\n", ONE},
        {"instruction\tinput\toutput\tsystem\nq\t\ta\t\nq\t`i\r\nj`\t\ts\n",
         ONE "system:s user:q\n\ni\nj assistant: |"},
        {"My chats\n\nprompt,completion\nq,a|text|b\nr,b\n",
         "user:q assistant:a|text|b |user:r assistant:b |"},
        {"messages\n" CELL "\n[" Q ", " A "]\n", "user:q |" ONE},
        {"Conversations\n\nmessages\n" CELL "\n", "user:q |"},
        {",conversations,images\n0," CELL ",[]\n", "user:q |"},
        {"prompt,completion\n" CELL "," CELL "\n", "user:q user:q |"},
        {"messages,prompt,completion\n,q,a\n" CELL ",,\n", ONE "user:q |"},
        {"prompt,completion\n`q\n`,a\nr,b\n", "user:q\n assistant:a |user:r assistant:b |"},
    };
    check_all_give(DATA_CSV, cases, LENGTH(cases));
    CHECK_CONTAINS(origins.start, "f: line 2|f: line 4|");

    static const Case refused[] = {
        {"prompt,completion\nq,a\nr\n", "f: line 3: has 1 cell, but the header has 2"},
        {"prompt,completion,Prompt\nq,a,r\n", "two columns are named \"prompt\""},
        {"prompt,completion,image\nq,a,\nr,b,b.png\n", "f: line 3: has \"image\""},
        {"id,messages\n1,`[{'role': 'user'}]`\n", "f: line 2: \"messages\" holds a list as Python"},
        {"prompt,completion\n[{'role': 'user'}],[{'role': 'ai'}]\n", "holds a list as Python"},
        {"id,messages\n1,[{\n", "f: line 2: within \"messages\": bad JSON"},
        {"id,messages\n1,hello\n", "f: line 2: \"messages\" is \"hello\", but must be a list"},
        {"messages\nhello\n" CELL "\n", "f: line 2: \"messages\" is \"hello\""},
        {"question,answer\nq,a\n", "one of \"question\", \"answer\"; a chat has"},
    };
    check_all_refused(DATA_CSV, refused, LENGTH(refused));
}

QUICK_TEST(records_with_the_text_key_are_text) {
    check_gives("prompt", DATA_JSONL, (Case){FIRST "\n" NEXT, "q#r#"});
    check_gives("completion", DATA_CSV, (Case){"prompt,completion\nq,a\n", "a#"});
    check_gives("text", DATA_JSONL,
                (Case){"{`prompt`: `q`, `completion`: `a`, `text`: `t`}", "t#"});
    check_gives("text", DATA_JSON, (Case){"{`messages`: [{`from`: `ai`, `text`: `t`}]}", "t#"});
    check_gives("text", DATA_CSV, (Case){"instruction,output,Text\nq,a,t\n", "t#"});
    check_gives("text", DATA_CSV, (Case){"Messages,,\nof,today,\nid,text,x\n1,t,2\n", "t#"});
}
