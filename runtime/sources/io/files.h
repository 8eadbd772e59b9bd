/* The table of files, and which descriptor is which. */
#pragma once

#include "sources/io/records.h"

#include <stdbool.h>

/* NULL for a socket, a pipe, a device, and what is under /proc and /sys. */
struct pf_file *pf_file_of_descriptor(int fd, bool is_stdio);

/* A name that was not found is put down to its folder: a search may try thousands. */
struct pf_file *pf_file_of_path(int folder, const char *path, bool exists, bool is_stdio);

void pf_files_forget(unsigned first, unsigned last);
void pf_files_after_fork(void);
