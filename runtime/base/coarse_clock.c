/*
 * The vDSO reads the coarse clock from the first page of [vvar], whose layout is the kernel's own
 * business. So no layout is assumed: the words are those that hold what the vDSO has just returned.
 * Where none do, as in a time namespace, the vDSO goes on being called.
 */
#include "base/coarse_clock.h"

#include "base/maps.h"
#include "base/memory.h"
#include "base/text.h"

#include <limits.h>
#include <string.h>

enum { LINE_BYTES = 5 * PATH_MAX, PAGE_WORDS = 4096 / sizeof(uint64_t), TRIES = 3 };

const volatile uint64_t *pf_coarse_words;

uint64_t pf_coarse_stamp_by_call(void) {
    struct timespec now;
    pf_kernel_clock(CLOCK_MONOTONIC_COARSE, &now);
    return (uint64_t)now.tv_sec << 32 | (uint64_t)now.tv_nsec;
}

static void note_vvar(const char *line, void *start) {
    const char *name = strrchr(line, ' ');
    if (name && strcmp(name, " [vvar]") == 0 && !strchr(line, '/'))
        pf_digits(line, 16, start);
}

static uintptr_t vvar_start(void) {
    uint64_t start = 0;
    char *text = pf_allocate(LINE_BYTES);
    if (text) {
        pf_maps_read(text, LINE_BYTES, note_vvar, &start);
        pf_release(text, LINE_BYTES);
    }
    return start;
}

static const volatile uint64_t *words_in(const volatile uint64_t *page) {
    for (int tries = 0; tries < TRIES; tries++) { /* the clock may tick during the search */
        struct timespec now;
        pf_kernel_clock(CLOCK_MONOTONIC_COARSE, &now);
        for (unsigned i = 0; now.tv_nsec && i + 1 < PAGE_WORDS; i++)
            if (page[i] == (uint64_t)now.tv_sec && page[i + 1] == (uint64_t)now.tv_nsec)
                return &page[i];
    }
    return NULL;
}

void pf_coarse_clock_find(void) {
    static bool has_looked;
    if (PF_LOAD(has_looked) || !PF_TRY_LOCK(has_looked))
        return;
    const int saved = errno;
    const uintptr_t page = vvar_start();
    if (page && pf_is_readable(page))
        PF_STORE(pf_coarse_words, words_in((const volatile uint64_t *)page));
    errno = saved;
}
