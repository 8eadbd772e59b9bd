#include "limits/locking.h"

#include "base/libc.h"
#include "base/maps.h"
#include "base/objects.h"
#include "base/signal_mask.h"
#include "base/system.h"
#include "base/text.h"
#include "process/state.h"
#include "sampling/threads.h"
#include "spool/spool.h"

#include <limits.h>

enum { ON_FAULT = 4 /* MCL_ONFAULT */, LOCK_ON_FAULT = 1 /* MLOCK_ONFAULT */ };

struct pass {
    struct pf_span library;
    int flags; /* with none, it only measures */
    uint64_t program_bytes;
};

static void visit_programs_part(struct pass *pass, uintptr_t start, uintptr_t end) {
    pass->program_bytes += end - start;
    /* As in mlockall, a mapping that cannot be filled, such as a guard page, is no failure. */
    if (pass->flags & ON_FAULT)
        pf_syscall(mlock2, start, end - start, LOCK_ON_FAULT);
    else if (pass->flags)
        pf_syscall(mlock, start, end - start);
}

/* The kernel merges neighbouring anonymous mappings, so one may be partly the runtime's. */
static void visit_mapping(const char *line, void *data) {
    struct pass *pass = data;
    struct pf_span rest;
    const char *dash = pf_digits(line, 16, &rest.start);
    if (!dash || !pf_digits(dash + 1, 16, &rest.end) || (intptr_t)rest.start < 0 /* [vsyscall] */)
        return;
    while (rest.start < rest.end) {
        struct pf_span own = pf_spool_holds(rest.start) ? rest : pf_threads_memory_in(rest);
        own = pf_span_first(own, pf_span_overlap(pass->library, rest));
        if (own.start > rest.start)
            visit_programs_part(pass, rest.start, own.start);
        if (pass->flags && own.start < own.end)
            pf_syscall(munlock, own.start, own.end - own.start);
        rest.start = own.end;
    }
}

static bool visit_mappings(struct pass *pass) {
    static char text[5 * PATH_MAX];
    return pf_maps_read(text, sizeof text, visit_mapping, pass);
}

static int lock_all(int flags) {
    return (int)pf_with_errno(pf_bare_syscall(SYS_mlockall, flags, 0, 0, 0, 0, 0));
}

/* False if the kernel is to be asked after all, which then fails as it would have. */
static bool lock_current(int flags) {
    struct pf_object us;
    if (!pf_object_at((uintptr_t)lock_current, &us))
        return false;
    const uintptr_t page = pf_page_bytes();
    struct pass pass = {{us.start & -page, (us.end + page - 1) & -page}, 0, 0};
    /*
     * Past the limit only a privileged process may lock. Locking on fault asks, and fills nothing.
     */
    if (!visit_mappings(&pass) || (pass.program_bytes > pf_limit(RLIMIT_MEMLOCK).rlim_cur &&
                                   lock_all(MCL_CURRENT | ON_FAULT) != 0))
        return false;
    if (flags & MCL_FUTURE)
        lock_all(flags & ~MCL_CURRENT);
    else if (pf_future_is_locked)
        pf_bare_syscall(SYS_munlockall, 0, 0, 0, 0, 0, 0);
    pass.flags = flags;
    return visit_mappings(&pass);
}

int pf_lock_program_memory(int flags) {
    static bool lock;
    if (!pf_is_sampling() || flags & ~(MCL_CURRENT | MCL_FUTURE | ON_FAULT))
        return lock_all(flags);
    const int saved = errno;
    pf_keep_process(false); /* so that no spool file is mapped later */
    const uint64_t mask = pf_signals_block();
    pf_lock(&lock);
    const bool is_done = flags & MCL_CURRENT && lock_current(flags);
    errno = saved;
    const int result = is_done ? 0 : lock_all(flags);
    if (result == 0)
        PF_STORE(pf_future_is_locked, flags & MCL_FUTURE);
    PF_UNLOCK(lock);
    pf_signals_restore(mask);
    return result;
}

PF_EXPORT int mlockall(int flags) {
    int (*next)(int) = PF_NEXT("mlockall");
    /* A sanitizer has its own, which does nothing. */
    return next == PF_IN_LIBC("mlockall") ? pf_lock_program_memory(flags) : next(flags);
}
