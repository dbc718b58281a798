// How the tuned kernels share out their work. Threads split the outputs, and split a sum only at
// points that its shape fixes, so the result does not depend on the thread count.
#pragma once

#include "core/team.h"
#include "cpu/workspace.h"

// The threads for an operation that touches this many elements: handing over takes a microsecond.
SHARED int threads_for(int64_t elements) {
    return elements < 8192 ? 1 : team_size();
}

// team_for, if the operation's elements are enough for several threads.
SHARED void share_out(int64_t count, TeamWork *work, const void *context, int64_t elements) {
    team_for_if(threads_for(elements) > 1, count, work, context);
}

typedef struct {
    int64_t first, count;
} Range;

// Part number `part` of `total` items that are cut evenly, at multiples of `unit`.
SHARED Range range_part(int64_t total, int64_t unit, int64_t part, int64_t parts) {
    int64_t units = divide_up(total, unit);
    int64_t first = units * part / parts * unit;
    return (Range){first, smaller(total, units * (part + 1) / parts * unit) - first};
}
