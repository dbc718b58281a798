# The checks beyond `make test`, and the benchmarks. doc/testing.md says what each one shows.
#
# make setup             installs what the build and `make test` need
# make setup-checks      installs what the rest of this file needs
# make lint              formatters, linters and warnings; `make lint-c FILES="a.c b.h"` picks files
# make memcheck          every preset under Valgrind
# make test-sanitize     the quick tests and every preset under ASan and UBSan
# make test-arm          the kernels' tests on 64-bit Arm, emulated
# make test-oracle       training, checkpoints, eval and sample against PyTorch and transformers
# make test-full         `make test` and the long sweeps; DATA=tinyshakespeare.txt adds real training
# make bench             whole steps beside PyTorch; BENCH="--rounds 9 --cases tiny" passes options
# make bench-operations  each operation alone

LINT_ENV ?= $(BUILD)/lint-env
ORACLE_ENV ?= $(BUILD)/oracle-env

# Put before a Python interpreter, this lets test/'s modules find each other and the program.
WITH_PROGRAM = PYTHONPATH=$(abspath test) TRAIN=$(PROGRAM)
SHORT_RUNS = OMP_WAIT_POLICY=passive $(WITH_PROGRAM) python3 -m tools.short_runs

.PHONY: setup setup-checks lint lint-c lint-python lint-shell lint-layout memcheck test-sanitize \
	sanitized-checks test-arm test-full oracle-env test-oracle bench bench-operations

# The Makefile has done the work by now.
setup setup-checks:
	@:

# ---- Lint ----

sources_named = $(sort $(shell find $(wildcard $(PARTS) test .ci) -name '$1'))
FILES ?= $(wildcard train.c) $(call sources_named,*.[ch])
STAMPS := $(BUILD)/lint

# A file for another architecture is checked through that architecture's compiler.
triple = $(if $(filter $(FOREIGN),$1),$(if $(filter %_neon.c,$1),aarch64,x86_64)-linux-gnu)
gcc_for = $(addsuffix -,$(call triple,$1))gcc
gcc_flags = $(LANGUAGE) $(WARNINGS) -Werror $(CPPFLAGS) $(call target_flags,$1)
clang_flags = $(addprefix --target=,$(call triple,$1)) $(call gcc_flags,$1)
# By default the analyzer spends seconds on each function with nested loops.
TIDY_FLAGS := -fno-caret-diagnostics -Xclang -analyzer-config -Xclang max-nodes=25000

lint: lint-c lint-python lint-shell lint-layout

lint-c: $(patsubst %.c,$(STAMPS)/%.passed,$(filter %.c,$(FILES)))
	@clang-format --dry-run --Werror $(FILES)

# Some of gcc's warnings come only from its optimizer.
$(STAMPS)/%.passed: %.c .clang-tidy Makefile
	@mkdir -p $(@D)
	@echo "  LINT  $<"
	@$(call gcc_for,$<) $(call gcc_flags,$<) -O2 -MMD -MP -MT $@ -MF $(@:.passed=.d) -S $< -o /dev/null
	@clang $(call clang_flags,$<) -fsyntax-only $<
	@clang-tidy --quiet $< -- $(call clang_flags,$<) $(TIDY_FLAGS)
	@touch $@

lint-python:
	@test/tools/environment.sh lint $(LINT_ENV)
	$(LINT_ENV)/bin/ruff check --quiet test
	$(LINT_ENV)/bin/ruff format --quiet --diff test
	$(LINT_ENV)/bin/mypy test/bench test/tools

lint-shell:
	shellcheck $(wildcard .ci/run) $(call sources_named,*.sh)

lint-layout:
	test/tools/layout.sh

-include $(shell find $(STAMPS) -name '*.d' 2>/dev/null)

# ---- Memory and undefined behaviour ----

memcheck: $(PROGRAM)
	$(SHORT_RUNS) valgrind --quiet --error-exitcode=99 --fair-sched=try --leak-check=full \
		--show-leak-kinds=all --errors-for-leak-kinds=all \
		--suppressions=$(abspath test/tools/libgomp.supp)

SANITIZE := -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all

test-sanitize:
	$(MAKE) BUILD=$(BUILD)/sanitize PROGRAM=$(BUILD)/sanitize/train \
		CFLAGS="-O1 -g -fno-omit-frame-pointer $(SANITIZE)" sanitized-checks

# A finding exits with 99, so that no test takes it for the failure that it expects.
sanitized-checks: export ASAN_OPTIONS := exitcode=99:allocator_may_return_null=1
sanitized-checks: export UBSAN_OPTIONS := exitcode=99:print_stacktrace=1
sanitized-checks: $(PROGRAM) $(BUILD)/run-tests
	$(RUN_TESTS) --quick $(ONLY)
	$(SHORT_RUNS)

# ---- Other processors, other programs, longer runs ----

ARM := aarch64-linux-gnu
# Emulated floating point is slow, so the large shapes run only with `ARM_TIER=`.
ARM_TIER ?= --quick

test-arm:
	$(MAKE) BUILD=$(BUILD)/arm CC=$(ARM)-gcc AR=$(ARM)-ar $(BUILD)/arm/run-tests
	OMP_WAIT_POLICY=passive qemu-aarch64 -L /usr/$(ARM) $(BUILD)/arm/run-tests --jobs $(CORES) \
		$(ARM_TIER) $(or $(ONLY),operation adamw)

oracle-env:
	@test/tools/environment.sh oracle $(ORACLE_ENV)

test-oracle: $(PROGRAM) oracle-env
	OMP_WAIT_POLICY=passive $(WITH_PROGRAM) $(ORACLE_ENV)/bin/python -m oracle.run $(ONLY)

test-full: $(PROGRAM) $(BUILD)/run-tests
	$(if $(DATA),DATA="$$(realpath -e "$(DATA)")" || exit; export DATA;) $(RUN_TESTS) --full $(ONLY)

# ---- Benchmarks ----

bench: $(PROGRAM) oracle-env
	$(WITH_PROGRAM) $(ORACLE_ENV)/bin/python -m bench.steps $(BENCH)

bench-operations: $(BUILD)/bench-operations
	$< $(BENCH)

$(BUILD)/bench-operations: $(BUILD)/test/bench/operations.o $(LIBRARY)
	$(CC) $(LANGUAGE) $(CFLAGS) $(LDFLAGS) $^ $(LDLIBS) -o $@

-include $(BUILD)/test/bench/operations.d
