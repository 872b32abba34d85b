# make            build/tracecar and build/tracecar-sim; never installs anything
# make run        serve; without UPSTREAM=URL, in front of the simulated engine (FLAGS=... for more)
# make test       unit, property and end-to-end tests (SANITIZE=address,undefined or thread)
# make lint       clang-format, clang-tidy, ruff, Biome, tsc, and the compiler's warnings as errors
#
# The included files add interop, drill, bench, fuzz, soak, install, uninstall, dist and deb.

VERSION := $(shell sed -n 's/.*TRACECAR_VERSION "\(.*\)"/\1/p' include/base/version.h)
comma := ,
BUILD ?= build$(if $(SANITIZE),/$(subst $(comma),-,$(SANITIZE)))
TOOLS ?= build/tools
# Debian's, which is the one that sees the packaged pytest and numpy.
PYTHON ?= $(firstword $(wildcard /usr/bin/python3) python3)

BUILD_PACKAGES := gcc libc6-dev pkg-config libmicrohttpd-dev libcurl4-openssl-dev libjansson-dev \
	zlib1g-dev libzstd-dev libinih-dev uthash-dev libxxhash-dev libnanopb-dev libnghttp2-dev libmd-dev \
	libsqlite3-dev \
	libjs-chart.js
TEST_PACKAGES := libcmocka-dev python3-pytest python3-pytest-xdist python3-numpy python3-venv \
	openssl zstd iproute2
LIBRARIES := libmicrohttpd libcurl jansson zlib libzstd inih libnghttp2 libmd sqlite3

WARNINGS := -Wall -Wextra -Wconversion -Wshadow -Wformat=2 -Wno-format-nonliteral
ifdef SANITIZE
CFLAGS ?= -O1 -g -fno-omit-frame-pointer
MODE_FLAGS := -fsanitize=$(SANITIZE) -fno-sanitize-recover=all
else
CFLAGS ?= -O2 -g -flto=auto
MODE_FLAGS := -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2 -fstack-protector-strong \
	-fstack-clash-protection $(if $(filter x86_64%,$(shell $(CC) -dumpmachine 2>/dev/null)),-fcf-protection)
endif
# nanopb has no pkg-config file, and from Debian 13 on its headers are in a folder of their own.
SOURCE_FLAGS = -std=gnu11 -D_GNU_SOURCE -Iinclude -Isrc $(shell pkg-config --cflags $(LIBRARIES)) \
	$(addprefix -isystem ,$(wildcard /usr/include/nanopb)) $(CPPFLAGS)
COMPILE = $(CC) $(SOURCE_FLAGS) $(WARNINGS) -pthread -fPIE -fno-plt $(MODE_FLAGS) $(CFLAGS)
LINK = $(CC) -pthread -pie $(MODE_FLAGS) $(CFLAGS) -Wl,-z,relro,-z,now,--as-needed $(LDFLAGS)
LIBS = $(shell pkg-config --libs $(LIBRARIES)) -lprotobuf-nanopb -lresolv -lm

SIM_SOURCES := $(wildcard src/sim/*.c)
SOURCES := $(filter-out src/main.c $(SIM_SOURCES),$(shell find src -name '*.c' | sort))
# Set CHART_JS to any copy of Chart.js 3's chart.min.js where there is no Debian package.
CHART_JS ?= /usr/share/javascript/chart.js/chart.min.js
VIEWER_FILES := $(filter-out %.d.ts,$(sort $(wildcard src/viewer/*))) $(CHART_JS)
OBJECTS := $(SOURCES:%.c=$(BUILD)/%.o) $(BUILD)/viewer_assets.o
UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/test_*.c))
UNIT_SUPPORT := $(patsubst %.c,$(BUILD)/%.o,$(filter-out tests/unit/test_%,$(wildcard tests/unit/*.c)))

.PHONY: all run test test-packages unit e2e lint clean libraries
.DELETE_ON_ERROR:
.SECONDARY:
.SUFFIXES:

all: $(BUILD)/tracecar $(BUILD)/tracecar-sim

libraries:
	@pkg-config --exists $(LIBRARIES) 2>/dev/null && test -f $(CHART_JS) || { \
		echo "Some libraries are missing. On Debian or Ubuntu, 'make run' installs them, or:"; \
		echo "  sudo apt-get install $(BUILD_PACKAGES)"; exit 1; } >&2

$(BUILD)/%.o: %.c Makefile | libraries
	@mkdir -p $(@D)
	@echo "CC $<"
	@$(COMPILE) $(if $(filter tests/%,$<),-Wno-conversion) -MMD -MP -c $< -o $@

$(CHART_JS): | libraries

$(BUILD)/viewer_assets.o: deploy/make/embed-assets src/viewer $(VIEWER_FILES) | libraries
	@mkdir -p $(@D)
	@echo "EMBED src/viewer"
	@deploy/make/embed-assets $(VIEWER_FILES) | $(COMPILE) -x c -c - -o $@

$(BUILD)/tracecar: $(BUILD)/src/main.o $(OBJECTS)
	@echo "LINK $@"
	@$(LINK) $^ $(LIBS) -o $@

# The simulator writes its spans with tracecar's OTLP encoder.
SIM_SHARED := $(filter $(foreach folder,base io record otlp,$(BUILD)/src/$(folder)/%),$(OBJECTS))
$(BUILD)/tracecar-sim: $(SIM_SOURCES:%.c=$(BUILD)/%.o) $(SIM_SHARED)
	@echo "LINK $@"
	@$(LINK) $^ $(LIBS) -o $@

$(BUILD)/tests/unit/test_%: $(BUILD)/tests/unit/test_%.o $(UNIT_SUPPORT) $(OBJECTS)
	@$(LINK) $^ $(LIBS) -lcmocka -o $@

# Faults that tests preload into the binary.
$(BUILD)/%.so: tests/e2e/%.c
	@mkdir -p $(@D)
	@$(CC) -std=gnu11 -D_GNU_SOURCE -O1 -shared -fPIC $< -o $@

# For a target that first installs packages, and so cannot have the build as a prerequisite.
SUBMAKE = $(MAKE) --no-print-directory $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))

run:
	@deploy/make/need-packages $(BUILD_PACKAGES)
	@+$(SUBMAKE) all
	@exec deploy/make/try-it $(BUILD) '$(UPSTREAM)' $(FLAGS)

test-packages:
	@deploy/make/need-packages $(BUILD_PACKAGES) $(TEST_PACKAGES)

test: test-packages
	@+$(SUBMAKE) unit
	@+$(SUBMAKE) e2e

unit: $(UNIT_TESTS)
	@for test in $^; do $$test 2>&1 || exit 1; done

# OTLP is checked against its makers' own packages, which Debian lacks.
E2E_VENV := $(TOOLS)/e2e
$(E2E_VENV)/requirements.txt: tests/e2e/requirements.txt
	$(PYTHON) -m venv --system-site-packages $(@D)
	$(@D)/bin/pip install -q -r $<
	@cp $< $@

E2E_TESTS ?= tests/e2e
e2e: all $(patsubst tests/e2e/%.c,$(BUILD)/%.so,$(wildcard tests/e2e/*.c)) $(E2E_VENV)/requirements.txt
	BUILD=$(BUILD) SANITIZE=$(SANITIZE) $(E2E_VENV)/bin/python -m pytest $(E2E_TESTS) -n 4 $(PYTEST_FLAGS)

C_FILES = $(shell find src include tests -name '*.[ch]' | sort)

$(TOOLS)/linters/bin/ruff:
	$(PYTHON) -m venv $(TOOLS)/linters
	$(TOOLS)/linters/bin/pip install -q ruff==0.17.8

lint: $(TOOLS)/linters/bin/ruff | libraries
	clang-format --dry-run --Werror $(C_FILES)
	$(CC) $(SOURCE_FLAGS) $(WARNINGS) -Werror -fsyntax-only src/main.c $(SOURCES) $(SIM_SOURCES)
	printf '%s\n' $(filter %.c,$(C_FILES)) | \
		xargs -P $(shell nproc) -I FILE clang-tidy --quiet FILE -- $(SOURCE_FLAGS) -w
	$(TOOLS)/linters/bin/ruff check .
	$(TOOLS)/linters/bin/ruff format --check .

clean:
	rm -rf build

include $(wildcard tests/*/*.mk deploy/make/*.mk)
-include $(wildcard $(BUILD)/src/*.d $(BUILD)/src/*/*.d $(BUILD)/src/*/*/*.d $(BUILD)/tests/*/*.d)
