/* Runs in a signal handler. */
#include "base/memory.h"

#include "base/system.h"

#include <errno.h>
#include <string.h>
#include <sys/uio.h>

enum {
    PAGE = 4096,
    DEEPEST_STACK = 8 * 1024 * 1024,
    PROBES_PER_SAMPLE = 32,
};

static uintptr_t lowest_probed = PAGE;

void pf_memory_stop_probing(void) {
    lowest_probed = UINTPTR_MAX;
}

/* The kernel reads the new mask before it rejects the operation. */
static bool probe(uintptr_t address) {
    return address >= lowest_probed &&
           pf_syscall(rt_sigprocmask, -1, address & ~7UL, NULL, 8) < 0 && errno == EINVAL;
}

PF_HOT bool pf_would_fault(uintptr_t address) {
    int saved = errno;
    errno = 0;
    bool faults = !probe(address) && errno == EFAULT;
    errno = saved;
    return faults;
}

PF_HOT bool pf_is_readable(uintptr_t address) {
    static int verdict; /* whether probing tells anything: an emulator may check in another order */
    if (!PF_LOAD(verdict))
        PF_STORE(verdict, probe(-(uintptr_t)PAGE) ? -1 : 1);
    return PF_LOAD(verdict) > 0 && probe(address);
}

bool pf_copy(void *to, uintptr_t from, size_t length) {
    static bool refused; /* by a seccomp filter or an emulator */
    if (!PF_LOAD(refused)) {
        struct iovec local = {to, length};
        struct iovec remote = {(void *)from, length};
        /* By thread id: a process whose main thread has ended has no memory under its own. */
        long copied = pf_syscall(process_vm_readv, pf_tid(), &local, 1, &remote, 1, 0);
        if (copied >= 0 || errno == EFAULT)
            return copied == (long)length;
        if (errno == ENOSYS || errno == EPERM || errno == EACCES)
            PF_STORE(refused, true);
    }
    if (from + length < from)
        return false;
    for (uintptr_t page = from / PAGE * PAGE; page < from + length; page += PAGE)
        if (!pf_is_readable(page))
            return false;
    memcpy(to, (const void *)from, length);
    return true;
}

struct pf_stack_bounds pf_stack_bounds_from(uintptr_t top) {
    uintptr_t page = top / PAGE * PAGE;
    return (struct pf_stack_bounds){page, page + PAGE, page - pf_min(page, DEEPEST_STACK)};
}

PF_HOT void pf_stack_bounds_reach(struct pf_stack_bounds *bounds, uintptr_t sp) {
    for (int i = 0; i < PROBES_PER_SAMPLE && sp < bounds->low && sp >= bounds->floor; i++) {
        if (pf_is_readable(bounds->low - PAGE))
            bounds->low -= PAGE;
        else
            bounds->floor = bounds->low; /* the guard page: `sp` is on some other stack */
    }
}
