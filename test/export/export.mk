# make test-export  exports in llama.cpp and transformers, and checkpoints of several files

LLAMA_CPP_ENV ?= $(BUILD)/llama-cpp-env

.PHONY: test-export

test-export: $(PROGRAM) $(BUILD)/train-small-files oracle-env
	@test/tools/environment.sh llama.cpp $(LLAMA_CPP_ENV)
	$(WITH_PROGRAM) LLAMA_CPP=$(abspath $(LLAMA_CPP_ENV))/bin \
		TRAIN_SMALL_FILES=$(abspath $(BUILD)/train-small-files) \
		$(ORACLE_ENV)/bin/python -m export.run $(ONLY)

$(BUILD)/train-small-files: $(BUILD)/train.o $(BUILD)/test/export/small_files.o $(NO_CUDA_OBJECTS) \
		$(LIBRARY)
	$(LINK) -Wl,--wrap=weight_files_write
