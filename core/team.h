// The threads that share a loop: the caller, and the workers that wait for it.
//
// A loop's items are dealt out in equal, contiguous shares, so a thread keeps the rows that it had
// in the loop before, and finds them in its cache. One that has finished its share takes items from
// the end of another's (Blumofe and Leiserson, "Scheduling Multithreaded Computations by Work
// Stealing", 1999). A loop ends when its items are done, not when every thread has been there, so
// a worker whose core has gone to another program holds nobody up.
//
// Any thread may get any item. A result must therefore depend on how the items are cut, and on
// nothing else.
#pragma once

#include "core/shared.h"

// The cores that this process may run on.
int team_available_cores(void);

// `threads` counts the caller. The team starts as 1, and returning to 1 ends the workers.
void team_resize(int threads);
int team_size(void);

// Below team_size(), and 0 for any thread but a worker.
int team_thread_number(void);

typedef void TeamWork(const void *context, int64_t item);

// Calls work(context, item) for each item below `count` < 2^32, and returns when all are done.
// While the team is busy with another loop, the caller does them alone.
void team_for(int64_t count, TeamWork *work, const void *context);

// The same, but by the caller alone unless the loop is worth sharing.
void team_for_if(bool is_worth_sharing, int64_t count, TeamWork *work, const void *context);
