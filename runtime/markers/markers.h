/* What the markers of include/perflow.h call. */
#pragma once

#include <stddef.h>

void pf_mark(int what, const char *name, size_t length);
