// The values in a record: texts, and lists of messages in their usual spellings. An error names the
// value by `name`, and the caller puts the record's place before it.
#pragma once

#include "data/chat/chat.h"

#define RECORD_ONLY_TEXT "but only text can be trained on; remove it, or the record"

bool record_is_word(Span text, const char *word); // in any letter case

// Each is given NULL for a missing value. Data sets and pandas write one as null or NaN.
bool record_is_null(const Json *value);
bool record_is_empty(const Json *value);  // null, "", [] or {}
bool record_has_items(const Json *value); // none of those, nor the "[]" of a table's cell

// Whether the value is a list of messages rather than a text; and whether it is a string that
// begins like one, as in a table's cell.
bool record_is_messages(const Json *value);
bool record_spells_messages(const Json *value);

// Checks that `*list` is an array. If it is a string that holds one, it is pointed at `parsed`.
// Free that whatever the outcome.
bool record_get_list(const Json **list, Json *parsed, const char *name, Error *error);

// A text is a string, a number, or a list of text parts.
bool record_append_text(TextBuffer *text, const Json *value, const char *name, Error *error);
bool record_add_turn(Chat *chat, ChatRole role, const Json *text, const char *name, Error *error);

// Adds at least one turn.
bool record_add_messages(Chat *chat, const Json *list, const char *name, Error *error);
