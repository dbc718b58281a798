// A device that is as late as the rules allow, for testing the optimizer's pipelines. Its streams
// are queues that run only while the host waits, only until that wait is over, and in a random
// order that the events permit. Its memory starts as NaN and cannot be touched at any other time.
// It has the streams and the optimizer's kernels, which are the CPU's, and no other operation.
#pragma once

#include "core/backend.h"

// What the device has been asked to do. A test may reset it.
typedef struct {
    int64_t bytes[STREAM_COUNT]; // copied on each stream
    int host_waits;
    int updates;   // calls of the update kernel
    int unordered; // times that an upload, a download and an update were all free to run
} LazyLog;

extern LazyLog lazy_log;

const Backend *lazy_device_open(const Backend *cpu);

bool lazy_device_is_idle(void);
