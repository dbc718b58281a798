// What is said of a corpus of chats before it is used: how much is scored, and what is lost.
#pragma once

#include "cli/run/text.h"

// The lines of a run's beginning, and the warnings below.
void chat_report_data(const TrainingText *text, const Settings *settings);

// Warns of the chats that are cut or left out.
void chat_report_losses(const TrainingText *text, const Settings *settings);

// Prints the beginning of a held-out chat, and appends its tokens. With no validation it is one
// that is trained on. False if stdout cannot be written.
bool chat_report_prompt(TokenList *prompt, const TrainingText *text, Error *error);
