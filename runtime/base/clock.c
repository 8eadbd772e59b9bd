/* Runs in a signal handler. */
#include "base/clock.h"

#include "base/libc.h"
#include "base/objects.h"
#include "base/system.h"

#include <elf.h>

static int clock_by_syscall(clockid_t clock, struct timespec *now) {
    *now = (struct timespec){0};
    const int saved = errno;
    const int result = (int)pf_syscall(clock_gettime, clock, now);
    errno = saved;
    return result;
}

int (*pf_kernel_clock)(clockid_t, struct timespec *) = clock_by_syscall;
static int (*vdso_clock)(clockid_t, struct timespec *);

void pf_clock_find_vdso(void) {
    struct pf_object vdso;
    if (!pf_object_at(pf_auxv(AT_SYSINFO_EHDR), &vdso))
        return;
    vdso_clock = pf_object_symbol(&vdso, "__vdso_clock_gettime")
                     ?: pf_object_symbol(&vdso, "__kernel_clock_gettime");
    if (vdso_clock)
        PF_STORE(pf_kernel_clock, vdso_clock);
}

void pf_clock_leave_vdso(void) {
    PF_STORE(pf_kernel_clock, clock_by_syscall);
}

uint64_t pf_coarse_now(void) {
    struct timespec now = {0};
    if (vdso_clock)
        vdso_clock(CLOCK_MONOTONIC_COARSE, &now);
    return (uint64_t)now.tv_sec * PF_SECOND + (uint64_t)now.tv_nsec;
}
