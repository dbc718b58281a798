// `--help`, written from the flag table.
#pragma once

#include <stdio.h>

#include "cli/settings.h"

void help_print(FILE *stream, Command command);
