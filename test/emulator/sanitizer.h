// AddressSanitizer's interface. Without it, the macros that poison memory do nothing.
#pragma once

#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, bytes) ((void)(address), (void)(bytes))
#define ASAN_UNPOISON_MEMORY_REGION(address, bytes) ((void)(address), (void)(bytes))
#endif

#if defined(__SANITIZE_ADDRESS__)
#define EMULATOR_HAS_ASAN 1
#elif defined(__has_feature)
#define EMULATOR_HAS_ASAN __has_feature(address_sanitizer)
#else
#define EMULATOR_HAS_ASAN 0
#endif
