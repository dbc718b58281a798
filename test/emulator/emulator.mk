# make emulated       builds train and run-tests with the unchanged cuda/*.cu running on the CPU
# make test-emulated  runs the device's tests on them; ONLY="a b" picks others
#
# The emulator needs the CUDA toolkit's headers, and no GPU.

EMULATED := $(BUILD)/emulated
EMULATED_TESTS := operations adamw_ optimizer streams model emulator cuda

emulated_objects = $(patsubst %,$(EMULATED)/%.o,$(basename $1))
EMULATOR_TEST_SOURCES := $(sort $(wildcard test/emulator/tests/*.cu))
EMULATOR_SOURCES := $(sort $(wildcard test/emulator/*.cpp))
EMULATOR_OBJECTS := $(call emulated_objects,$(CUDA_SOURCES) cuda/nccl_absent.cu $(EMULATOR_SOURCES))
EMULATOR_TEST_OBJECTS := $(call emulated_objects,$(EMULATOR_TEST_SOURCES))

# A sanitizer's run-time library belongs to one compiler.
ifeq ($(origin CXX),default)
CXX := $(if $(findstring clang,$(CC)),$(subst clang,clang++,$(CC)),g++)
endif
IS_GXX := $(findstring g++,$(subst clang++,,$(CXX)))

# Kernels read memory through whichever type suits them, as nvcc allows. The emulator runs where it
# is built, so it may use the host's vectors.
HOST_HAS_AVX2 := $(shell grep -sqw avx2 /proc/cpuinfo && echo yes)
EMULATOR_FLAGS = -std=c++17 -Itest/emulator/include -I. $(CUDA_INCLUDES) $(FLOATS) -pthread \
	-fno-strict-aliasing $(if $(HOST_HAS_AVX2),$(FLAGS_avx2)) -Wall -Wextra -Wno-unknown-pragmas
# CUDA has a global type `half`, which g++'s -Wshadow would not let a variable be named.
CXX_WARNINGS := -Werror $(filter-out -Wall -W%-prototypes,$(WARNINGS))
GXX_WARNINGS := $(patsubst -Wshadow,-Wshadow=local,$(CXX_WARNINGS))

# A GPU faults on a misaligned access, so kernels are always checked for one.
ALIGNMENT_CHECK := -fsanitize=alignment -fsanitize-undefined-trap-on-error
IS_SANITIZED = $(findstring -fsanitize,$(CFLAGS))

.PHONY: emulated test-emulated

ifeq ($(NVCC),)
emulated:
	@echo "The emulator needs the CUDA toolkit's headers: install it, or pass NVCC=path/to/nvcc." >&2
	@false
else
emulated: $(EMULATED)/train $(EMULATED)/run-tests
endif

test-emulated: emulated
	TEST_DEVICE=cuda EMULATOR_STRICT_BANKS=1 TRAIN=$(EMULATED)/train \
		$(EMULATED)/run-tests --jobs $(CORES) $(or $(ONLY),$(EMULATED_TESTS))

$(EMULATED)/train: $(BUILD)/train.o $(EMULATOR_OBJECTS) $(LIBRARY) $(EMULATED)/cublas_double.so
	$(LINK) -rdynamic -lstdc++ -ldl

$(EMULATED)/run-tests: $(TEST_OBJECTS) $(EMULATOR_TEST_OBJECTS) $(EMULATOR_OBJECTS) $(LIBRARY) \
		$(EMULATED)/cublas_double.so
	$(LINK) -rdynamic -lstdc++ -ldl

# It calls the emulator's runtime, which -rdynamic above lets it find.
$(EMULATED)/cublas_double.so: test/emulator/doubles/cublas_double.c test/emulator/emulator.h core/format.h
	@mkdir -p $(@D)
	@$(CC) -std=c11 -I. $(CUDA_INCLUDES) $(WARNINGS) $(CFLAGS) -shared -fPIC $< -lm -o $@

emulator_compile = @mkdir -p $(@D); echo "  CXX  $<"; \
	$(CXX) $(EMULATOR_FLAGS) $(if $(WERROR),$(if $(IS_GXX),$(GXX_WARNINGS),$(CXX_WARNINGS))) \
	$(CPPFLAGS) $1 -MMD -MP -x c++ -c $< -o $@

# Kernels inline everything, so -O3 and full debugging information would double the wait. So would
# -O1 under the sanitizers, where it speeds up only the plain kernels' inner loops.
KERNEL_CFLAGS = $(patsubst -O3,-O2,$(CFLAGS:-g=-g1)) \
	$(if $(IS_SANITIZED),$(if $(filter %/plain.cu,$<),,-Og),$(ALIGNMENT_CHECK))

$(EMULATED)/%.o: %.cu
	$(call emulator_compile,$(KERNEL_CFLAGS))

$(EMULATED)/%.o: %.cpp
	$(call emulator_compile,$(CFLAGS))

-include $(EMULATOR_OBJECTS:.o=.d) $(EMULATOR_TEST_OBJECTS:.o=.d)
