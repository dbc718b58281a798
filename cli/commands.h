// The commands other than training, which is train.c. A failure ends the program.
#pragma once

#include "cli/settings.h"

void command_sample(Settings *settings);
void command_eval(Settings *settings);
void command_info(const Settings *settings);
