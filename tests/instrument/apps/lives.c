/* What happens to a process around its calls. The first argument names the case. */
#include <fenv.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define WHOLE __attribute__((noinline))

static volatile long steps;
static volatile long handled;

WHOLE void step(void) {
    steps++;
}

WHOLE void take_steps(int count) {
    for (int i = 0; i < count; i++)
        step();
    __asm__ volatile("");
}

WHOLE void in_handler(void) {
    handled++;
}

WHOLE void handler(int number) {
    (void)number;
    in_handler();
    __asm__ volatile("");
}

/* Nearly all of its time is in probes, so that is where the signals land. */
static void storm(void) {
    signal(SIGALRM, handler);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL);
    while (handled < 300)
        step();
    signal(SIGALRM, SIG_IGN);
    printf("%ld %ld\n", steps, handled);
}

static void forks(void) {
    take_steps(5);
    if (fork() == 0) {
        take_steps(70);
        exit(0);
    }
    wait(NULL);
    take_steps(100);
}

static void tidies(void) {
    take_steps(5);
    // NOLINTNEXTLINE(cert-env33-c): a program that tidies up through a shell is the case
    if (system("find \"${TMPDIR:?}\" -mindepth 1 -delete") == 0)
        take_steps(7);
}

WHOLE void waits_to_be_killed(void) {
    while (clock() < CLOCKS_PER_SEC / 10)
        take_steps(20000);
    printf("%ld\n", steps);
    fflush(stdout);
    pause();
    puts("not killed");
}

#ifdef __x86_64__
#define WIDE(name, bytes, feature)                                                                 \
    typedef double name##_vector __attribute__((vector_size(bytes)));                              \
    WHOLE __attribute__((target(feature))) name##_vector name(name##_vector a, name##_vector b) {  \
        return a * b + (double)steps;                                                              \
    }                                                                                              \
    __attribute__((target(feature))) static void use_##name(void) {                                \
        name##_vector a;                                                                           \
        for (int i = 0; i < (bytes) / 8; i++)                                                      \
            a[i] = (double)++steps;                                                                \
        a = name(a, a + 1);                                                                        \
        for (int i = 0; i < (bytes) / 8; i++)                                                      \
            printf("%a\n", a[i]);                                                                  \
    }
WIDE(in_ymm, 32, "avx")
WIDE(in_zmm, 64, "avx512f")
#endif

static void registers(void) {
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx"))
        use_in_ymm();
    if (__builtin_cpu_supports("avx512f"))
        use_in_zmm();
#endif
    fesetround(FE_UPWARD);
    feclearexcept(FE_ALL_EXCEPT);
    take_steps(1);
    printf("%d %d\n", fegetround() == FE_UPWARD, fetestexcept(FE_ALL_EXCEPT));
}

int main(int count, char **words) {
    const char *name = count > 1 ? words[1] : "";
    if (strcmp(name, "storm") == 0)
        storm();
    else if (strcmp(name, "fork") == 0)
        forks();
    else if (strcmp(name, "tidies") == 0)
        tidies();
    else if (strcmp(name, "wait") == 0)
        waits_to_be_killed();
    else if (strcmp(name, "registers") == 0)
        registers();
    else
        printf("%s\n", getenv(name) ?: "unset");
    return 0;
}
