/*
 * The process's environment, without getenv and setenv: bash defines its own, which do not work
 * before its main.
 */
#pragma once

#include <stddef.h>

/* NULL if the variable is unset or empty. */
const char *pf_getenv(const char *name);

/* The first of `names`, a NULL-ended list, that holds a number; else -1. */
int pf_getenv_number(const char *const *names);

/* For the programs that this one starts. Call it before main only. */
void pf_setenv(const char *name, const char *value);

/* The same for NAME=VALUE, unless the variable is set, if only to nothing. */
void pf_default_env(char *entry);

/* Copies the NAME=VALUE entries that `patterns` allows, NUL-separated. Returns their length. */
size_t pf_kept_environment(const char *patterns, char *kept, size_t size);
