#include "core/ranks_launch.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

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

// Under `srun -n 4 --pty bash` the shell is the task, and a command typed there inherits the step's
// variables but has no company. An srun typed there passes SLURM_PTY_PORT on to tasks that have no
// terminal, and those are ranks.
static bool is_typed_in_slurm_shell(void) {
    int task = positive_number("SLURM_TASK_PID");
    if (!getenv("SLURM_PTY_PORT") || positive_number("SLURM_PROCID") > 0 || task == getpid())
        return false;
    char link[32], input[32] = "";
    snprintf(link, sizeof link, "/proc/%d/fd/0", task);
    return readlink(link, input, sizeof input - 1) < 0 || strncmp(input, "/dev/pts/", 9) == 0;
}

Launch ranks_launch(void) {
    for (int i = 0; i < LENGTH(launchers); i++) {
        int count = positive_number(launchers[i].count);
        // Slurm sets PMI_SIZE for such a shell too; MPICH's mpiexec adds MPI_LOCALNRANKS.
        bool is_shells = i > 0 && !getenv("MPI_LOCALNRANKS") && is_typed_in_slurm_shell();
        if (count > 0 && !is_shells)
            return (Launch){positive_number(launchers[i].number), count, launchers[i].count};
    }
    return (Launch){.count = 1};
}
