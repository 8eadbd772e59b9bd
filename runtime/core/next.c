#include "core/next.h"

#include "core/objects.h"
#include "core/system.h"

/* In the order of struct pf_next. */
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
_Static_assert(sizeof(struct pf_next) == COUNT * sizeof(void *), "one name for each member");

static union {
    struct pf_next functions;
    void *slots[COUNT];
} next;
static bool searched;

const struct pf_next *pf_next_again(void) {
    pf_find_next(names, next.slots, COUNT);
    PF_STORE(searched, true);
    return &next.functions;
}

const struct pf_next *pf_next(void) {
    return PF_LOAD(searched) ? &next.functions : pf_next_again();
}
