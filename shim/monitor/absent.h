/* Naming the file that a program needed and that the sandbox does not have. */
#pragma once

#include "monitor/run.h"

/* If a missing file is a link, a clause that says where it leads; otherwise "". */
const char *absent_link_target(const struct run *run, const char *program);
/* The kernel says "no such file" of a program whose interpreter is missing. This names that one. */
void absent_name_interpreter(const struct run *run);
/* For `sandbox`: a sentence on a host file that the failed run complained of, or NULL. */
const char *absent_host_file(const struct run *run);
