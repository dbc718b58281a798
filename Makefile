# make          builds ./train
# make MPI=1    builds one that mpirun or srun can start as several ranks
# make WERROR=1 takes warnings for errors
# make run      trains a small GPT on the built-in text
# make test     runs the tests; ONLY="a b" picks those whose names contain a or b
# cli/install/install.mk has `make setup`, `make install`, `make dist` and `make gpt2`.
# test/checks.mk has the other checks and the benchmarks. Only the tests need test/.

BUILD ?= build
PROGRAM ?= train
# Line numbers serve a backtrace. The rest of what -g adds would be a third of the program.
CFLAGS ?= -O3 -g1

CORES := $(shell getconf _NPROCESSORS_ONLN 2>/dev/null || echo 1)
MAKEFLAGS += --no-builtin-rules --no-print-directory
ifeq ($(MAKELEVEL),0)
MAKEFLAGS += -j$(CORES)
endif

# Setup runs as this file is read: before the compiler is probed, and before any other goal starts.
SETUP := $(filter setup setup-checks,$(MAKECMDGOALS))
ifneq ($(if $(SETUP),$(shell CC='$(CC)' cli/install/setup.sh $(SETUP) >&2 || echo failed)),)
$(error make $(SETUP) failed)
endif

ARCH := $(firstword $(subst -, ,$(shell $(CC) -dumpmachine)))
BF16 ?= $(shell echo 'int main(void) { return __builtin_cpu_supports("avx512bf16"); }' | \
	$(CC) -mavx512bf16 -x c - -o /dev/null 2>/dev/null && echo yes)

include cli/install/libraries.mk

WARNINGS := -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wno-sign-conversion -Wformat=2 \
	-Wdouble-promotion -Wstrict-prototypes -Wmissing-prototypes -Wundef -Wvla
# No implicit fused multiply-add: the optimizer must give the same bits on every processor.
# The other two change no result; they let loops with square roots and selections vectorize.
FLOATS := -ffp-contract=off -fno-math-errno -fno-trapping-math
LANGUAGE := -std=c11 -D_GNU_SOURCE -I. $(FLOATS) -pthread -fopenmp-simd \
	$(if $(BF16),-DWITH_AVX512BF16)
LDLIBS += $(OPTIONAL_LIBS) -lm

# A file named for an instruction set is compiled for it, and left out on other architectures.
FLAGS_avx2 := -mavx2 -mfma -mf16c
FLAGS_avx512 := $(FLAGS_avx2) -mavx512f -mavx512bw -mavx512dq -mavx512vl -mprefer-vector-width=512
FLAGS_avx512bf16 := $(FLAGS_avx512) -mavx512bf16
FOREIGN := $(if $(filter x86_64,$(ARCH)),,%_avx2.c %_avx512.c) $(if $(BF16),,%_avx512bf16.c) \
	$(if $(filter aarch64 arm64,$(ARCH)),,%_neon.c)
target_flags = $(FLAGS_$(lastword $(subst _, ,$(basename $1)))) \
	$(call library_flags,$1) \
	$(if $(filter $(MPI_SOURCE),$1),$(MPI_INCLUDES))

include core/ranks.mk

# The files of a pattern in some folders, and in the two levels of folders below them.
files_in = $(sort $(wildcard $(1:%=%/$2) $(1:%=%/*/$2) $(1:%=%/*/*/$2)))

PARTS := core model optim cpu data cli
MAN_SOURCE := cli/install/man.c
SOURCES := $(filter-out $(FOREIGN) $(MAN_SOURCE) $(UNUSED_RANKS),$(call files_in,$(PARTS),*.c))
TEST_SOURCES := $(sort $(wildcard $(patsubst %,test/%/*.c,support reference $(PARTS) chat runs memory lab cuda doc)))
OBJECTS := $(SOURCES:%.c=$(BUILD)/%.o) $(BUILD)/builtin_text.o
TEST_OBJECTS := $(TEST_SOURCES:%.c=$(BUILD)/%.o)
LIBRARY := $(BUILD)/libadamant.a

.PHONY: all run test clean FORCE
.DELETE_ON_ERROR:

all: $(PROGRAM)

include cuda/cuda.mk

# Says which optional parts were found, and rebuilds what depends on them when that changes.
FOUND = $(LIBRARIES_FOUND); MPI: $(if $(MPI),yes,no); \
	CUDA: $(CUDA_FOUND)

$(BUILD)/found: FORCE | $(BUILD)/libraries-changed
	@echo '$(FOUND)' | cmp -s - $@ || echo '$(FOUND)' | tee $@

# Its time is that of the last change among the libraries; another GPU is no reason to compile stb.
$(BUILD)/libraries-changed: FORCE
	@mkdir -p $(@D); [ -e $@ ] || touch -t 200001010000 $@; \
		[ ! -e $(@D)/found ] || grep -qF '$(LIBRARIES_FOUND)' $(@D)/found || touch $@

$(LIBRARY_SOURCES:%.c=$(BUILD)/%.o): $(BUILD)/libraries-changed | $(BUILD)/found

run: $(PROGRAM)
	$(abspath $(PROGRAM))

RUN_TESTS = TRAIN=$(PROGRAM) $(BUILD)/run-tests --jobs $(CORES)

test: $(PROGRAM) $(BUILD)/run-tests
	$(RUN_TESTS) $(ONLY)

clean:
	rm -rf $(BUILD) $(PROGRAM)

# The library holds all but the CUDA back end, so that each program can link the one it wants.
LINK = @mkdir -p $(@D); echo "  LINK  $@"; \
	$(CC) $(LANGUAGE) $(CFLAGS) $(LDFLAGS) $(filter %.o %.a,$^) $(LDLIBS) -o $@

$(PROGRAM): $(BUILD)/train.o $(CUDA_OBJECTS) $(LIBRARY) $(BUILD)/found
	$(LINK) $(CUDA_LIBS)

$(BUILD)/run-tests: $(TEST_OBJECTS) $(CUDA_OBJECTS) $(LIBRARY) $(BUILD)/found
	$(LINK) $(CUDA_LIBS)

# The linker takes from the library only what the objects before it lack, so not core/ranks_one.c.
$(MPI_PROGRAM): $(BUILD)/train.o $(MPI_OBJECT) $(NO_CUDA_OBJECTS) $(LIBRARY)
	$(LINK) $(MPI_LIBS)

$(LIBRARY): $(OBJECTS) $(BUILD)/found
	@rm -f $@
	@$(AR) qcs $@ $(OBJECTS)

$(BUILD)/%.o: %.c
	@mkdir -p $(@D)
	@echo "  CC  $<"
	@$(CC) $(LANGUAGE) $(WARNINGS) $(if $(WERROR),-Werror) $(CPPFLAGS) $(CFLAGS) \
		$(call target_flags,$<) -MMD -MP -c $< -o $@

# The built-in text is the manual and the source. The manual comes first, so that the tail, which
# validates, is code like most of the rest.
BUILTIN_TEXT := $(wildcard README.md) $(call files_in,doc,*.md) $(wildcard train.c) \
	$(call files_in,$(PARTS),*.[ch]) $(call files_in,cuda,*.cu*)

# It is spelled as a string, which compiles many times faster than a list of numbers.
$(BUILD)/builtin_text.o: $(BUILTIN_TEXT)
	@mkdir -p $(@D)
	@{ echo 'const unsigned char builtin_text[] ='; \
	   cat $^ | od -An -v -to1 | tr -s ' ' '\\' | sed 's/\\$$//; s/.*/"&"/'; \
	   echo '; const long long builtin_text_bytes = sizeof builtin_text - 1;'; } | \
	 $(CC) $(CFLAGS) -x c -c - -o $@

include cli/install/install.mk
-include test/checks.mk $(sort $(wildcard test/*/*.mk))
-include $(OBJECTS:.o=.d) $(TEST_OBJECTS:.o=.d) $(BUILD)/train.d $(MPI_OBJECT:.o=.d)
