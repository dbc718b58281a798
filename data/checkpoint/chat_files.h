// What other programs need of a model's folder to hold a chat with it: the template, and the token
// that ends a turn among those at which generation stops.
#pragma once

#include "data/chat/format.h"

#define CHAT_TEMPLATE_FILE "chat_template.jinja"

// Amends a folder that has the model's other files. What is right already stays as it is.
bool chat_files_save(const char *folder, const ChatFormat *format, Error *error);
