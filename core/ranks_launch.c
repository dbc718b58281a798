#include "core/ranks_launch.h"

#include <stdlib.h>

#include "core/shared.h"

// Slurm comes last, because mpirun starts its own daemons with srun. Only srun sets the step's
// count: SLURM_NTASKS is also set for a batch script, where a plain command is one process.
static const struct {
    const char *count, *number;
} launchers[] = {{"OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"},
                 {"PMI_SIZE", "PMI_RANK"},
                 {"SLURM_STEP_NUM_TASKS", "SLURM_PROCID"}};

// 0 if the variable holds no such number.
static int positive_number(const char *variable) {
    const char *text = getenv(variable);
    return text ? (int)larger(0, smaller(strtol(text, NULL, 10), INT32_MAX)) : 0;
}

Launch ranks_launch(void) {
    for (int i = 0; i < LENGTH(launchers); i++) {
        int count = positive_number(launchers[i].count);
        if (count > 0)
            return (Launch){positive_number(launchers[i].number), count, launchers[i].count};
    }
    return (Launch){.count = 1};
}
