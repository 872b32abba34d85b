# `make interop-agents [PYTEST_FLAGS='-k Codex']`: Claude Code and Codex, through tracecar, against
# llama.cpp and Ollama. Needs micromamba and npm. The agents call nothing outside this machine.

AGENT_TOOLS = $(INTEROP_VENV) \
	$(addprefix $(TOOLS)/,engines/bin/llama-server ollama/bin/ollama long.gguf agents/installed)

.PHONY: interop-agents

interop-agents:
	@$(NEED_MICROMAMBA)
	@deploy/make/need-packages $(BUILD_PACKAGES) python3-venv
	@+$(SUBMAKE) all $(AGENT_TOOLS)
	@$(INTEROP_PYTEST) tests/coding_agents $(PYTEST_FLAGS)

$(TOOLS)/agents/installed: tests/coding_agents/package.json
	@$(call need-program,npm,see https://nodejs.org)
	install -D -m 644 $< $(@D)/package.json
	npm install --silent --ignore-scripts --prefix $(@D)
	@touch $@
