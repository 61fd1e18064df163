# Builds the fuzz targets. tests/fuzz/run reads this after the top Makefile, and sets the compiler.
FUZZERS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/fuzz/*_fuzz.c))

$(FUZZERS): %: %.o $(LIBRARY)
	$(CC) $(CFLAGS) $(LDFLAGS) -fsanitize=fuzzer -o $@ $^ $(LDLIBS)

-include $(FUZZERS:=.d)
