# `make bench [BENCH_FLAGS='--only event-1000 --proxies nginx,tracecar']`; see run.py --help.

TRAEFIK_VERSION := 3.7.1
LITELLM_VERSION := 1.108.0
VLLM_ROUTER_VERSION := 0.1.17

# Independent of CFLAGS: a sanitizer or debug build would make the load the bottleneck.
BENCH_CFLAGS := -std=gnu11 -D_GNU_SOURCE -O2 -Wall -Wextra -Wconversion -Werror
BENCH_COMMON := tests/bench/net.c tests/bench/http_reader.c
BENCH_PROGRAMS := $(addprefix $(BUILD)/bench/,engine load peak)

# Only what BENCH_FLAGS needs is installed.
BENCH_WORDS = $(subst =, ,$(subst $(comma), ,$(BENCH_FLAGS)))
bench-peers = $(if $(filter --proxies,$(BENCH_WORDS)),$(filter $1,$(BENCH_WORDS)),$1)
BENCH_LLAMA = $(if $(filter --only --proxies,$(BENCH_WORDS)),$(filter llama,$(BENCH_WORDS)),llama)
BENCH_RELEASED = $(foreach commit,$(LATEST_RELEASE),$(TOOLS)/released/$(commit)/tracecar)
BENCH_INSTALLED = $(call bench-peers,traefik litellm vllm-router)
BENCH_TOOLS = $(foreach name,$(BENCH_INSTALLED),$(TOOLS)/$(name)/bin/$(name)) \
	$(if $(call bench-peers,released released-wrapping),$(BENCH_RELEASED)) $(if $(BENCH_LLAMA),$(TOOLS)/tiny.gguf)

.PHONY: bench bench-programs

bench:
	@$(if $(call bench-peers,traefik)$(BENCH_LLAMA),$(NEED_MICROMAMBA))
	@deploy/make/need-packages $(BUILD_PACKAGES) python3-venv nginx-light $(call bench-peers,haproxy)
	@+$(SUBMAKE) $(BUILD)/tracecar bench-programs $(BENCH_TOOLS)
	PYTHONPATH=tests python3 tests/bench/run.py --build $(BUILD) --tools $(TOOLS) \
		$(addprefix --released ,$(BENCH_RELEASED)) $(BENCH_FLAGS)

BENCH_LINKED := $(addprefix $(BUILD)/bench/,lookup fill)

bench-programs: $(BENCH_PROGRAMS) $(BENCH_LINKED)

$(BENCH_LINKED): $(BUILD)/bench/%: $(BUILD)/tests/bench/%.o $(OBJECTS)
	@mkdir -p $(@D)
	@$(LINK) $^ $(LIBS) -o $@

$(BENCH_PROGRAMS): $(BUILD)/bench/%: tests/bench/%.c $(BENCH_COMMON) $(wildcard tests/bench/*.h)
	@mkdir -p $(@D)
	$(CC) $(BENCH_CFLAGS) -o $@ $(filter %.c,$^) $(BENCH_LIBS)

$(BUILD)/bench/engine: tests/bench/replies.c tests/bench/spans.c
$(BUILD)/bench/engine: BENCH_LIBS = -pthread $(shell pkg-config --cflags --libs libcurl)

$(TOOLS)/traefik/bin/traefik:
	micromamba create -q -y -p $(abspath $(TOOLS)/traefik) -c conda-forge traefik=$(TRAEFIK_VERSION)

$(TOOLS)/litellm/bin/litellm:
	python3 -m venv $(TOOLS)/litellm
	$(TOOLS)/litellm/bin/pip install -q 'litellm[proxy]==$(LITELLM_VERSION)'

$(TOOLS)/vllm-router/bin/vllm-router:
	python3 -m venv $(TOOLS)/vllm-router
	$(TOOLS)/vllm-router/bin/pip install -q vllm-router==$(VLLM_ROUTER_VERSION)

# `make bench-viewer [BENCH_FLAGS='--refreshes 0']`: its draw time and its memory, in Chromium.
.PHONY: bench-viewer
bench-viewer:
	@deploy/make/need-packages $(BUILD_PACKAGES) chromium
	@+$(SUBMAKE) all $(INTEROP_VENV)
	BUILD=$(BUILD) PYTHONPATH=tests $(TOOLS)/venv/bin/python tests/bench/viewer_rows.py $(BENCH_FLAGS)
