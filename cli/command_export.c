// `train export`: a saved model, written for other programs.
#include "cli/commands.h"

void command_export(const Settings *given) {
    fail("%s: this build cannot export yet", given->operands.items[0]);
}
