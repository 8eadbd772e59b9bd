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

/* The process has an io_uring, or the library for one. A visit of the mappings notices that. */
extern bool pf_has_io_uring;

/* Visits each executable mapping of a file, and the vDSO. One caller at a time. */
bool pf_maps_visit(void (*visit)(const struct pf_code_mapping *));

/* Visits each line of the file, through a buffer that holds the longest. */
bool pf_maps_read(char *text, size_t size, void (*visit)(const char *line, void *), void *data);

/* The same for any process's file, which is open. */
bool pf_maps_read_from(int fd, char *text, size_t size, void (*visit)(const char *line, void *),
                       void *data);
