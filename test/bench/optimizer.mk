# make bench-optimizer   each preset's step beside PyTorch's; BENCH="--presets 4bit" passes options

.PHONY: bench-optimizer

export BENCH_OPTIMIZER = $(BUILD)/bench-optimizer

bench bench-optimizer: $(BUILD)/bench-optimizer

bench-optimizer: $(PROGRAM) oracle-env
	$(WITH_PROGRAM) $(ORACLE_ENV)/bin/python -m bench.optimizer $(BENCH)

$(BUILD)/bench-optimizer: $(BUILD)/test/bench/timers/optimizer.o $(LIBRARY)
	$(LINK)

-include $(BUILD)/test/bench/timers/optimizer.d
