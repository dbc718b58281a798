#include "data/chat/template_files.h"

#include <ctype.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "core/io/utf8.h"
#include "core/list.h"
#include "data/tokenizer/tokenizer.h"

#define JINJA_SUFFIX ".jinja"

const char *chat_templates_find(const ChatTemplates *templates, const char *name) {
    for (int i = 0; i < templates->count; i++)
        if (strcmp(templates->items[i].name, name) == 0) return templates->items[i].text;
    return NULL;
}

static bool check_text(const char *text, int64_t bytes, const char *origin, Error *error) {
    for (int64_t at = 0, length; at < bytes; at += length) {
        length = text[at] ? utf8_length(text + at, bytes - at) : 0;
        if (length == 0)
            return error_set(
                error, "%s: byte %" PRId64 " of the chat template is not text; save it as UTF-8",
                origin, at);
    }
    return true;
}

static char *clean_text(const char *text) {
    if (strncmp(text, UTF8_BYTE_ORDER_MARK, strlen(UTF8_BYTE_ORDER_MARK)) == 0)
        text += strlen(UTF8_BYTE_ORDER_MARK);
    char *clean = heap_allocate((int64_t)strlen(text) + 1, 1);
    for (char *out = clean; *text; text++)
        if (text[0] != '\r' || text[1] != '\n') *out++ = *text == '\r' ? '\n' : *text;
    return clean;
}

// Takes over `name`.
static bool add(ChatTemplates *templates, char *name, const char *text, int64_t bytes,
                const char *origin, Error *error) {
    for (char *letter = name; *letter; letter++)
        if (!isalnum((unsigned char)*letter)) *letter = '_';
    bool is_new = !chat_templates_find(templates, name);
    templates->items = list_grow(templates->items, templates->count, sizeof(ChatTemplate));
    templates->items[templates->count++] = (ChatTemplate){name, clean_text(text)};
    if (!is_new)
        return error_set(error, "%s: two chat templates are named \"%.100s\"; rename one", origin,
                         name);
    return check_text(text, bytes, origin, error);
}

static bool add_jinja_file(ChatTemplates *templates, const FileCopy *file, Error *error) {
    const char *slash = strrchr(file->name, '/');
    char *name =
        slash ? heap_format("%.*s", (int)(strlen(slash + 1) - strlen(JINJA_SUFFIX)), slash + 1)
              : heap_format(DEFAULT_TEMPLATE);
    return add(templates, name, file->contents, file->bytes, file->name, error);
}

static bool add_member(ChatTemplates *templates, const Json *value, Error *error) {
    if (!value || value->type == JSON_NULL) return true;
    if (value->type == JSON_STRING)
        return add(templates, heap_format(DEFAULT_TEMPLATE), value->text, value->text_bytes,
                   value->origin, error);
    if (value->type != JSON_ARRAY || value->count > FILE_COPIES_MAX_COUNT)
        return json_refuse(value, "a string, or a list of at most 256 named templates", error);
    for (int64_t i = 0; i < value->count; i++) {
        const char *name = NULL;
        const Json *text = NULL;
        if (!json_get_string(&name, &value->items[i], "name", error) ||
            !json_get(&text, &value->items[i], "template", JSON_STRING, error) ||
            !add(templates, heap_format("%s", name), text->text, text->text_bytes, value->origin,
                 error))
            return false;
    }
    return true;
}

static bool add_json_file(ChatTemplates *templates, const FileCopy *file, Error *error) {
    Json root;
    if (!json_parse(&root, file->contents, file->bytes, file->name, error)) return false;
    bool ok = add_member(templates, json_find(&root, "chat_template"), error);
    json_free(&root);
    return ok;
}

bool chat_templates_read(ChatTemplates *templates, const FileCopies *files, Error *error) {
    static const char *const places[] = {("*" JINJA_SUFFIX), TOKENIZER_CONFIG_FILE,
                                         "chat_template.json"};
    *templates = (ChatTemplates){0};
    for (int place = 0; place < LENGTH(places) && templates->count == 0; place++)
        for (int i = 0; i < files->count; i++)
            if (fnmatch(places[place], files->items[i].name, 0) == 0 &&
                !(place == 0 ? add_jinja_file : add_json_file)(templates, &files->items[i], error))
                return false;
    return true;
}

bool chat_templates_read_default(char **text, const FileCopies *files, Error *error) {
    ChatTemplates templates;
    bool ok = chat_templates_read(&templates, files, error);
    const char *found = ok ? chat_templates_find(&templates, DEFAULT_TEMPLATE) : NULL;
    *text = found ? heap_format("%s", found) : NULL;
    chat_templates_free(&templates);
    return ok;
}

void chat_templates_free(ChatTemplates *templates) {
    for (int i = 0; i < templates->count; i++) {
        free(templates->items[i].name);
        free(templates->items[i].text);
    }
    free(templates->items);
    *templates = (ChatTemplates){0};
}
