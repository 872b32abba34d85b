# `make interop-quick [PYTEST_FLAGS='-k viewer']`: the real binary with llama.cpp, Ollama, clients,
# the Collector and a browser. Needs micromamba and Go; it installs the rest, mostly into $(TOOLS).
# `make interop` is that, then `make interop-dist`, `interop-agents`, `interop-backends` and
# `interop-engines`.

INTEROP_PACKAGES := python3-venv prometheus chromium debootstrap logrotate man-db dpkg-dev git zsh \
	systemd curl iproute2
INTEROP_VENV := $(TOOLS)/venv/installed
# The conda folders come last, so that their openssl and the like do not hide the system's.
INTEROP_PATH = $(abspath $(TOOLS)/venv/bin):$(PATH):/usr/sbin:/sbin:$(CONDA_PATH)
CONDA_PATH = $(abspath $(TOOLS)/engines/bin):$(abspath $(TOOLS)/ollama/bin)
INTEROP_PYTEST = BUILD=$(abspath $(BUILD)) TOOLS=$(abspath $(TOOLS)) PATH="$(INTEROP_PATH)" MAKEFLAGS= \
	pytest -vv

# $(call need-program,NAME,WHERE TO GET IT)
need-program = command -v $1 >/dev/null || { echo "This needs $1, which is not on PATH: $2" >&2; exit 1; }
NEED_MICROMAMBA = $(call need-program,micromamba,see https://mamba.readthedocs.io)
NEED_GO = $(call need-program,go,see https://go.dev/doc/install)

DIST_TESTS := tests/interop/test_dist.py

.PHONY: interop interop-quick interop-dist interop-tools

# One after the other, even under -j: the engines' timings need the machine to themselves.
interop: interop-quick
	@+$(SUBMAKE) interop-dist
	@+$(SUBMAKE) interop-agents
	@+$(SUBMAKE) interop-backends
	@+$(SUBMAKE) interop-engines

interop-quick:
	@$(NEED_MICROMAMBA)
	@$(NEED_GO)
	@deploy/make/need-packages $(BUILD_PACKAGES) $(INTEROP_PACKAGES)
	@+$(SUBMAKE) all interop-tools $(BUILD)/stepped_clock.so $(BUILD)/strict_descriptors.so
	@$(INTEROP_PYTEST) tests/interop $(addprefix --ignore ,$(BACKEND_TESTS) $(DIST_TESTS)) $(PYTEST_FLAGS)

# The portable program, for which libcurl and other libraries are compiled first.
interop-dist:
	@$(NEED_MICROMAMBA)
	@deploy/make/need-packages $(BUILD_PACKAGES) $(INTEROP_PACKAGES)
	@+$(SUBMAKE) all $(INTEROP_VENV)
	@$(INTEROP_PYTEST) $(DIST_TESTS) $(PYTEST_FLAGS)

interop-tools: $(INTEROP_VENV) \
	$(addprefix $(TOOLS)/,engines/bin/llama-server tiny.gguf words.gguf ollama/bin/ollama collector)
	@:

$(INTEROP_VENV): tests/interop/requirements.txt
	@deploy/make/need-packages python3-venv
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install -q -r $<
	@touch $@

$(TOOLS)/engines/bin/llama-server:
	@$(NEED_MICROMAMBA)
	micromamba create -q -y -p $(abspath $(TOOLS)/engines) -c conda-forge \
		'llama.cpp=9222=cpu*' docker-compose

# On its own, because beside llama.cpp it loads that package's libggml-base and crashes.
$(TOOLS)/ollama/bin/ollama:
	@$(NEED_MICROMAMBA)
	micromamba create -q -y -p $(abspath $(TOOLS)/ollama) -c conda-forge 'ollama=0.24.0=cpu*'

$(TOOLS)/tiny.gguf: tests/interop/tiny_model.py | $(INTEROP_VENV) $(TOOLS)/engines/bin/llama-server
	$(TOOLS)/venv/bin/python $< $@

$(TOOLS)/words.gguf: tests/interop/tiny_model.py $(TOOLS)/smollm2/tokenizer.json | $(INTEROP_VENV)
	$(TOOLS)/venv/bin/python $< $@ $(word 2,$^)

$(TOOLS)/long.gguf: tests/interop/tiny_model.py $(TOOLS)/smollm2/tokenizer.json | $(INTEROP_VENV)
	$(TOOLS)/venv/bin/python $< --long $@ $(word 2,$^)

$(TOOLS)/smollm2/tokenizer.json: | $(INTEROP_VENV)
	HF_HUB_DISABLE_TELEMETRY=1 $(TOOLS)/venv/bin/hf download --quiet \
		HuggingFaceTB/SmolLM2-135M-Instruct $(@F) --local-dir $(@D)

$(TOOLS)/collector: $(wildcard tests/interop/collector/*)
	@$(NEED_GO)
	go build -C tests/interop/collector -buildvcs=false -o $(abspath $@) .
	@touch $@
