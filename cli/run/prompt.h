// `train sample`'s prompt from stdin: under --prompt -, or with no --prompt if something is piped.
#pragma once

#include "cli/flags/settings.h"

// Replaces the settings' prompt, if stdin has it. It is decoded as a text file is, and loses one
// final newline, which `echo` and editors add.
bool prompt_take_stdin(Settings *settings, Error *error);
