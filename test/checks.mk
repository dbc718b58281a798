# The checks beyond `make test`, and the benchmarks: doc/read/testing.md and benchmarks.md.
#
# make setup-checks      installs what this file needs
# make lint              formatters, linters and warnings; `make lint-c FILES="a.c b.h"` picks files
# make test-install      install, uninstall, dist and gpt2, in a temporary folder
# make memcheck          every preset under Valgrind
# make test-sanitize     the quick tests and every preset under ASan and UBSan
# make test-arm          the kernels' tests on 64-bit Arm, emulated
# make test-faults       planted faults must fail the tests
# make test-oracle       training, checkpoints, eval and sample against PyTorch and transformers
# make test-gpt2         the real GPT-2 against transformers; DATA=tinyshakespeare.txt is its text
# make test-smollm2      the real SmolLM2-135M against transformers, peak memory, and the recipe for chats
# make test-full         `make test` and the long sweeps; DATA=tinyshakespeare.txt adds real training
# make test-large        llama3.2-1b and llama3-8b train from disk in 2 and 4 GiB; ONLY=1b picks one
# make bench             speed and memory against their targets; BENCH="steps --cases tiny" picks
# make bench-operations  each operation alone
#
# test/ranks/ranks.mk checks what the ranks of a job send each other.
# test/emulator/emulator.mk and test/gpu/gpu.mk have the checks of the CUDA back end.

LINT_ENV ?= $(BUILD)/lint-env
ORACLE_ENV ?= $(BUILD)/oracle-env
CUDA_ENV ?= $(BUILD)/cuda-env
# CUDA 13 keeps the standard library that CuTe uses in a folder of its own.
CUTE_INCLUDES = -isystem $(CUDA_ENV)/include $(patsubst %/include,%/include/cccl,$(CUDA_INCLUDES))

# Put before a Python interpreter, this lets test/'s modules find each other and the program.
WITH_PROGRAM = PYTHONPATH=$(abspath test) TRAIN=$(PROGRAM_UNDER_TEST)
PROGRAM_UNDER_TEST = $(PROGRAM)
SHORT_RUNS = $(WITH_PROGRAM) python3 -m tools.short_runs
RUN_EMULATED_TESTS = TEST_DEVICE=cuda TRAIN=$(EMULATED)/train \
	$(EMULATED)/run-tests --jobs $(CORES)

# These run a command if its tools are there. If not they say so, and under NO_SKIP=yes they fail.
skip = { echo "$@: $(if $(NO_SKIP),cannot skip,skipping) the checks that need $1"; [ -z "$(NO_SKIP)" ]; }
with_nvcc = $(if $(NVCC),$1,$(call skip,nvcc))
with_cuda_tools = $(call with_nvcc,if test/tools/environment.sh cuda $(CUDA_ENV); then $1; \
	else $(call skip,CuTe and cuobjdump); fi)

.PHONY: test-install lint lint-c lint-cuda lint-cute lint-python lint-shell lint-layout \
	memcheck test-sanitize sanitized-checks sanitized-kernels test-arm test-full oracle-env test-oracle \
	test-gpt2 test-smollm2 test-faults test-large bench bench-operations

test-install:
	test/tools/install_test.sh

# ---- Lint ----

sources_named = $(sort $(shell find $(wildcard $(PARTS) cuda test .ci) -name '$1'))
FILES ?= $(wildcard train.c) $(foreach kind,[ch] cu cuh cpp,$(call sources_named,*.$(kind)))
STAMPS := $(BUILD)/lint$(if $(WERROR),-werror)

# A file for another architecture is checked through that architecture's compiler.
triple = $(if $(filter $(FOREIGN),$1),$(if $(filter %_neon.c,$1),aarch64,x86_64)-linux-gnu)
gcc_for = $(addsuffix -,$(call triple,$1))gcc
gcc_flags = $(LANGUAGE) $(WARNINGS) -Werror $(CPPFLAGS) $(CUDA_INCLUDES) $(call target_flags,$1)
# clang-tidy gives clang's warnings too. It ignores a plain -Werror, and hides what is only a warning
# if it arises in a system header's macro, such as INFINITY.
NAMED_ERRORS := $(patsubst -Werror=no-%,-Wno-%,$(WARNINGS:-W%=-Werror=%))
clang_flags = $(addprefix --target=,$(call triple,$1)) $(call gcc_flags,$1) $(NAMED_ERRORS)
# By default the analyzer spends seconds on each function with nested loops.
TIDY_FLAGS := -fno-caret-diagnostics -Xclang -analyzer-config -Xclang max-nodes=25000

# Under WERROR=1 the default build fails on the same warnings, so its objects stand in for a second
# compilation: a stamp that has one among its prerequisites leaves that compiler out. Objects that
# are up to date are believed, so this is for a tree that has been built in no other way.
ifeq ($(if $(WERROR),$(origin CC) $(origin CXX) $(origin CFLAGS)),default default file)
$(foreach source,$(SOURCES) $(TEST_SOURCES),\
	$(eval $(STAMPS)/$(source:.c=.passed): $(BUILD)/$(source:.c=.o)))
$(foreach source,$(CUDA_SOURCES) $(wildcard test/emulator/*.cpp test/emulator/tests/*.cu),\
	$(eval $(STAMPS)/$(source).passed: $(BUILD)/emulated/$(basename $(source)).o \
		$(filter $(BUILD)/$(source:.cu=.o),$(CUDA_OBJECTS))))
endif
STAMP_HEADERS = -MMD -MP -MT $@ -MF $(@:.passed=.d)
unless_built = $(if $(filter $1,$^),,$2)

lint: lint-c lint-python lint-shell lint-layout

C_FILES = $(filter-out $(if $(NVCC),,test/emulator/%),$(filter %.c,$(FILES)))

lint-c: $(C_FILES:%.c=$(STAMPS)/%.passed)
	@clang-format --dry-run --Werror $(FILES)
	+@$(if $(CXX_FILES),$(call with_nvcc,$(MAKE) lint-cuda))
	+@$(if $(filter $(CUTE_FILES),$(FILES)),$(call with_cuda_tools,$(MAKE) lint-cute))

# Some of gcc's warnings come only from its optimizer.
$(STAMPS)/%.passed: %.c .clang-tidy Makefile
	@mkdir -p $(@D)
	@echo "  LINT  $<"
	@$(call unless_built,$(BUILD)/$*.o,$(call gcc_for,$<) $(call gcc_flags,$<) -O2 \
		$(STAMP_HEADERS) -S $< -o /dev/null)
	@clang-tidy --quiet $< -- $(call clang_flags,$<) $(TIDY_FLAGS)
	@touch $@

# Kernels are checked as the emulator compiles them, and those of the product by nvcc as well.
CUTE_FILES := test/gpu/layouts.cpp test/gpu/probes.cu
CXX_FILES = $(filter-out $(CUTE_FILES),$(filter %.cu %.cpp,$(FILES)))
CXX_LINT_FLAGS = -x c++ $(EMULATOR_FLAGS) $(CUTE_INCLUDES) $(CPPFLAGS)
# A template takes the size of any argument, pointers too.
CXX_CHECKS := -bugprone-sizeof-expression

lint-cuda: $(CXX_FILES:%=$(STAMPS)/%.passed)
lint-cute: $(STAMPS)/test/gpu/layouts.cpp.passed

$(patsubst %,$(STAMPS)/%.passed,$(CXX_FILES) $(CUTE_FILES)): $(STAMPS)/%.passed: % .clang-tidy Makefile
	@mkdir -p $(@D)
	@echo "  LINT  $<"
	@$(call unless_built,$(EMULATED)/%.o,g++ $(CXX_LINT_FLAGS) $(GXX_WARNINGS) \
		$(STAMP_HEADERS) -fsyntax-only $<)
	@clang-tidy --quiet --checks='$(CXX_CHECKS)' $< -- $(CXX_LINT_FLAGS) $(CXX_WARNINGS) $(TIDY_FLAGS)
	@$(if $(filter cuda/%,$<),$(call unless_built,$(BUILD)/cuda/%.o,$(NVCC) $(call nvcc_flags,$<) \
		$(NVCC_WERROR) -arch=sm_80 -ptx $< -o $(@:.passed=.ptx)))
	@touch $@

lint-python:
	@test/tools/environment.sh lint $(LINT_ENV)
	$(LINT_ENV)/bin/ruff check --quiet test
	$(LINT_ENV)/bin/ruff format --quiet --diff test
	$(LINT_ENV)/bin/mypy test/bench test/faults test/gpu test/hub test/ranks test/tools

lint-shell:
	shellcheck $(wildcard .ci/run) $(call sources_named,*.sh)

lint-layout:
	test/tools/layout_test.sh
	test/tools/layout.sh

-include $(shell find $(STAMPS) -name '*.d' 2>/dev/null)

# ---- Memory and undefined behaviour ----

# CUDA's runtime keeps memory until the end, so this program is linked without it.
$(BUILD)/train-cpu: $(BUILD)/train.o $(NO_CUDA_OBJECTS) $(LIBRARY)
	$(LINK)

memcheck: PROGRAM_UNDER_TEST = $(BUILD)/train-cpu
memcheck: $(BUILD)/train-cpu
	$(SHORT_RUNS) valgrind --quiet --error-exitcode=99 --fair-sched=try --leak-check=full \
		--show-leak-kinds=all --errors-for-leak-kinds=all

SANITIZE := -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all
SANITIZED := BUILD=$(BUILD)/sanitize PROGRAM=$(BUILD)/sanitize/train \
	CFLAGS="-O1 -g1 -fno-omit-frame-pointer $(SANITIZE)"

test-sanitize:
	$(MAKE) $(SANITIZED) NVCC= sanitized-checks
	+@$(call with_nvcc,$(MAKE) $(SANITIZED) sanitized-kernels)

# A finding exits with 99, so that no test takes it for the failure that it expects.
sanitized-checks sanitized-kernels: export ASAN_OPTIONS := exitcode=99:allocator_may_return_null=1
sanitized-checks sanitized-kernels: export UBSAN_OPTIONS := exitcode=99:print_stacktrace=1
sanitized-checks: $(PROGRAM) $(BUILD)/run-tests
	$(RUN_TESTS) --quick $(ONLY)
	$(SHORT_RUNS)

sanitized-kernels: emulated
	$(RUN_EMULATED_TESTS) --quick $(or $(ONLY),$(EMULATED_TESTS))

# ---- The tests themselves ----

test-faults: $(PROGRAM) $(BUILD)/run-tests
	CC='$(CC)' python3 test/tools/planted_faults.py $(BUILD) $(ONLY)

# ---- Other processors, other programs, longer runs ----

ARM := aarch64-linux-gnu
# Emulated floating point is slow, so the large shapes run only with `ARM_TIER=`.
ARM_TIER ?= --quick

# The kernels' tests never enter these folders, so optimizing them would only lengthen the build.
ARM_IDLE := cli data $(addprefix test/,cli data chat runs memory cuda doc)
$(ARM_IDLE:%=$(BUILD)/%/%.o): override CFLAGS += $(IDLE_CFLAGS)

test-arm:
	$(MAKE) BUILD=$(BUILD)/arm CC=$(ARM)-gcc AR=$(ARM)-ar NVCC= MPI= $(if $(ONLY),,IDLE_CFLAGS=-O0) \
		$(BUILD)/arm/run-tests
	qemu-aarch64 -L /usr/$(ARM) $(BUILD)/arm/run-tests --jobs $(CORES) \
		$(ARM_TIER) $(or $(ONLY),operation adamw)

oracle-env:
	@test/tools/environment.sh oracle $(ORACLE_ENV)

HAS_MPI := $(shell command -v mpirun >/dev/null && command -v $(MPICC))

test-oracle: $(PROGRAM) oracle-env $(if $(NVCC),emulated) $(if $(HAS_MPI),$(MPI_PROGRAM))
	@$(call with_nvcc,true)
	@$(if $(HAS_MPI),true,$(call skip,MPI))
	$(if $(NVCC),TRAIN_EMULATED=$(abspath $(EMULATED)/train)) \
		$(if $(HAS_MPI),TRAIN_MPI=$(abspath $(MPI_PROGRAM))) \
		$(WITH_PROGRAM) $(ORACLE_ENV)/bin/python -m oracle.run $(ONLY)

EXPORT_DATA = $(if $(DATA),DATA="$$(realpath -e "$(DATA)")" || exit; export DATA;)

test-gpt2: $(PROGRAM) oracle-env
	$(EXPORT_DATA) $(WITH_PROGRAM) $(ORACLE_ENV)/bin/python -m oracle.gpt2 $(ONLY)

test-smollm2: $(PROGRAM) oracle-env
	if test/tools/environment.sh llama.cpp $(LLAMA_CPP_ENV); then \
		export LLAMA_CPP=$(abspath $(LLAMA_CPP_ENV))/bin; else $(call skip,llama.cpp) || exit; fi; \
	$(EXPORT_DATA) $(WITH_PROGRAM) $(ORACLE_ENV)/bin/python -m oracle.smollm2 $(ONLY)

test-full: test-recovery-full $(PROGRAM) $(BUILD)/run-tests
	$(EXPORT_DATA) $(RUN_TESTS) --full $(ONLY)
	+@$(call with_nvcc,$(MAKE) test-full-cuda)

# ---- Benchmarks ----

LIMITS := $(BUILD)/bench-limits
ISAS := portable $(patsubst cpu/fast/kernels_%.c,%,$(filter cpu/fast/kernels_%.c,$(SOURCES)))

test-large: $(PROGRAM)
	$(WITH_PROGRAM) python3 -m bench.large $(ONLY)

# llama.cpp takes minutes to build, so it waits for a section that needs it.
BENCH_SECTIONS = $(filter-out -%,$(firstword $(BENCH)))
NEEDS_LLAMA_CPP = $(if $(BENCH_SECTIONS),$(filter answers llama-finetune,$(BENCH)),yes)
LLAMA_CPP_NATIVE ?= $(BUILD)/llama-cpp-native

bench: export TRAIN_MPI = $(abspath $(MPI_PROGRAM))
bench: export TRAIN_SPINNING = $(abspath $(BUILD)/train-spinning)
bench: export LLAMA_CPP = $(abspath $(LLAMA_CPP_NATIVE))/build/bin
bench: $(PROGRAM) $(MPI_PROGRAM) $(BUILD)/train-spinning $(ISAS:%=$(LIMITS)-%) oracle-env
	@$(if $(NEEDS_LLAMA_CPP),test/tools/environment.sh llama.cpp-native $(LLAMA_CPP_NATIVE))
	$(WITH_PROGRAM) LIMITS=$(abspath $(LIMITS)) TORCHINDUCTOR_CACHE_DIR=$(abspath $(BUILD)/inductor) \
		$(ORACLE_ENV)/bin/python -m bench $(BENCH)

# Its waiting threads never give up their cores, which is fastest on an idle machine.
$(BUILD)/train-spinning: $(BUILD)/train.o core/team.c $(NO_CUDA_OBJECTS) $(LIBRARY)
	@echo "  CC  $@"
	@$(CC) $(LANGUAGE) $(CFLAGS) -DTEAM_SPIN_MS=1e9 $(LDFLAGS) $^ $(LDLIBS) -o $@

$(LIMITS)-%: test/bench/timers/limits.c $(LIBRARY)
	@echo "  CC  $@"
	@$(CC) $(LANGUAGE) $(WARNINGS) $(FLAGS_$*) -O3 -ffp-contract=fast $(LDFLAGS) $^ $(LDLIBS) -o $@

bench-operations: $(BUILD)/bench-operations
	$< $(BENCH)

$(BUILD)/bench-operations: $(BUILD)/test/bench/timers/operations.o $(BUILD)/test/bench/timers/workloads.o $(LIBRARY)
	$(LINK)

-include $(BUILD)/test/bench/timers/operations.d $(BUILD)/test/bench/timers/workloads.d
