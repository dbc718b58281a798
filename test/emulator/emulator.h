// What a test can ask of the CUDA emulator, from C. The environment sets the rest, and is read
// once, at the first use:
//
//   EMULATOR_SEED           the order of blocks, warps, lanes and streams (1)
//   EMULATOR_MEMORY         the card's bytes, with K, M or G (80G)
//   EMULATOR_CARD           sm_75, sm_80, sm_86 or sm_90 (sm_86)
//   EMULATOR_GPUS           how many cards there are (1); they share one memory
//   EMULATOR_VALIDATE_ONLY  if 1, launches and copies are checked but not run, device memory is
//                           never touched, and copies to the host deliver zeros
//   EMULATOR_LOST_RANK      on this rank the first collective never ends, and NCCL reports an error
//   EMULATOR_REPORT         if 1, the counts below are printed to stderr at exit
#pragma once

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

// Chooses the order of blocks, warps, lanes and streams from here on.
void emulator_set_seed(uint64_t seed);

typedef struct {
    int64_t launches;
    int64_t host_waits; // calls that wait for a stream, an event or the device, even an idle one
    int64_t peak_device_bytes;
} EmulatorCounts;

// Since the program started.
EmulatorCounts emulator_counts(void);

#ifdef __cplusplus
}
#endif
