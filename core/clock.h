// Wall time, for progress lines and metrics.
#pragma once

#include <time.h>

// Milliseconds from an arbitrary start; never runs backwards.
static inline double clock_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec * 1e-6;
}

// A signal may cut it short.
static inline void clock_sleep_ms(double ms) {
    long long ns = (long long)(ms * 1e6);
    nanosleep(&(struct timespec){.tv_sec = ns / 1000000000, .tv_nsec = ns % 1000000000}, NULL);
}
