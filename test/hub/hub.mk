# make test-hub        hf:OWNER/NAME against a server on the loopback; ONLY="a b" picks tests by name
# make test-hub-peers  the same cache, shared with huggingface_hub and transformers

.PHONY: test-hub test-hub-peers

WITHOUT_LIBCURL := $(BUILD)/without-libcurl
with_libcurl = $(if $(LIBCURL),$1,$(call skip,libcurl))

test-hub: $(PROGRAM) $(MPI_PROGRAM) $(WITHOUT_LIBCURL)/train
	@$(call with_libcurl,$(WITH_PROGRAM) TRAIN_MPI=$(abspath $(MPI_PROGRAM)) \
		TRAIN_WITHOUT_LIBCURL=$(abspath $(WITHOUT_LIBCURL)/train) python3 -m hub.run $(ONLY))

test-hub-peers: $(PROGRAM) oracle-env
	@$(call with_libcurl,$(WITH_PROGRAM) $(ORACLE_ENV)/bin/python -m hub.peers $(ONLY))

# The linker takes from the library only what the objects before it lack.
$(WITHOUT_LIBCURL)/train: $(BUILD)/train.o $(WITHOUT_LIBCURL)/http.o $(NO_CUDA_OBJECTS) $(LIBRARY)
	$(LINK)

$(WITHOUT_LIBCURL)/http.o: $(LIBCURL_SOURCES) data/hub/http.h
	@mkdir -p $(@D)
	@$(CC) $(LANGUAGE) $(WARNINGS) $(CPPFLAGS) $(CFLAGS) -c $< -o $@
