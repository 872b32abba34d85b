# `make lint-viewer`, a part of `make lint`: Biome and TypeScript over the viewer. Needs npm.
# `make format-viewer` mends the layout.

VIEWER_LINTERS := $(TOOLS)/viewer-linters
BIOME = $(VIEWER_LINTERS)/node_modules/.bin/biome check --config-path tests/lint --error-on-warnings

.PHONY: lint-viewer format-viewer

lint: lint-viewer

$(VIEWER_LINTERS)/package.json: tests/lint/package.json
	@$(call need-program,npm,see https://nodejs.org)
	install -D -m 644 $< $@
	npm install --silent --prefix $(@D)

lint-viewer: $(VIEWER_LINTERS)/package.json
	$(BIOME) src/viewer
	$(VIEWER_LINTERS)/node_modules/.bin/tsc -p tests/lint --typeRoots $(abspath $(VIEWER_LINTERS))/node_modules

format-viewer: $(VIEWER_LINTERS)/package.json
	$(BIOME) --write src/viewer
