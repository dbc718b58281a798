// Which chat template a command uses: that of --chat-template, or else the model's own.
#pragma once

#include "cli/flags/settings.h"
#include "data/chat/format.h"

#define CHAT_DATE_FORMAT "%Y-%m-%d"

// Fails if there is no template, or if it is beyond our subset of Jinja. The tokenizer outlives the
// format. Close the format whatever the outcome.
bool template_choice_open(ChatFormat *format, const Tokenizer *tokenizer, const Settings *settings,
                          Error *error);

// If the template prints the date, sets --chat-date, so that a resume reads the same tokens.
void template_choice_keep_date(Settings *settings, const ChatFormat *format);
