// Definitions that are yet to arrive; each real one comes earlier in the library and wins.
#include "core/error.h"
#define PENDING(name) void name(void); __attribute__((weak)) void name(void) { fail(#name " is not written yet"); }
PENDING(inputs_find) PENDING(inputs_free)
__attribute__((weak)) const char *const data_format_names[] = {"auto", "text", "raw", "jsonl", "shard", "uint16", "images"};
