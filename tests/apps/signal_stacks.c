/*
 * Uses of the alternate signal stack. A second argument, "thread", runs the case in a new thread.
 */
#include "cases.h"

#include <errno.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

enum { KIB = 1024, ROOMY = 128 * KIB, MARGIN = 64 * KIB, PAINT = 0x5a };

static stack_t stack;
static volatile sig_atomic_t handled;

KEEP static void work(void) {
    BURN(0.15);
}

static void handle(int number, void (*handler)(int), int flags) {
    REQUIRE(sigaction(number, &(struct sigaction){.sa_handler = handler, .sa_flags = flags},
                      NULL) == 0);
}

/* The stack has a margin below it, with the protection that is given. */
static char *set_stack(size_t bytes, int margin_protection, int flags) {
    char *margin =
        mmap(NULL, MARGIN + bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(margin != MAP_FAILED);
    memset(margin, PAINT, MARGIN + bytes);
    REQUIRE(mprotect(margin, MARGIN, margin_protection) == 0);
    stack = (stack_t){.ss_sp = margin + MARGIN, .ss_size = bytes, .ss_flags = flags};
    REQUIRE(sigaltstack(&stack, NULL) == 0);
    return margin;
}

static int is_on_stack(void) {
    return (size_t)((char *)__builtin_frame_address(0) - (char *)stack.ss_sp) < stack.ss_size;
}

KEEP static void work_below(size_t bytes) {
    char filler[bytes];
    memset(filler, 1, bytes);
    __asm__ volatile("" : : "r"(filler) : "memory");
    work();
    NO_TAIL_CALL();
    handled++;
}

/* The program takes no signal, so not a byte of its stack, or below it, may change. */
static void small(void) {
    const size_t bytes = (size_t)6 * KIB;
    const char *margin = set_stack(bytes, PROT_READ | PROT_WRITE, 0);
    work();
    for (size_t at = 0; at < MARGIN + bytes; at++)
        REQUIRE(margin[at] == PAINT);
}

static void unmapped(void) {
    REQUIRE(munmap(set_stack(ROOMY, PROT_NONE, 0), MARGIN + ROOMY) == 0);
    work();
}

/* It leaves less room than any signal frame needs. */
static void fill_stack(int number) {
    (void)number;
    REQUIRE(is_on_stack());
    work_below((size_t)((char *)__builtin_frame_address(0) - (char *)stack.ss_sp) - KIB);
}

static void nearly_full(void) {
    work(); /* so that the loader has bound what the handler calls */
    set_stack(ROOMY, PROT_NONE, 0);
    handle(SIGUSR1, fill_stack, SA_ONSTACK);
    raise(SIGUSR1);
    REQUIRE(handled == 1);
}

static void use_a_megabyte(int number) {
    (void)number;
    work_below((size_t)KIB * KIB);
}

/* With SA_ONSTACK and no alternate stack, a handler runs on the thread's own. */
static void none_set(void) {
    handle(SIGUSR1, use_a_megabyte, SA_ONSTACK);
    handle(SIGURG, use_a_megabyte, 0);
    raise(SIGUSR1);
    raise(SIGURG);
    REQUIRE(handled == 2);
}

static void inner(int number) {
    (void)number;
    REQUIRE(is_on_stack());
    work_below(KIB);
}

static void outer(int number) {
    (void)number;
    volatile char mine[256];
    for (size_t at = 0; at < sizeof mine; at++)
        mine[at] = (char)at;
    raise(SIGUSR2);
    for (size_t at = 0; at < sizeof mine; at++)
        REQUIRE(mine[at] == (char)at);
}

static void one_handler_in_another(void) {
    set_stack(ROOMY, PROT_NONE, 0);
    handle(SIGUSR1, outer, SA_ONSTACK);
    handle(SIGUSR2, inner, SA_ONSTACK);
    raise(SIGUSR1);
    REQUIRE(handled == 1);
}

static sigjmp_buf recovery;

static void recover(int number) {
    REQUIRE(is_on_stack());
    siglongjmp(recovery, number);
}

KEEP static unsigned recurse(unsigned depth) {
    volatile char frame[512];
    frame[0] = (char)depth;
    return depth == UINT32_MAX ? 0 : recurse(depth + 1) + (unsigned)frame[0];
}

static void overflow(void) {
    set_stack(ROOMY, PROT_NONE, 0);
    handle(SIGSEGV, recover, SA_ONSTACK);
    for (handled = 0; handled < 3; handled++)
        if (sigsetjmp(recovery, 1) == 0)
            REQUIRE(recurse(0) == 1);
    work();
}

static void ask_on_stack(int number) {
    (void)number;
    stack_t now;
    REQUIRE(sigaltstack(NULL, &now) == 0 && now.ss_flags == SS_ONSTACK);
    REQUIRE(sigaltstack(&stack, NULL) == -1 && errno == EPERM);
    handled++;
}

static void queries(void) {
    stack_t now;
    work();
    REQUIRE(sigaltstack(NULL, &now) == 0 && now.ss_flags == SS_DISABLE);
    REQUIRE(syscall(SYS_sigaltstack, NULL, &now) == 0 && now.ss_flags == SS_DISABLE);
    set_stack(ROOMY, PROT_NONE, 0);
    REQUIRE(sigaltstack(&(stack_t){stack.ss_sp, 0, 16}, NULL) == -1 && errno == ENOMEM);
    REQUIRE(sigaltstack(&(stack_t){stack.ss_sp, 8, ROOMY}, NULL) == -1 && errno == EINVAL);
    handle(SIGUSR1, ask_on_stack, SA_ONSTACK);
    raise(SIGUSR1);
    REQUIRE(handled == 1);
    REQUIRE(sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, &now) == 0);
    REQUIRE(now.ss_sp == stack.ss_sp && now.ss_size == ROOMY && now.ss_flags == 0);
    REQUIRE(sigaltstack(NULL, &now) == 0 && now.ss_flags == SS_DISABLE);
}

KEEP static double series(double step) {
    double sum = 0;
    for (int i = 1; i < 20000; i++)
        sum += 1 / (i * step + sum);
    return sum;
}

static void calculate(int number) {
    REQUIRE(is_on_stack() && series(number) > 0);
    handled++;
}

/* The saved vector registers are part of a signal's frame, and must come back from it. */
static void registers(void) {
    const double expected = series(0.5);
    sigset_t alarm;
    sigemptyset(&alarm);
    sigaddset(&alarm, SIGALRM);
    set_stack(ROOMY, PROT_NONE, 0);
    handle(SIGALRM, calculate, SA_ONSTACK);
    pthread_sigmask(SIG_UNBLOCK, &alarm, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 2000}, {0, 2000}}, NULL);
    while (handled < 50)
        REQUIRE(series(0.5) == expected);
    pthread_sigmask(SIG_BLOCK, &alarm, NULL);
    work();
}

static void ask_disarmed(int number) {
    (void)number;
    stack_t now;
    REQUIRE(is_on_stack() && sigaltstack(NULL, &now) == 0 && now.ss_flags == SS_DISABLE);
    work_below(KIB);
}

static void autodisarm(void) {
    work();
    set_stack(ROOMY, PROT_NONE, INT32_MIN /* SS_AUTODISARM */);
    handle(SIGUSR1, ask_disarmed, SA_ONSTACK);
    raise(SIGUSR1);
    raise(SIGUSR1);
    REQUIRE(handled == 2);
}

static void *call(void *function) {
    ((void (*)(void))function)();
    return NULL;
}

static void run(void (*function)(void), const char *where) {
    sigset_t alarm;
    sigemptyset(&alarm);
    sigaddset(&alarm, SIGALRM);
    pthread_sigmask(SIG_BLOCK, &alarm, NULL);
    pthread_t thread;
    if (where && strcmp(where, "thread") == 0)
        REQUIRE(pthread_create(&thread, NULL, call, (void *)function) == 0 &&
                pthread_join(thread, NULL) == 0);
    else
        function();
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void (*function)(void);
    } cases[] = {CASE(small),    CASE(unmapped),  CASE(nearly_full),
                 CASE(none_set), CASE(overflow),  CASE(one_handler_in_another),
                 CASE(queries),  CASE(registers), CASE(autodisarm)};
    for (size_t i = 0; argc > 1 && i < sizeof cases / sizeof *cases; i++) {
        if (strcmp(argv[1], cases[i].name) == 0) {
            run(cases[i].function, argv[2]);
            return 0;
        }
    }
    return 98;
}
