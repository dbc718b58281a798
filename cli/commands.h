// The commands other than training, which is train.c. Each is given the parsed command line. A
// failure ends the program.
#pragma once

#include "cli/flags/settings.h"

// The callback `train` does one whole run.
void command_compare(const Settings *given, void (*train)(const Settings *given));
void command_plan(const Settings *given);
void command_plot(const Settings *settings);
void command_sample(const Settings *given);
void command_chat(const Settings *given);
void command_eval(const Settings *given);
void command_tokenize(const Settings *given);
void command_export(const Settings *given);
void command_info(const Settings *settings);
void command_check(const Settings *settings);
