#include "limits/seccomp.h"

#include "base/environment.h"
#include "base/memory.h"
#include "base/signal_mask.h"
#include "limits/filter.h"
#include "limits/inherited.h"
#include "limits/step_aside.h"
#include "process/state.h"

#include <stdio.h>

static bool lock;
static char *trusted; /* the variable's value, in the memory that the kernel gave it */

bool pf_seccomp_admits(void) {
    const char *value = pf_getenv(PF_SECCOMP_VARIABLE);
    uint64_t count;
    if (!value || !pf_number(value, 0, UINT32_MAX, &count))
        return true; /* preloaded by hand, so the user decides */
    trusted = (char *)value;
    return pf_seccomp_filters() <= count;
}

#define NUMBER(name) PF_SYS_##name,

static bool lets_runtime_work(const struct sock_filter *filter, unsigned length) {
    static const uint16_t needed[] = {PF_NEEDED_SYSCALLS(NUMBER)};
    static const uint16_t optional[] = {PF_OPTIONAL_SYSCALLS(NUMBER)};
    for (size_t i = 0; i < sizeof needed / sizeof *needed; i++)
        if (pf_filter_judge(filter, length, needed[i]) != PF_FILTER_ALLOWS)
            return false;
    for (size_t i = 0; i < sizeof optional / sizeof *optional; i++)
        if (pf_filter_judge(filter, length, optional[i]) == PF_FILTER_MAY_KILL)
            return false;
    return true;
}

void pf_seccomp_check(uintptr_t address) {
    static struct sock_filter filter[BPF_MAXINSNS];
    struct sock_fprog program;
    if (pf_has_stepped_aside)
        return;
    const int saved = errno;
    const uint64_t mask = pf_signals_block();
    pf_lock(&lock);
    /* What cannot be read, the kernel refuses too. libseccomp asks for its features in that way. */
    const bool is_harmful =
        pf_copy(&program, address, sizeof program) && program.len <= BPF_MAXINSNS &&
        pf_copy(filter, (uintptr_t)program.filter, program.len * sizeof *filter) &&
        !lets_runtime_work(filter, program.len);
    PF_UNLOCK(lock);
    pf_signals_restore(mask);
    errno = saved;
    if (is_harmful)
        pf_step_aside(PF_PROCESS_SECCOMP);
}

void pf_seccomp_installed(void) {
    if (pf_has_stepped_aside || !trusted)
        return;
    const int saved = errno;
    const uint64_t mask = pf_signals_block();
    pf_lock(&lock);
    char digits[16];
    const int length = snprintf(digits, sizeof digits, PF_SECCOMP_FORMAT, pf_seccomp_filters());
    if ((size_t)length == strlen(trusted))
        memcpy(trusted, digits, (size_t)length);
    PF_UNLOCK(lock);
    pf_signals_restore(mask);
    errno = saved;
}
