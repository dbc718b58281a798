// A fiber is a stack and a place in a function. Fibers take turns on one thread of the host, so
// nothing happens at once, and a run with the same seed is the same run.
#pragma once

struct Fiber;

// The fiber starts in `body`, which never returns, when it is first switched to.
Fiber *fiber_create(void (*body)());

// Stands for the host's own stack.
Fiber *fiber_of_host();

// Suspends `from`, which is running, until something switches back to it.
void fiber_switch(Fiber *from, Fiber *to);
