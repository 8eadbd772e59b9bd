/*
 * AddressSanitizer refuses to start unless it is the first library, which it checks with the
 * process's first dl_iterate_phdr. That call does not show PerFlow's libraries. The option that
 * turns the check off would not do, since the program may set options of its own.
 */
#include "base/objects.h"
#include "base/system.h"
#include "process/state.h"

#include <link.h>

/* A runtime that is itself built with ASan cannot run before ASan has started. */
#ifndef __SANITIZE_ADDRESS__

typedef int visitor(struct dl_phdr_info *, size_t, void *);

extern void __asan_init(void) __attribute__((weak));

struct visit {
    visitor *visit;
    void *data;
};

static int visit_others(struct dl_phdr_info *info, size_t size, void *data) {
    const struct visit *theirs = data;
    static const char prefix[] = "libperflow_";
    /* By hand, since ASan intercepts the string functions and has not started yet. */
    for (const char *name = info->dlpi_name; name && *name; name++) {
        size_t same = 0;
        while (prefix[same] && name[same] == prefix[same])
            same++;
        if (!prefix[same])
            return 0;
    }
    return theirs->visit(info, size, theirs->data);
}

PF_EXPORT int pf_wrapped_dl_iterate_phdr(visitor *visit, void *data) {
    static bool has_been_called;
    int (*real)(visitor *, void *) = PF_NEXT("dl_iterate_phdr");
    if (__asan_init && !pf_may_sample() && PF_TRY_LOCK(has_been_called))
        return real(visit_others, &(struct visit){visit, data});
    return real(visit, data);
}
PF_EXPORT_AS(pf_wrapped_dl_iterate_phdr, dl_iterate_phdr, PF_OLDEST);

#endif
