# `make drill [DRILL_SEED=1,2] [PYTEST_FLAGS='-k ollama']`: causes troubles in real engines, checks the
# report, applies its cure, and checks that the trouble is gone. `make drill-quick` is the part with
# llama.cpp and Ollama. Both need micromamba, and a machine that is otherwise idle.

DRILL_SEED ?= 1
DRILL_TOOLS = $(INTEROP_VENV) \
	$(addprefix $(TOOLS)/,engines/bin/llama-server tiny.gguf words.gguf ollama/bin/ollama)
DRILL_PYTEST = DRILL_SEED=$(DRILL_SEED) $(INTEROP_PYTEST)

.PHONY: drill drill-quick

drill: drill-quick
	@+$(SUBMAKE) engine-tools
	@$(DRILL_PYTEST) tests/drill/test_pytorch_*.py $(PYTEST_FLAGS)

drill-quick:
	@$(NEED_MICROMAMBA)
	@deploy/make/need-packages $(BUILD_PACKAGES) python3-venv
	@+$(SUBMAKE) all $(DRILL_TOOLS)
	@$(DRILL_PYTEST) tests/drill --ignore-glob '*/test_pytorch_*.py' $(PYTEST_FLAGS)
