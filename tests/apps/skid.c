/*
 * skid HOW: blocks in each kind of system call, and has a signal raised inside it.
 *
 * HOW is "sample" for the signal of a counter's overflow, raised as the kernel raises that one, by
 * O_ASYNC; "sigurg" for one that is sent and ignored; or "handled" for one that has a handler.
 * It prints each call's name, and whether the call ran to its end or was interrupted. It exits with
 * 1 if any was.
 */
#include "cases.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <threads.h>
#include <unistd.h>

enum { LIMIT_MS = 100, LARGE = 4 << 20 };
static const struct timespec limit = {0, LIMIT_MS * 1000000L};

static const char *how;
static int caller, wakeup[2], sockets[2], epoll;
static pthread_t caller_thread;
static atomic_bool has_returned;
static bool was_any_interrupted;
static sigset_t no_signals;
static char sent[LARGE], received[LARGE];

static struct timespec deadline(clockid_t clock) {
    const double end = seconds_of(clock) + LIMIT_MS / 1e3;
    return (struct timespec){(time_t)end, (long)((end - (double)(time_t)end) * 1e9)};
}

static bool timed_out(long result, int error) {
    return result == -1 && errno == error;
}

static bool call_poll(void) {
    return poll(NULL, 0, LIMIT_MS) == 0;
}

static bool call_ppoll(void) {
    return ppoll(NULL, 0, &limit, &no_signals) == 0;
}

static bool call_select(void) {
    return select(0, NULL, NULL, NULL, &(struct timeval){0, LIMIT_MS * 1000L}) == 0;
}

static bool call_pselect(void) {
    return pselect(0, NULL, NULL, NULL, &limit, &no_signals) == 0;
}

static bool call_epoll_wait(void) {
    return epoll_wait(epoll, &(struct epoll_event){0}, 1, LIMIT_MS) == 0;
}

static bool call_epoll_pwait(void) {
    return epoll_pwait(epoll, &(struct epoll_event){0}, 1, LIMIT_MS, &no_signals) == 0;
}

static bool call_nanosleep(void) {
    return nanosleep(&limit, NULL) == 0;
}

static bool call_clock_nanosleep(void) {
    const struct timespec end = deadline(CLOCK_MONOTONIC);
    return clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &end, NULL) == 0;
}

static bool call_usleep(void) {
    return usleep(LIMIT_MS * 1000) == 0;
}

static bool call_thrd_sleep(void) {
    return thrd_sleep(&limit, NULL) == 0;
}

static bool call_sigtimedwait(void) {
    return timed_out(sigtimedwait(&no_signals, NULL, &limit), EAGAIN);
}

static bool call_sem_timedwait(void) {
    sem_t semaphore;
    sem_init(&semaphore, 0, 0);
    const struct timespec end = deadline(CLOCK_REALTIME);
    return timed_out(sem_timedwait(&semaphore, &end), ETIMEDOUT);
}

static bool call_syscall_futex(void) {
    return timed_out(syscall(SYS_futex, &(int){0}, FUTEX_WAIT, 0, &limit), ETIMEDOUT);
}

static bool call_recv_with_timeout(void) {
    setsockopt(sockets[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){0, LIMIT_MS * 1000L},
               sizeof(struct timeval));
    return timed_out(recv(sockets[0], received, 1, 0), EAGAIN);
}

#ifdef __x86_64__
static bool call_instruction(void) {
    long result;
    __asm__ volatile("mov %1, %%eax; syscall"
                     : "=a"(result)
                     : "i"(SYS_poll), "D"(0L), "S"(0L), "d"((long)LIMIT_MS)
                     : "rcx", "r11", "memory");
    return result == 0;
}
#endif

static bool call_write(void) {
    return write(sockets[0], sent, LARGE) == LARGE;
}

static bool call_writev(void) {
    const struct iovec parts[] = {{sent, 5}, {sent + 5, LARGE - 12}, {sent + LARGE - 7, 7}};
    return writev(sockets[0], parts, 3) == LARGE;
}

static bool call_sendmsg(void) {
    struct iovec parts[] = {{sent, LARGE / 2}, {sent + LARGE / 2, LARGE / 2}};
    return sendmsg(sockets[0], &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2}, 0) == LARGE;
}

static void take_what_is_sent(void) {
    if (recv(sockets[1], received, LARGE, MSG_WAITALL) == LARGE)
        REQUIRE(memcmp(sent, received, LARGE) == 0);
}

static bool call_recv_waitall(void) {
    REQUIRE(write(sockets[1], "half", 4) == 4);
    return recv(sockets[0], received, 8, MSG_WAITALL) == 8 && memcmp(received, "halfrest", 8) == 0;
}

static void send_the_rest(void) {
    send(sockets[1], "rest", 4, MSG_NOSIGNAL);
}

/* A call with no `release` ends at its time limit. */
#define CALL(name, release) {#name, call_##name, release}
static const struct call {
    const char *name;
    bool (*make)(void);
    void (*release)(void);
} calls[] = {
    CALL(poll, NULL),
    CALL(ppoll, NULL),
    CALL(select, NULL),
    CALL(pselect, NULL),
    CALL(epoll_wait, NULL),
    CALL(epoll_pwait, NULL),
    CALL(nanosleep, NULL),
    CALL(clock_nanosleep, NULL),
    CALL(usleep, NULL),
    CALL(thrd_sleep, NULL),
    CALL(sigtimedwait, NULL),
    CALL(sem_timedwait, NULL),
    CALL(syscall_futex, NULL),
    CALL(recv_with_timeout, NULL),
    CALL(write, take_what_is_sent),
    CALL(writev, take_what_is_sent),
    CALL(sendmsg, take_what_is_sent),
    CALL(recv_waitall, send_the_rest),
#ifdef __x86_64__
    CALL(instruction, NULL),
#endif
};

/* False if the call has returned instead. */
static bool await_blocked_caller(void) {
    char path[64];
    snprintf(path, sizeof path, "/proc/self/task/%d/stat", caller);
    for (;; sched_yield()) {
        char text[512] = "";
        const int fd = open(path, O_RDONLY);
        REQUIRE(read(fd, text, sizeof text - 1) > 0);
        close(fd);
        if (has_returned || strstr(text, ") S "))
            return !has_returned;
    }
}

static void *interrupt(void *data) {
    const struct call *call = data;
    if (!await_blocked_caller())
        return "late";
    if (strcmp(how, "sample") == 0)
        REQUIRE(write(wakeup[1], "x", 1) == 1);
    else
        pthread_kill(caller_thread, strcmp(how, "sigurg") == 0 ? SIGURG : SIGUSR1);
    if (call->release && await_blocked_caller())
        call->release();
    return NULL;
}

/* On a busy machine the call may be over before the signal is sent, and is then made again. */
static bool try_call(const struct call *call) {
    pthread_t thread;
    void *was_late;
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) == 0);
    has_returned = false;
    REQUIRE(pthread_create(&thread, NULL, interrupt, (void *)call) == 0);
    const double began = seconds_of(CLOCK_MONOTONIC);
    const bool is_whole = call->make();
    const double seconds = seconds_of(CLOCK_MONOTONIC) - began;
    has_returned = true;
    close(sockets[0]);
    pthread_join(thread, &was_late);
    close(sockets[1]);
    REQUIRE(!is_whole || call->release || seconds > 0.95 * LIMIT_MS / 1e3);
    was_any_interrupted |= !is_whole;
    if (!was_late)
        printf("%s %s\n", call->name, is_whole ? "whole" : "interrupted");
    return !was_late;
}

static void do_nothing(int number) {
    (void)number;
}

int main(int argc, char **argv) {
    REQUIRE(argc > 1 && pipe(wakeup) == 0);
    how = argv[1];
    caller = gettid();
    caller_thread = pthread_self();
    epoll = epoll_create1(0);
    for (size_t at = 0; at < LARGE; at++)
        sent[at] = (char)(at % 251);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = do_nothing}, NULL);
    REQUIRE(fcntl(wakeup[0], F_SETOWN_EX, &(struct f_owner_ex){F_OWNER_TID, caller}) == 0 &&
            fcntl(wakeup[0], F_SETSIG, SIGURG) == 0 && fcntl(wakeup[0], F_SETFL, O_ASYNC) == 0);
    for (size_t i = 0; i < sizeof calls / sizeof *calls; i++)
        while (!try_call(&calls[i]))
            continue;
    return was_any_interrupted;
}
