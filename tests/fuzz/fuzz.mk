# `make fuzz [FUZZ_SECONDS=300] [FUZZ_TARGETS='sse json']`; with -j, targets run side by side.
# Corpora and logs stay in $(BUILD)/fuzz. To repeat a finding, pass its file to the target's program.

FUZZ_SECONDS ?= 300
FUZZ_TARGETS ?= $(patsubst tests/fuzz/fuzz_%.c,%,$(wildcard tests/fuzz/fuzz_*.c))
FUZZ_CC ?= clang
FUZZ_BUILD := $(BUILD)/fuzz
FUZZ_CFLAGS := -O1 -g -fno-omit-frame-pointer -fsanitize=address,undefined -fno-sanitize-recover=all
FUZZ_OBJECTS := $(patsubst %.c,$(FUZZ_BUILD)/%.o, \
	$(shell find $(addprefix src/,base record http engines otlp observe cache analysis) -name '*.c' \
		! -path src/cache/diagnosis.c) src/io/random.c src/history/disk/group_bytes.c \
	tests/unit/reads.c tests/unit/replay.c $(wildcard tests/unit/*_checks.c))

.PHONY: fuzz

fuzz:
	@deploy/make/need-packages $(BUILD_PACKAGES) python3 clang libclang-rt-dev
	@+$(MAKE) --no-print-directory $(FUZZ_TARGETS:%=fuzz-%)

fuzz-%: $(FUZZ_BUILD)/fuzz_%
	@$(PYTHON) tests/fuzz/seeds.py $* $(FUZZ_BUILD)/corpus/$*
	@echo "FUZZ $* for $(FUZZ_SECONDS) s"
	@$< -max_total_time=$(FUZZ_SECONDS) -max_len=8192 -timeout=25 -dict=tests/fuzz/words.dict \
		-artifact_prefix=$(FUZZ_BUILD)/$*- $(FUZZ_BUILD)/corpus/$* 2>$(FUZZ_BUILD)/$*.log || \
		{ tail -n 60 $(FUZZ_BUILD)/$*.log; exit 1; }
	@sed -n 's/^#\([0-9]*\).*DONE *cov: \([0-9]*\).*/$*: \1 runs, \2 edges, no finding/p' \
		$(FUZZ_BUILD)/$*.log

# Only the product's code guides the fuzzer.
$(FUZZ_BUILD)/%.o: %.c tests/fuzz/fuzz.mk | libraries
	@mkdir -p $(@D)
	@echo "CC $< (fuzz)"
	@$(FUZZ_CC) $(SOURCE_FLAGS) $(FUZZ_CFLAGS) \
		$(if $(filter src/%,$<),-fsanitize=fuzzer-no-link) -MMD -MP -c $< -o $@

$(FUZZ_BUILD)/fuzz_%: $(FUZZ_BUILD)/tests/fuzz/fuzz_%.o $(FUZZ_OBJECTS)
	@$(FUZZ_CC) $(FUZZ_CFLAGS) -fsanitize=fuzzer $^ $(LIBS) -o $@

-include $(wildcard $(FUZZ_OBJECTS:.o=.d) $(FUZZ_BUILD)/tests/fuzz/*.d)
