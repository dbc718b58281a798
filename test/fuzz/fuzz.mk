# make fuzz  runs libFuzzer with ASan and UBSan on each parser, for SECONDS each; ONLY="json flags"
#            picks targets. What they learn, their logs and any failing input stay in build/fuzz.

FUZZ := $(BUILD)/fuzz
FUZZ_CC ?= clang
SECONDS ?= 300
FUZZ_TARGETS := json safetensors tokenizer shards documents llmc flags jinja

FUZZ_SOURCES := test/fuzz/fuzz.c cpu/backend.c optim/presets.c optim/schedule.c \
	optim/shadow/diagnosis.c \
	$(filter-out core/ranks%,$(filter core/% model/% data/% cli/flags/%,$(SOURCES)))
FUZZ_OBJECTS := $(FUZZ_SOURCES:%.c=$(FUZZ)/%.o)
FUZZ_MAINS := $(FUZZ_TARGETS:%=$(FUZZ)/test/fuzz/fuzz_%.o)
FUZZ_FLAGS := -O1 -g1 -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all \
	-DJINJA_BLOCK_BYTES=0 -DJINJA_BASE_STEPS=100000

.PHONY: fuzz $(FUZZ_TARGETS:%=fuzz-%)
fuzz: $(addprefix fuzz-,$(or $(ONLY),$(FUZZ_TARGETS)))

$(FUZZ_TARGETS:%=fuzz-%): fuzz-%: $(FUZZ)/fuzz_%
	@test/fuzz/run.sh $(FUZZ) $* $(SECONDS)

# Functions that no target reaches are dropped, so what they call need not be compiled.
$(FUZZ_TARGETS:%=$(FUZZ)/fuzz_%): $(FUZZ)/%: $(FUZZ)/test/fuzz/%.o $(FUZZ)/parsers.a
	@$(FUZZ_CC) $(FUZZ_FLAGS) -Wl,--gc-sections,-z,start-stop-gc $^ $(OPTIONAL_LIBS) -lm -o $@

$(FUZZ)/parsers.a: $(FUZZ_OBJECTS)
	@rm -f $@
	@$(AR) qcs $@ $^

$(FUZZ_OBJECTS) $(FUZZ_MAINS): $(FUZZ)/%.o: %.c
	@mkdir -p $(@D)
	@$(FUZZ_CC) $(LANGUAGE) $(WARNINGS) $(FUZZ_FLAGS) \
		$(call library_flags,$<) -ffunction-sections -fdata-sections -MMD -MP -c $< -o $@

$(LIBRARY_SOURCES:%.c=$(FUZZ)/%.o): $(BUILD)/found

-include $(FUZZ_OBJECTS:.o=.d) $(FUZZ_MAINS:.o=.d)
