# The checks beyond `make test`, and the benchmarks. doc/testing.md says what each one shows.
#
# make setup             installs what the build and `make test` need
# make setup-checks      installs what the rest of this file needs
# make lint              formatters, linters and warnings; `make lint-c FILES="a.c b.h"` picks files

LINT_ENV ?= $(BUILD)/lint-env
ORACLE_ENV ?= $(BUILD)/oracle-env

.PHONY: setup setup-checks lint lint-c lint-python lint-shell lint-layout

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

lint: lint-c lint-python lint-shell lint-layout

lint-c: $(patsubst %.c,$(STAMPS)/%.passed,$(filter %.c,$(FILES)))
	@clang-format --dry-run --Werror $(FILES)

# Some of gcc's warnings come only from its optimizer.
$(STAMPS)/%.passed: %.c .clang-tidy Makefile
	@mkdir -p $(@D)
	@echo "  LINT  $<"
	@$(call gcc_for,$<) $(call gcc_flags,$<) -O2 -MMD -MP -MT $@ -MF $(@:.passed=.d) -S $< -o /dev/null
	@clang $(call clang_flags,$<) -fsyntax-only $<
	@clang-tidy --quiet $< -- $(call clang_flags,$<) -fno-caret-diagnostics
	@touch $@

lint-python:
	@test/tools/environment.sh lint $(LINT_ENV)
	$(LINT_ENV)/bin/ruff check --quiet test
	$(LINT_ENV)/bin/ruff format --quiet --diff test

lint-shell:
	shellcheck $(wildcard .ci/run) $(call sources_named,*.sh)

lint-layout:
	test/tools/layout.sh

-include $(shell find $(STAMPS) -name '*.d' 2>/dev/null)
