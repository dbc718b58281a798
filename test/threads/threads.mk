# make test-threads   the team, and the copy and I/O threads, under ThreadSanitizer
#
# optim/, cpu/, core/io/ and the team are instrumented, as they touch what those threads do. The
# rest comes from the plain build, the vector kernels too, so the runs use the portable ones.

THREADS := $(BUILD)/threads
WATCHED := $(filter-out %_avx2.c %_avx512.c %_avx512bf16.c %_neon.c,$(filter optim/% cpu/% core/io/% core/team.c,$(SOURCES)))
WATCHED_OBJECTS := $(WATCHED:%.c=$(THREADS)/%.o)
THREAD_TESTS := $(THREADS)/test/core/test_streams.o $(THREADS)/test/optim/test_disk.o \
	$(THREADS)/test/memory/test_pager.o $(THREADS)/test/memory/test_streamed.o \
	$(THREADS)/test/core/test_team.o
TEST_SUPPORT := $(foreach object,$(TEST_OBJECTS),$(if $(findstring /test_,$(object:$(BUILD)/%=%)),,$(object)))

# The sanitizer cannot start under some kernels' random address layouts.
FIXED_LAYOUT = $(shell setarch -R true 2>/dev/null && echo setarch -R)

.PHONY: test-threads

test-threads: export TSAN_OPTIONS := exitcode=99:halt_on_error=1:atexit_sleep_ms=0
test-threads: $(THREADS)/train $(THREADS)/run-tests
	TRAIN=$(THREADS)/train $(FIXED_LAYOUT) $(THREADS)/run-tests --jobs $(CORES) --quick
	$(FIXED_LAYOUT) test/threads/runs.sh $(abspath $(THREADS)/train)

# The linker takes from the library only what the instrumented objects lack.
$(THREADS)/train: $(BUILD)/train.o $(WATCHED_OBJECTS) $(NO_CUDA_OBJECTS) $(LIBRARY)
	$(LINK) -fsanitize=thread

$(THREADS)/run-tests: $(THREAD_TESTS) $(TEST_SUPPORT) $(WATCHED_OBJECTS) $(NO_CUDA_OBJECTS) $(LIBRARY)
	$(LINK) -fsanitize=thread

$(THREADS)/%.o: %.c
	@mkdir -p $(@D)
	@echo "  TSAN  $<"
	@$(CC) $(LANGUAGE) $(WARNINGS) $(CPPFLAGS) -O1 -g1 -fsanitize=thread -MMD -MP -c $< -o $@

-include $(WATCHED_OBJECTS:.o=.d) $(THREAD_TESTS:.o=.d)
