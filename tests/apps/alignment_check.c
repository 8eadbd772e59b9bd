/* Works, and takes signals, with x86-64's alignment check on. It prints where the check was on. */
#include "cases.h"

#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifdef __x86_64__

enum { ALIGNMENT_CHECK = 1 << 18 };

static volatile int was_on[NSIG];

static int is_on(void) {
    return (__builtin_ia32_readeflags_u64() & ALIGNMENT_CHECK) != 0;
}

static void toggle(void) {
    __builtin_ia32_writeeflags_u64(__builtin_ia32_readeflags_u64() ^ ALIGNMENT_CHECK);
}

static void handle(int number) {
    was_on[number] = is_on();
}

/* libc cannot be called under the check, so the signal is sent by the bare instruction. */
KEEP static int work(long pid, long number) {
    long call = SYS_kill;
    toggle();
    SPIN(3000000)
    __asm__ volatile("syscall" : "+a"(call) : "D"(pid), "S"(number) : "rcx", "r11", "memory");
    const int has_stayed_on = is_on();
    toggle();
    return has_stayed_on;
}

int main(void) {
    const int numbers[] = {SIGUSR1, SIGUSR2, SIGURG};
    for (int i = 0; i < 3; i++) {
        const struct sigaction action = {.sa_handler = handle, .sa_flags = i == 1 ? SA_ONSTACK : 0};
        REQUIRE(sigaction(numbers[i], &action, NULL) == 0);
        FOR_SECONDS(0.1) REQUIRE(work(getpid(), numbers[i]));
        printf("%d\n", was_on[numbers[i]]);
    }
    return 0;
}

#endif
