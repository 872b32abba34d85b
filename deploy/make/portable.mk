# `make portable`: $(BUILD)/portable/tracecar, which needs only glibc 2.28. It is compiled against
# conda-forge's copy of that glibc, and holds the libraries named in deploy/make/portable/libraries.

PORTABLE := $(abspath $(TOOLS)/portable)
PORTABLE_PACKAGES := gcc libc6-dev pkg-config cmake tcl dpkg-dev python3
PORTABLE_GLIBC := 2.28
MACHINE := $(shell uname -m)

OLD_GLIBC := $(PORTABLE)/glibc/$(MACHINE)-conda-linux-gnu/sysroot
STATIC := $(PORTABLE)/static
STATIC_LIB := $(STATIC)/usr/lib/$(MACHINE)-linux-gnu
# Without -B and -L, gcc takes the host's start-up files and libc.
PORTABLE_CPPFLAGS := --sysroot=$(OLD_GLIBC) -isystem $(STATIC)/usr/include \
	-isystem $(STATIC)/usr/include/$(MACHINE)-linux-gnu -isystem $(STATIC)/usr/include/nanopb
PORTABLE_LDFLAGS := --sysroot=$(OLD_GLIBC) -B$(OLD_GLIBC)/usr/lib64 -L$(OLD_GLIBC)/usr/lib64 \
	-L$(OLD_GLIBC)/lib64 -L$(STATIC_LIB)
PORTABLE_CFLAGS := -O2 -fPIE -D_FORTIFY_SOURCE=2 -fstack-protector-strong -fstack-clash-protection \
	-ffunction-sections -fdata-sections
FIND_STATIC := PKG_CONFIG_PATH= PKG_CONFIG_LIBDIR=$(STATIC_LIB)/pkgconfig PKG_CONFIG_SYSROOT_DIR=$(STATIC)
FROM_DEBIAN := deploy/make/portable/from-debian $(PORTABLE)

taken-as = $(shell awk '$$2 == "$1" {print $$1}' deploy/make/portable/libraries 2>/dev/null)
UNPACKED := $(addprefix $(PORTABLE)/unpacked/,$(call taken-as,binary))
COMPILED := $(addprefix $(PORTABLE)/compiled/,$(call taken-as,source))

.PHONY: portable portable-libraries

portable:
	@deploy/make/need-packages $(PORTABLE_PACKAGES)
	@+$(SUBMAKE) portable-libraries
	@+$(FIND_STATIC) $(SUBMAKE) $(BUILD)/portable/tracecar BUILD=$(BUILD)/portable SANITIZE= \
		CPPFLAGS='$(PORTABLE_CPPFLAGS)' LDFLAGS='$(PORTABLE_LDFLAGS) -Wl,--gc-sections' \
		CHART_JS=$(STATIC)/usr/share/javascript/chart.js/chart.min.js \
		LIBS='-Wl,--start-group $(STATIC_LIB)/*.a -Wl,--end-group -lresolv -ldl -lm'

# A changed library is linked in again.
portable-libraries: $(UNPACKED) $(COMPILED)
	@for library in $^; do \
		[ $(BUILD)/portable/tracecar -nt $$library ] || rm -f $(BUILD)/portable/tracecar; done

$(PORTABLE)/glibc/ready:
	@$(NEED_MICROMAMBA)
	micromamba create -q -y -p $(@D) -c conda-forge \
		sysroot_linux-$(patsubst x86_%,%,$(MACHINE))=$(PORTABLE_GLIBC)
	@touch $@

$(PORTABLE)/apt/ready:
	$(FROM_DEBIAN) index
	@touch $@

$(PORTABLE)/unpacked/%: | $(PORTABLE)/apt/ready
	$(FROM_DEBIAN) binary $*
	@mkdir -p $(@D) && touch $@

$(PORTABLE)/source/%/debian/copyright: | $(PORTABLE)/apt/ready
	$(FROM_DEBIAN) source $*

$(PORTABLE)/compiled/%: $(PORTABLE)/source/%/debian/copyright | $(UNPACKED) $(PORTABLE)/glibc/ready
	@echo "COMPILE $* (see $@.log)"
	@mkdir -p $(@D)
	@cd $(PORTABLE)/source/$* && $(FIND_STATIC) MAKEFLAGS= CC='$(CC)' LDFLAGS='$(PORTABLE_LDFLAGS)' \
		CFLAGS='$(PORTABLE_CPPFLAGS) $(PORTABLE_CFLAGS)' \
		nice -n 19 $(CURDIR)/deploy/make/portable/compile $* $(STATIC) $(STATIC_LIB) >$@.log 2>&1 || \
		{ tail -n 30 $@.log; exit 1; }
	@touch $@
