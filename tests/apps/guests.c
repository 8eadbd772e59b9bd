/*
 * Programs that a profiler could upset. Each prints what it saw, for comparison with a plain run.
 */
#include "cases.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

static int code_of(pid_t child) {
    int status = 0;
    REQUIRE(child > 0 && waitpid(child, &status, 0) == child && WIFEXITED(status));
    return WEXITSTATUS(status);
}

static void storm(char **arguments) {
    char *command[] = {"/bin/false", NULL};
    long sum = 0;
    for (long left = strtol(arguments[0], NULL, 10); left > 0; left--) {
        pid_t child = 0;
        if (left % 4 == 0) {
            REQUIRE(posix_spawn(&child, command[0], NULL, NULL, command, environ) == 0);
        } else if (left % 4 == 1) {
            child = vfork(); // NOLINT: it is the subject
            if (child == 0) {
                execv(command[0], command);
                _exit(9);
            }
        } else {
            child = fork();
            if (child == 0 && left % 4 == 2)
                execvp(command[0], command);
            if (child == 0)
                _exit(1);
        }
        sum += code_of(child);
    }
    printf("%ld\n", sum);
}

/* It outlives its step, whose spool is gone by the time that it starts another program. */
static void daemonizes(char **arguments) {
    if (fork() != 0)
        return;
    REQUIRE(daemon(1, 0) == 0);
    BURN(0.2);
    execl("/bin/sh", "sh", "-c", arguments[0], NULL);
}

static void *briefly(void *count) {
    SPIN(20000);
    __atomic_fetch_add((int *)count, 1, __ATOMIC_RELAXED);
    return NULL;
}

static void threads(char **arguments) {
    (void)arguments;
    enum { AT_ONCE = 200 };
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, (size_t)sysconf(_SC_THREAD_STACK_MIN));
    int count = 0;
    for (int round = 0; round < 15; round++) {
        pthread_t ids[AT_ONCE];
        for (int i = 0; i < AT_ONCE; i++)
            REQUIRE(pthread_create(&ids[i], &small, briefly, &count) == 0);
        for (int i = 0; i < AT_ONCE; i++)
            pthread_join(ids[i], NULL);
    }
    printf("%d\n", count);
}

/* Starts a thread, which gives it a spool file. Then prints a line, and waits for input's end. */
static void lingers(char **arguments) {
    (void)arguments;
    int count = 0;
    pthread_t id;
    REQUIRE(pthread_create(&id, NULL, briefly, &count) == 0 && pthread_join(id, NULL) == 0);
    REQUIRE(write(STDOUT_FILENO, "\n", 1) == 1 && getchar() == EOF);
}

static void spins(void) {
    SPIN(100000000);
}

static void on_own_stack(int number) {
    (void)number;
    spins();
}

/* Each stack has a fence below it. */
static void stacks(char **arguments) {
    (void)arguments;
    enum { FENCE = 32768, SMALL = 2048 };
    static char memory[FENCE + 65536];
    static const char untouched[FENCE];
    ucontext_t caller;
    ucontext_t coroutine;
    getcontext(&coroutine);
    coroutine.uc_stack = (stack_t){.ss_sp = memory + FENCE, .ss_size = SMALL};
    coroutine.uc_link = &caller;
    makecontext(&coroutine, spins, 0);
    swapcontext(&caller, &coroutine);
    REQUIRE(sigaltstack(&(stack_t){memory + FENCE, 0, (size_t)sysconf(_SC_SIGSTKSZ)}, NULL) == 0);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_own_stack, .sa_flags = SA_ONSTACK},
              NULL);
    raise(SIGUSR1);
    printf("fence %s\n", memcmp(memory, untouched, FENCE) ? "broken" : "whole");
}

static volatile sig_atomic_t ticks[NSIG];

static void tick(int number) {
    ticks[number]++;
}

static void timers(char **arguments) {
    (void)arguments;
    const int numbers[] = {SIGALRM, SIGVTALRM, SIGPROF, SIGURG};
    for (int i = 0; i < 4; i++)
        signal(numbers[i], tick);
    for (int which = ITIMER_REAL; which <= ITIMER_PROF; which++)
        setitimer(which, &(struct itimerval){.it_value = {.tv_usec = 50000}}, NULL);
    BURN(0.3);
    raise(SIGURG);
    for (int i = 0; i < 4; i++)
        printf("%d\n", ticks[numbers[i]]);
}

static void waits_for_signals(char **arguments) {
    (void)arguments;
    sigset_t all;
    sigset_t none;
    sigfillset(&all);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &all, NULL);
    struct pollfd descriptor = {signalfd(-1, &all, 0), POLLIN, 0};
    const struct timespec brief = {.tv_nsec = 1000000};
    int surprises = 0;
    for (int round = 0; round < 30; round++) {
        BURN(0.01);
        surprises += sigtimedwait(&all, NULL, &brief) != -1 || errno != EAGAIN;
        surprises += ppoll(&descriptor, 1, &brief, &none) != 0;
    }
    int number = 0;
    kill(getpid(), SIGURG);
    sigwait(&all, &number);
    printf("%d surprises, then %d\n", surprises, number);
}

/* With no headroom above the limit, it works, and then takes every number. */
static void all_descriptors(char **arguments) {
    (void)arguments;
    REQUIRE(setrlimit(RLIMIT_NOFILE, &(struct rlimit){64, 64}) == 0);
    closefrom(3);
    int count = 0;
    while (open("/dev/null", O_RDONLY) >= 0)
        count++;
    BURN(0.3);
    printf("%d\n", count);
}

static void looks_for_mpi(char **arguments) {
    (void)arguments;
    printf("%d %d\n", dlsym(RTLD_DEFAULT, "MPI_Init") != NULL,
           dlsym(dlopen(NULL, RTLD_NOW), "PMPI_Finalize") != NULL);
}

static void loads_a_stub(char **arguments) {
    void *library = dlopen(arguments[0], RTLD_NOW | RTLD_LOCAL);
    int (*run)(int, char **) = dlsym(library, "main");
    REQUIRE(run != NULL);
    printf("%d\n", run(1, arguments));
}

/* As a clean-up script that root runs might. The argument is "cut", or the byte to fill with. */
static void damages_its_spool(char **arguments) {
    BURN(0.2);
    char pattern[4200];
    snprintf(pattern, sizeof pattern, "%s/*.s[ph]*", getenv("PERFLOW_SPOOL_DIR") ?: "/nonexistent");
    glob_t found = {0};
    glob(pattern, 0, NULL, &found);
    static char junk[1 << 20];
    memset(junk, (int)strtol(arguments[0], NULL, 0), sizeof junk);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        chmod(found.gl_pathv[i], 0600);
        int fd = open(found.gl_pathv[i], O_WRONLY);
        REQUIRE(fd >= 0);
        const off_t size = lseek(fd, 0, SEEK_END);
        if (strcmp(arguments[0], "cut") == 0)
            REQUIRE(ftruncate(fd, 0) == 0);
        for (off_t at = 0; at < size && strcmp(arguments[0], "cut") != 0; at += sizeof junk)
            REQUIRE(pwrite(fd, junk, sizeof junk, at) > 0);
        close(fd);
    }
    BURN(0.2);
    threads(NULL);
    storm((char *[]){"4"});
}

MAIN(CASE(storm), CASE(daemonizes), CASE(lingers), CASE(threads), CASE(stacks), CASE(timers),
     CASE(waits_for_signals), CASE(all_descriptors), CASE(looks_for_mpi), CASE(loads_a_stub),
     CASE(damages_its_spool))
