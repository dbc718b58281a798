#include "cli/commands.h"

void command_compare(Settings *settings, void (*train)(Settings *settings)) {
    (void)settings, (void)train;
    fail("compare is not written yet");
}
