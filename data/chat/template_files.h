// The chat templates among a tokenizer's files. As in transformers, Jinja files come before the
// "chat_template" of tokenizer_config.json, which is one template or a list of named ones.
#pragma once

#include "core/io/file_copies.h"

#define DEFAULT_TEMPLATE "default"

typedef struct {
    char *name; // of letters, digits and underscores
    char *text; // with no byte order mark, and "\n" for every line's end
} ChatTemplate;

typedef struct {
    ChatTemplate *items; // with distinct names
    int count;
} ChatTemplates;

// Free the templates whatever the outcome.
bool chat_templates_read(ChatTemplates *templates, const FileCopies *files, Error *error);
void chat_templates_free(ChatTemplates *templates);

const char *chat_templates_find(const ChatTemplates *templates, const char *name); // or NULL

// The default template alone, in a new string. It is NULL if there is none, and after a failure.
bool chat_templates_read_default(char **text, const FileCopies *files, Error *error);
