/* Interpreters outside the system's folders: venvs, pyenv, conda, Node and JDK installations. */
#pragma once

#include "commands/sandbox/view.h"

/* Shows a program that the caller names, with what it needs. Returns the path to run. */
const char *installation_add_program(struct view *view, const char *program);
/*
 * For a name without a slash. If the system has it, this shows what it links to and returns the
 * name. Otherwise it returns the path that the caller's PATH gives, which is yet to be shown.
 */
const char *installation_find_program(struct view *view, const char *name);
/* If a folder that is shown already is an installation, puts it on the PATH with what it needs. */
void installation_add_input(struct view *view, const char *folder);
/* If the program is a venv's, shows the Python that the venv was made from. */
void installation_add_base(struct view *view, const char *program);
/* The same for a venv at the top of the workspace, which a script may activate. */
void installation_add_project(struct view *view);
