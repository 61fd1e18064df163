/* Looks into files for hardening, which must know whether they are credentials. */
#pragma once

#include "decide/harden/host.h"

bool contents_any_file(const char *path, size_t depth, file_test *test);
