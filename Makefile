# `make` only builds. Tests are in tests/tests.mk, installing in contrib/packaging/install.mk.
VERSION := 0.1.0
BUILD ?= build
BIN := $(BUILD)/agentsbx

sources_in = $(sort $(shell find $(addprefix shim/,$(1)) -name '*.c'))
# What the long-lived processes run lies together, so that they map fewer of the program's pages.
SOURCES := $(call sources_in,commands decide workers/proxy) \
	$(call sources_in,workers/folders workers/streams lib launch monitor base)
HEADERS := $(sort $(shell find shim -name '*.h'))
LIB_SOURCES := $(filter-out shim/commands/main.c,$(SOURCES))
OBJECTS := $(SOURCES:%.c=$(BUILD)/%.o)
POLICIES := $(sort $(wildcard policy/*.json))

CFLAGS ?= -O2 -g
WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes -Wvla \
	$(if $(WERROR),-Werror)
override CPPFLAGS += -Ishim -D_GNU_SOURCE -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2 \
	-DAGENTSBX_VERSION='"$(VERSION)"'
# The last two flags leave out stubs and tables that every sandbox would map and none uses.
override CFLAGS += -std=gnu11 -fPIE -fstack-protector-strong -fstack-clash-protection -fno-plt \
	-fno-asynchronous-unwind-tables
override LDFLAGS += -pie -Wl,-z,relro,-z,now,-z,noexecstack,--as-needed,--gc-sections
# Loading these in each of three commands is a tenth of a lifecycle, so they are linked in where
# their archives exist. LINK=shared leaves their updates to the distribution instead.
LINK ?= static
archive = $(if $(filter static,$(LINK)),$(filter /%,$(shell $(CC) -print-file-name=lib$(1).a 2>/dev/null)))
LDLIBS := $(or $(call archive,yajl_s),-lyajl)
LDLIBS += $(foreach name,cap nettle pcre2-8 seccomp,$(or $(call archive,$(name)),-l$(name)))
# From version 3, libcgroup's archive needs libsystemd and clashes with libseccomp's.
LDLIBS += $(or $(shell grep -L sd_bus_ $(call archive,cgroup) </dev/null | grep ^/),-lcgroup)

.PHONY: all clean
all: $(BIN)

$(BIN): $(OBJECTS)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LDLIBS)

$(BUILD)/%.o: %.c Makefile
	@mkdir -p $(@D)
	$(CC) $(CPPFLAGS) $(CFLAGS) $(WARNINGS) -MMD -MP -c -o $@ $<

# The assembler includes the built-in policies, which the compiler's dependency list misses.
$(BUILD)/shim/decide/policy/builtin.o: $(POLICIES)

clean:
	rm -rf $(BUILD)

-include $(OBJECTS:.o=.d)
-include tests/tests.mk
-include contrib/packaging/install.mk
