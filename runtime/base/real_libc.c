#include "base/real_libc.h"

#include "base/objects.h"
#include "base/system.h"

/* In the order of struct pf_real_libc. */
static const char *const names[] = {
    "sigaction",
    "signal",
    "sysv_signal",
    "sigprocmask",
    "pthread_sigmask",
    "pthread_create",
    "thrd_create",
    "pthread_key_create",
    "pthread_setspecific",
    "dlclose",
    "_exit",
    "execve",
    "execvpe",
    "execv",
    "execvp",
};
enum { COUNT = sizeof names / sizeof *names };
_Static_assert(sizeof(struct pf_real_libc) == COUNT * sizeof(void *), "one name for each member");

static union {
    struct pf_real_libc functions;
    void *slots[COUNT];
} next;
static bool searched;

const struct pf_real_libc *pf_real_libc_refresh(void) {
    pf_find_next(names, next.slots, COUNT);
    PF_STORE(searched, true);
    return &next.functions;
}

const struct pf_real_libc *pf_real_libc(void) {
    return PF_LOAD(searched) ? &next.functions : pf_real_libc_refresh();
}
