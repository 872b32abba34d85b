# `make test-newer-libraries`: the end-to-end tests of the parts that speak HTTP, against
# libmicrohttpd 1.0 and libcurl 8, which micromamba fetches from conda-forge.

NEWER := $(abspath $(TOOLS)/newer-libraries)
NEWER_TESTS := $(addprefix tests/e2e/,proxy admin export join state commands)

.PHONY: test-newer-libraries

$(NEWER)/lib/libmicrohttpd.so:
	micromamba create -q -y -p $(NEWER) -c conda-forge 'libmicrohttpd=1.0' 'libcurl=8' zstd

test-newer-libraries: test-packages $(NEWER)/lib/libmicrohttpd.so
	+$(SUBMAKE) e2e E2E_TESTS='$(NEWER_TESTS)' BUILD=$(BUILD)/newer-libraries \
		CPPFLAGS='-isystem $(NEWER)/include' LDFLAGS='-L$(NEWER)/lib -Wl,-rpath,$(NEWER)/lib'
	+LD_LIBRARY_PATH=$(NEWER)/lib $(SUBMAKE) e2e PYTEST_FLAGS='-k "test_http_rules or test_limits"'
