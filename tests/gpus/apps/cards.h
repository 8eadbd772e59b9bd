/*
 * Cards that do not exist. The fake CUDA runtime puts work on them, and the fake NVML reports it.
 * Their state and the test's settings are files beside those two libraries.
 */
#pragma once

#include <dlfcn.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

/* With the setting `mig`, the first card is divided into the last two devices. */
enum { CARDS = 4, DEVICES = CARDS + 2, CONTEXTS = 8 };

struct nvmlDevice_st {
    uint64_t queued_ns;    /* all the work that it was ever given */
    uint64_t idle_from_ns; /* when the last of that ends */
    uint64_t polls;
    unsigned context_count;
    struct context {
        int pid;
        uint64_t bytes;
    } contexts[CONTEXTS];
};

static inline uint64_t now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static inline int open_beside(const char *name, int flags) {
    Dl_info own;
    char path[4096];
    dladdr((void *)open_beside, &own);
    snprintf(path, sizeof path, "%.*s/%s", (int)(strrchr(own.dli_fname, '/') - own.dli_fname),
             own.dli_fname, name);
    return open(path, flags | O_CLOEXEC);
}

static inline struct nvmlDevice_st *devices(void) {
    static struct nvmlDevice_st *mapped;
    if (!mapped)
        mapped = mmap(NULL, DEVICES * sizeof *mapped, PROT_READ | PROT_WRITE, MAP_SHARED,
                      open_beside("state", O_RDWR), 0);
    return mapped;
}

/* Each setting is a line: `hot`, or `hang` and a function's name. */
static inline bool is_set(const char *word, const char *value) {
    static char settings[1024];
    char line[128];
    if (!*settings &&
        pread(open_beside("settings", O_RDONLY), settings, sizeof settings - 1, 0) < 0)
        return false;
    snprintf(line, sizeof line, "\n%s%s%s\n", word, *value ? " " : "", value);
    return strstr(settings, line);
}
