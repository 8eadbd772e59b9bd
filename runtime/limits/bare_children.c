#include "limits/bare_children.h"

#include "base/objects.h"
#include "process/sources.h"
#include "process/state.h"
#include "spool/spool.h"

#include <sched.h>

/* The child may have a very small stack, and the threads that held any lock are gone. */
void pf_leave_parent(void) {
    if (!pf_set_sampling(false))
        return;
    const int saved = errno;
    pf_records_calls = false;
    PF_TELL_SOURCES(stop);
    pf_spool_abandon();
    errno = saved;
}

typedef int child_function(void *);

struct child {
    child_function *function;
    void *argument;
};

static int start_child(void *data) {
    const struct child *child = data;
    pf_leave_parent();
    return child->function(child->argument);
}

PF_EXPORT int pf_wrapped_clone(child_function *function, void *stack, int flags, void *argument,
                               void *parent_tid, void *tls, void *child_tid) {
    int (*real)(child_function *, void *, int, void *, ...) = PF_NEXT("clone");
    /* One that shares our memory shares our state too. One with other TLS cannot run our code. */
    if (!function || flags & (CLONE_VM | CLONE_SETTLS))
        return real(function, stack, flags, argument, parent_tid, tls, child_tid);
    struct child child = {function, argument};
    return real(start_child, stack, flags, &child, parent_tid, tls, child_tid);
}
PF_EXPORT_AS(pf_wrapped_clone, clone, PF_OLDEST);
