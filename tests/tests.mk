# Tests, checks and the demo; docs/testing.md describes them. The top Makefile includes this file.
AGENTSBX_TEST_CACHE ?= /var/cache/agentsbx-tests
export AGENTSBX_TEST_CACHE
unit test test-all demo bench fuzz: export AGENTSBX = $(abspath $(BIN))

# Targets that install packages build in a second make, once the compiler and headers are there.
QUIETLY_IN_PARALLEL = --no-print-directory -s $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))

.PHONY: unit unit-programs test test-all demo bench fuzz

UNIT_NAMES := $(basename $(sort $(wildcard tests/unit/*_test.c)))
UNIT_PROGRAMS := $(UNIT_NAMES:%=$(BUILD)/%)
SANITIZED_BUILD := $(BUILD)/sanitized
SANITIZE := -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer \
	-DARENA_SEPARATE
UNIT_RUNS := $(UNIT_PROGRAMS) $(UNIT_NAMES:%=$(SANITIZED_BUILD)/%)
LIBRARY := $(BUILD)/libagentsbx.a

$(LIBRARY): $(LIB_SOURCES:%.c=$(BUILD)/%.o)
	rm -f $@
	$(AR) rcs $@ $^

$(UNIT_PROGRAMS): %: %.o $(LIBRARY)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LDLIBS) -lcmocka

-include $(UNIT_PROGRAMS:=.d)

unit-programs:
	@$(MAKE) $(QUIETLY_IN_PARALLEL) $(LIBRARY) $(UNIT_PROGRAMS)
	@$(MAKE) $(QUIETLY_IN_PARALLEL) BUILD=$(SANITIZED_BUILD) CFLAGS='$(SANITIZE)' \
		$(SANITIZED_BUILD)/libagentsbx.a $(UNIT_NAMES:%=$(SANITIZED_BUILD)/%)

unit: unit-programs
	@tests/tally $(UNIT_RUNS)

test-all: EXTRA_PACKAGES := lanes fuzz
test-all: EXTRA_SUITES := 'tests/fuzz/run --ci' --beside tests/lanes/run
test test-all:
	@contrib/install-deps build test $(EXTRA_PACKAGES)
	@$(MAKE) $(QUIETLY_IN_PARALLEL) all unit-programs
	@tests/tally $(UNIT_RUNS) tests/e2e/run $(EXTRA_SUITES)

demo:
	@contrib/install-deps build
	@$(MAKE) $(QUIETLY_IN_PARALLEL) all
	@contrib/demo

bench:
	@contrib/install-deps build test bench
	@$(MAKE) $(QUIETLY_IN_PARALLEL) all
	@tests/bench/run

fuzz:
	@contrib/install-deps build fuzz
	@tests/fuzz/run

LINTERS := lint-format lint-python lint-shell lint-names lint-warnings lint-analyzer lint-tidy
.PHONY: lint $(LINTERS)

files_named = $(sort $(shell find shim tests contrib -type f -name '$(1)'))
scripts_for = $(sort $(shell find .ci tests contrib -type f -exec \
	awk 'FNR == 1 && /^.!.*$(1)/ { print FILENAME } { nextfile }' {} +))
PYTHON_FILES = $(sort $(call files_named,*.py) $(call scripts_for,python))
TYPED_PYTHON_FILES = $(filter-out tests/%,$(PYTHON_FILES))
RUFF ?= $(firstword $(wildcard $(AGENTSBX_TEST_CACHE)/ruff/bin/ruff) ruff)

lint:
	@$(MAKE) $(QUIETLY_IN_PARALLEL) --keep-going --output-sync $(LINTERS)
	@echo "lint: clean"

lint-format:
	clang-format --dry-run -Werror $(call files_named,*.[ch])

lint-python:
	$(RUFF) check --quiet --no-cache $(PYTHON_FILES)
	$(RUFF) format --no-cache --check $(PYTHON_FILES)
	$(if $(TYPED_PYTHON_FILES),/usr/bin/python3 -m mypy --cache-dir $(BUILD)/mypy $(TYPED_PYTHON_FILES))

lint-shell:
	shellcheck --external-sources $(sort $(call files_named,*.sh) $(call scripts_for,sh$$))

# Two types of one name would compile, each in its own file, and mislead a reader who searches.
lint-names:
	@! grep -rhoE '(struct|union|enum) \w+ \{' shim | cut -d' ' -f2 | sort | uniq -d | \
		sed 's/^/Two types are named /' | grep .

lint-warnings:
	@$(MAKE) BUILD=$(BUILD)/werror WERROR=1 all $(UNIT_NAMES:%=$(BUILD)/werror/%.o)

lint-analyzer:
	@$(MAKE) BUILD=$(BUILD)/analyzer WERROR=1 CC=gcc CFLAGS='-O1 -fanalyzer' all

lint-tidy: $(SOURCES:%.c=$(BUILD)/tidy/%.ok)

$(BUILD)/tidy/%.ok: %.c $(HEADERS) .clang-tidy
	@mkdir -p $(@D)
	clang-tidy --quiet $< -- $(CPPFLAGS) -std=gnu11 -fno-caret-diagnostics
	@touch $@
