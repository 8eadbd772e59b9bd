/*
 * The calls that SA_RESTART does not cover, as signal(7) lists them, and their wrappers. Words
 * carry every argument. Runs in a signal handler: the runtime's, or the program's.
 */
#include "base/objects.h"
#include "base/system.h"
#include "sampling/threads.h"
#include "signals/restart.h"
#include "signals/signals.h"

#include <linux/futex.h>

typedef const struct pf_blocking_call kind;

/* It has no time limit, an absolute one, or one that the kernel counts down in place. */
static kind plain = {0};
static kind polling = {.milliseconds = 3};
static kind masked_polling = {.timespec = 3, .mask = 4};
static kind masked_selecting = {.timespec = 5, .mask = 6};
static kind epolling = {.milliseconds = 4};
static kind masked_epolling = {.milliseconds = 4, .mask = 5};
static kind precise_epolling = {.timespec = 4, .mask = 5};
static kind sleeping = {.timespec = 1, .remainder = 2};
static kind c11_sleeping = {.timespec = 1, .remainder = 2, .interrupted = -1};
static kind clock_sleeping = {
    .clock_flags = 2, .timespec = 3, .remainder = 4, .interrupted = EINTR};
static kind microsleeping = {.microseconds = 1};
static kind suspending = {.mask = 1};
static kind awaiting_signal = {.info = 2};
static kind awaiting_signal_briefly = {.info = 2, .timespec = 3};
static kind limit_third = {.timespec = 3};
static kind limit_fourth = {.timespec = 4};
static kind limit_fifth = {.timespec = 5};
/* On a socket with a time limit of its own, these fail with EINTR too. */
static kind reading = {.transfer = PF_READS};
static kind reading_iovecs = {.transfer = PF_READS, .buffers = PF_IOVECS};
static kind writing = {.transfer = PF_WRITES};
static kind writing_iovecs = {.transfer = PF_WRITES, .buffers = PF_IOVECS};
static kind receiving = {.transfer = PF_RECEIVES, .flags = 4};
static kind receiving_checked = {.transfer = PF_RECEIVES, .flags = 5};
static kind receiving_message = {.transfer = PF_RECEIVES, .buffers = PF_MESSAGE, .flags = 3};
static kind sending = {.transfer = PF_SENDS, .flags = 4};
static kind sending_message = {.transfer = PF_SENDS, .buffers = PF_MESSAGE, .flags = 3};
static kind getting_random = {.transfer = PF_GETS_RANDOM, .flags = 3};

#define WRAP_AS(function, name, version, call)                                                     \
    PF_EXPORT pf_argument function(pf_argument a, pf_argument b, pf_argument c, pf_argument d,     \
                                   pf_argument e, pf_argument f) {                                 \
        return pf_call_restarting((struct pf_blocked){                                             \
            &(call), PF_NEXT(#name), .arguments = {PF_NOT_BY_NUMBER, a, b, c, d, e, f}});          \
    }                                                                                              \
    PF_EXPORT_AS(function, name, version);
#define WRAP(name, version, call) WRAP_AS(pf_wrapped_##name, name, version, call)
/* glibc 2.34 took these over from libpthread and librt, under a second version. */
#define WRAP_MOVED(name, version, call)                                                            \
    WRAP(name, version, call) WRAP_AS(pf_wrapped_moved_##name, name, "2.34", call)

WRAP(poll, PF_OLDEST, polling)
WRAP(__poll_chk, PF_OLD("2.16"), polling)
WRAP(ppoll, PF_OLD("2.4"), masked_polling)
WRAP(__ppoll_chk, PF_OLD("2.16"), masked_polling)
WRAP(select, PF_OLDEST, plain)
WRAP(pselect, PF_OLDEST, masked_selecting)
WRAP(epoll_wait, PF_OLD("2.3.2"), epolling)
WRAP(epoll_pwait, PF_OLD("2.6"), masked_epolling)
WRAP(epoll_pwait2, "2.35", precise_epolling)
WRAP(nanosleep, PF_OLDEST, sleeping)
WRAP(clock_nanosleep, "2.17", clock_sleeping)
WRAP(thrd_sleep, "2.28", c11_sleeping)
WRAP(usleep, PF_OLDEST, microsleeping)
WRAP(pause, PF_OLDEST, plain)
WRAP(sigsuspend, PF_OLDEST, suspending)
WRAP(sigwaitinfo, PF_OLDEST, awaiting_signal)
WRAP(sigtimedwait, PF_OLDEST, awaiting_signal_briefly)
WRAP(msgrcv, PF_OLDEST, plain)
WRAP(msgsnd, PF_OLDEST, plain)
WRAP(semop, PF_OLDEST, plain)
WRAP(semtimedop, PF_OLD("2.3.3"), limit_fourth)
WRAP_MOVED(sem_timedwait, PF_OLDEST, plain)
WRAP_MOVED(sem_clockwait, "2.30", plain)
WRAP_MOVED(aio_suspend, PF_OLDEST, limit_third)
WRAP_MOVED(aio_suspend64, PF_OLDEST, limit_third)
WRAP(accept, PF_OLDEST, plain)
WRAP(accept4, PF_OLD("2.10"), plain)
WRAP(connect, PF_OLDEST, plain)
WRAP(read, PF_OLDEST, reading)
WRAP(__read_chk, PF_OLD("2.4"), reading)
WRAP(readv, PF_OLDEST, reading_iovecs)
WRAP(write, PF_OLDEST, writing)
WRAP(writev, PF_OLDEST, writing_iovecs)
WRAP(recv, PF_OLDEST, receiving)
WRAP(__recv_chk, PF_OLD("2.4"), receiving_checked)
WRAP(recvfrom, PF_OLDEST, receiving)
WRAP(__recvfrom_chk, PF_OLD("2.4"), receiving_checked)
WRAP(recvmsg, PF_OLDEST, receiving_message)
WRAP(recvmmsg, PF_OLD("2.12"), plain)
WRAP(send, PF_OLDEST, sending)
WRAP(sendto, PF_OLDEST, sending)
WRAP(sendmsg, PF_OLDEST, sending_message)
WRAP(sendmmsg, PF_OLD("2.14"), plain)
WRAP(getrandom, "2.25", getting_random)

/* glibc's sleep is a nanosleep that returns the whole seconds that are left. */
PF_EXPORT unsigned pf_wrapped_sleep(unsigned seconds) {
    struct timespec left = {.tv_sec = seconds};
    const pf_argument result =
        pf_wrapped_nanosleep((pf_argument)&left, (pf_argument)&left, 0, 0, 0, 0);
    return (int)result == 0 ? 0 : (unsigned)left.tv_sec;
}
PF_EXPORT_AS(pf_wrapped_sleep, sleep, PF_OLDEST);

/* It does not say where its signal came from, so it could take a sample for one. */
PF_EXPORT int pf_wrapped_sigwait(const sigset_t *set, int *number) {
    const int saved = errno;
    int result;
    do
        result = (int)pf_wrapped_sigwaitinfo((pf_argument)set, 0, 0, 0, 0, 0);
    while (result < 0 && errno == EINTR);
    const int error = result < 0 ? errno : 0;
    if (!error)
        *number = result;
    errno = saved;
    return error;
}
PF_EXPORT_AS(pf_wrapped_sigwait, sigwait, PF_OLDEST);

/* A sample that is raised inside a read of such a descriptor would be read from it. */
PF_EXPORT int pf_wrapped_signalfd(int fd, const sigset_t *set, int flags) {
    int (*real)(int, const sigset_t *, int) = PF_NEXT("signalfd");
    const int result = real(fd, set, flags);
    if (result >= 0 && pf_signal_bits(set) & PF_SAMPLE_SIGNAL_BIT)
        pf_threads_forbid_overflow();
    return result;
}
PF_EXPORT_AS(pf_wrapped_signalfd, signalfd, PF_OLD("2.7"));

const struct pf_blocking_call *pf_blocking_syscall(long number, pf_argument second) {
    /* These have the same number on every machine, and old headers lack them. */
    enum { IO_URING_ENTER = 426, EPOLL_PWAIT2 = 441 };
    switch (number) {
#ifdef __x86_64__
    case SYS_poll:
        return &polling;
    case SYS_epoll_wait:
        return &epolling;
    case SYS_select:
    case SYS_pause:
#endif
    case SYS_ppoll:
    case SYS_pselect6:
    case SYS_msgrcv:
    case SYS_msgsnd:
    case SYS_semop:
    case SYS_accept:
    case SYS_accept4:
    case SYS_connect:
    case SYS_recvmmsg:
    case SYS_sendmmsg:
    case IO_URING_ENTER:
        return &plain;
    case SYS_futex:
        return (second & FUTEX_CMD_MASK) == FUTEX_WAIT ? &limit_fourth : &plain;
    case SYS_epoll_pwait:
        return &masked_epolling;
    case EPOLL_PWAIT2:
        return &precise_epolling;
    case SYS_nanosleep:
        return &sleeping;
    case SYS_clock_nanosleep:
        return &clock_sleeping;
    case SYS_rt_sigsuspend:
        return &suspending;
    case SYS_rt_sigtimedwait:
        return &awaiting_signal_briefly;
    case SYS_semtimedop:
        return &limit_fourth;
    case SYS_io_getevents:
        return &limit_fifth;
    case SYS_read:
        return &reading;
    case SYS_readv:
        return &reading_iovecs;
    case SYS_write:
        return &writing;
    case SYS_writev:
        return &writing_iovecs;
    case SYS_recvfrom:
        return &receiving;
    case SYS_recvmsg:
        return &receiving_message;
    case SYS_sendto:
        return &sending;
    case SYS_sendmsg:
        return &sending_message;
    case SYS_getrandom:
        return &getting_random;
    default:
        return NULL;
    }
}
