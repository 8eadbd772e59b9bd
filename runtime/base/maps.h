/* The mappings of this process, from /proc/self/maps. Safe in a signal handler. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct pf_code_mapping {
    uintptr_t start, end;
    uint64_t offset;
    uintptr_t header; /* where the start of the same file is mapped */
    uint64_t inode;
    const char *path;
};

/* Visits each executable mapping of a file, and the vDSO. One caller at a time. */
bool pf_maps_visit(void (*visit)(const struct pf_code_mapping *));

/* Visits each line of the file, through a buffer that holds the longest. */
bool pf_maps_read(char *text, size_t size, void (*visit)(const char *line, void *), void *data);
