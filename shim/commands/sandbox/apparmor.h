/* Ubuntu's AppArmor lets only programs with a profile use user namespaces without root. */
#pragma once

/* Where that holds, starts the command again from the installed copy that the profile names. */
void apparmor_enter_profile(const char *const *argv);
