/* Runs in a signal handler. */
#include "sampling/kernel_time.h"

#include "base/maps.h"
#include "base/system.h"
#include "base/text.h"
#include "sampling/pacer.h"

#include <sys/utsname.h>

enum {
    /* The calling thread's, in the kernel's encoding. Both advance a tick at a time. */
    CPU_TIME_CLOCK = -4,
    USER_TIME_CLOCK = -3,
    /* Most threads are hardly ever in the kernel, and are not worth a signal at each tick. */
    SLOW_NS = 30 * 1000 * 1000,
    FAST_NS = 1000 * 1000,
    FAST_JUDGED_NS = 200 * 1000 * 1000,
};

static bool is_safe;

/*
 * Older kernels raise the signal in the tick's interrupt, inside the system call, which can then
 * come back short. These are the releases that brought CONFIG_POSIX_CPU_TIMERS_TASK_WORK.
 */
void pf_kernel_time_begin(void) {
#ifdef __x86_64__
    const uint64_t first_minor = 9;
#else
    const uint64_t first_minor = 16;
#endif
    struct utsname system = {0};
    uint64_t major = 0;
    uint64_t minor = 0;
    pf_syscall(uname, &system);
    const char *dot = pf_digits(system.release, 10, &major);
    is_safe = dot && *dot == '.' && pf_digits(dot + 1, 10, &minor) &&
              (major > 5 || (major == 5 && minor >= first_minor));
}

static void set_interval(const struct pf_kernel_timer *timer, long ns) {
    const struct itimerspec times = {{0, ns}, {0, ns}};
    if (timer->timer)
        pf_syscall(timer_settime, timer->timer - 1, 0, &times, NULL);
}

void pf_kernel_timer_start(struct pf_kernel_timer *timer) {
    *timer = (struct pf_kernel_timer){0};
    if (!is_safe || PF_LOAD(pf_has_io_uring))
        return;
    timer->timer = pf_pacer_create_timer(CPU_TIME_CLOCK);
    set_interval(timer, SLOW_NS);
}

void pf_kernel_timer_stop(struct pf_kernel_timer *timer) {
    if (timer->timer)
        pf_syscall(timer_delete, timer->timer - 1);
    timer->timer = 0;
}

void pf_kernel_timer_mute(const struct pf_kernel_timer *timer) {
    set_interval(timer, 0);
}

static void choose_rate(struct pf_kernel_timer *timer) {
    const uint64_t system_ns = timer->system_ns - timer->judged_system_ns;
    const uint64_t cpu_ns = system_ns + timer->user_ns - timer->judged_user_ns;
    if (timer->is_fast && cpu_ns < FAST_JUDGED_NS)
        return;
    timer->judged_user_ns = timer->user_ns;
    timer->judged_system_ns = timer->system_ns;
    const bool is_fast = system_ns * (timer->is_fast ? 12 : 5) >= cpu_ns;
    if (is_fast != timer->is_fast)
        set_interval(timer, is_fast ? FAST_NS : SLOW_NS);
    timer->is_fast = is_fast;
}

uint64_t pf_kernel_timer_tick(struct pf_kernel_timer *timer) {
    /* A wait for an io_uring runs the kernel's deferred work, and so would raise the signal. */
    if (PF_LOAD(pf_has_io_uring)) {
        pf_kernel_timer_stop(timer);
        return 0;
    }
    const uint64_t user_ns = pf_clock(USER_TIME_CLOCK) - timer->user_ns;
    const uint64_t cpu_ns = pf_clock(CPU_TIME_CLOCK) - timer->user_ns - timer->system_ns;
    const uint64_t system_ns = cpu_ns - pf_min(cpu_ns, user_ns);
    /* Only then is the tick that raised this signal sure to have found the thread in the kernel. */
    const bool is_placed = timer->is_fast ? system_ns > user_ns : timer->system_ns && !user_ns;
    timer->user_ns += user_ns;
    timer->system_ns += system_ns;
    choose_rate(timer);
    return is_placed ? system_ns : 0;
}
