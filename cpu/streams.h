// Streams and events on the CPU. The compute stream is the calling thread itself, and each of the
// other two is a thread that copies, so offload and swap run the same pipeline here as on a GPU.
#pragma once

#include "core/backend.h"

void cpu_install_streams(Backend *table);

// Finishes what is queued, and ends the copy threads.
void cpu_streams_close(void);
