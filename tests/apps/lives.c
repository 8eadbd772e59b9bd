/* What processes and threads do in their lives, and what they must not notice. */
#include "cases.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <threads.h>
#include <unistd.h>

#define BURNER(name)                                                                               \
    KEEP static void name(double seconds) {                                                        \
        BURN(seconds);                                                                             \
    }
BURNER(in_parent)
BURNER(in_child)
BURNER(after_exec)
BURNER(in_thread)
BURNER(early)
BURNER(late)

static void executed(char **arguments) {
    (void)arguments;
    after_exec(0.3);
}

static void family(char **arguments) {
    (void)arguments;
    char *again[] = {"lives", "executed", NULL};
    int status = 0;
    in_parent(0.1);
    pid_t child = fork();
    if (child == 0) {
        in_child(0.2);
        execv("/proc/self/exe", again);
        _exit(1);
    }
    REQUIRE(waitpid(child, &status, 0) == child && status == 0);
    REQUIRE(posix_spawn(&child, "/proc/self/exe", NULL, NULL, again, environ) == 0);
    REQUIRE(waitpid(child, &status, 0) == child && status == 0);
    child = vfork(); /* NOLINT: programs do */
    if (child == 0)
        _exit(7);
    REQUIRE(waitpid(child, &status, 0) == child && WEXITSTATUS(status) == 7);
    in_parent(0.1);
}

static void *run_thread(void *seconds) {
    in_thread(*(double *)seconds);
    return seconds;
}

static int run_c11_thread(void *seconds) {
    in_thread(*(double *)seconds);
    return 42;
}

static void c11_thread(char **arguments) {
    (void)arguments;
    thrd_t thread;
    int result = 0;
    REQUIRE(thrd_create(&thread, run_c11_thread, &(double){0.2}) == thrd_success);
    REQUIRE(thrd_join(thread, &result) == thrd_success && result == 42);
}

KEEP static void *brief(void *spent) {
    double before = cpu_seconds();
    SPIN(150000);
    *(double *)spent += cpu_seconds() - before;
    return NULL;
}

static void brief_threads(char **arguments) {
    double spent = 0;
    for (long count = strtol(arguments[0], NULL, 10); count > 0; count--) {
        pthread_t thread;
        REQUIRE(pthread_create(&thread, NULL, brief, &spent) == 0);
        pthread_join(thread, NULL);
    }
    printf("%f\n", spent);
}

static void main_thread_leaves(char **arguments) {
    (void)arguments;
    static double seconds = 0.2;
    pthread_t thread;
    pthread_create(&thread, NULL, run_thread, &seconds);
    pthread_exit(NULL);
}

static void *call_library(const char *path, double seconds) {
    void *library = dlopen(path, RTLD_NOW);
    REQUIRE(library != NULL);
    void (*entry)(double) = dlsym(library, "entry");
    entry(seconds);
    dlclose(library);
    return entry;
}

static void libraries(char **paths) {
    void *first = call_library(paths[0], 0.1);
    void *second = call_library(paths[1], 0.3);
    puts(first == second ? "same address" : "another address");
}

static void *load_often(void *paths) {
    FOR_SECONDS(0.5) {
        call_library(((char **)paths)[0], 0);
        call_library(((char **)paths)[1], 0.0001);
    }
    return NULL;
}

static void library_storm(char **paths) {
    pthread_t threads[3];
    for (int i = 0; i < 3; i++)
        pthread_create(&threads[i], NULL, load_often, paths);
    for (int i = 0; i < 3; i++)
        pthread_join(threads[i], NULL);
}

static void *check_mask_and_run(void *seconds) {
    sigset_t mask;
    pthread_sigmask(SIG_BLOCK, NULL, &mask);
    REQUIRE(sigismember(&mask, SIGURG));
    return run_thread(seconds);
}

static void all_blocked(char **arguments) {
    (void)arguments;
    sigset_t all;
    pthread_t thread;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    pthread_create(&thread, NULL, check_mask_and_run, &(double){0.2});
    in_parent(0.2);
    pthread_join(thread, NULL);
    REQUIRE(sigtimedwait(&all, NULL, &(struct timespec){0}) == -1 && errno == EAGAIN);
    kill(getpid(), SIGURG);
    REQUIRE(sigtimedwait(&all, NULL, &(struct timespec){0}) == SIGURG);
}

static volatile sig_atomic_t urgent;

static void on_urgent(int number) {
    urgent += number == SIGURG;
}

static void own_handler(char **arguments) {
    (void)arguments;
    struct sigaction seen;
    sigset_t only;
    REQUIRE(signal(SIGURG, on_urgent) == SIG_DFL);
    early(0.15);
    REQUIRE(urgent == 0);
    raise(SIGURG);
    REQUIRE(urgent == 1 && sigaction(SIGURG, NULL, &seen) == 0 && seen.sa_handler == on_urgent);
    sigemptyset(&only);
    sigaddset(&only, SIGURG);
    sigprocmask(SIG_BLOCK, &only, NULL);
    raise(SIGURG);
    REQUIRE(urgent == 1);
    sigprocmask(SIG_UNBLOCK, &only, NULL);
    REQUIRE(urgent == 2);
    /* As Go does: blocked through libc, and opened again by the bare system call. */
    sigfillset(&only);
    sigprocmask(SIG_BLOCK, &only, NULL);
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &(uint64_t){0}, NULL, sizeof(uint64_t));
    raise(SIGURG);
    sigprocmask(SIG_BLOCK, NULL, &only);
    REQUIRE(urgent == 3 && !sigismember(&only, SIGURG));
    for (int number = 1; number < SIGSYS; number++)
        signal(number, SIG_DFL);
    late(0.15);
}

static void closes_everything(char **arguments) {
    (void)arguments;
    early(0.1);
    closefrom(3);
    late(0.8);
    REQUIRE(open("/dev/null", O_RDONLY) == 3);
}

static void count_descriptors(char **arguments) {
    (void)arguments;
    int count = 0;
    early(0.1);
    while (open("/dev/null", O_RDONLY) >= 0)
        count++;
    late(0.1);
    printf("%d\n", count);
}

static void blocking_calls(char **arguments) {
    (void)arguments;
    for (int i = 0; i < 500; i++) {
        SPIN(100000);
        REQUIRE(poll(NULL, 0, 1) == 0);
        REQUIRE(nanosleep(&(struct timespec){0, 50000}, NULL) == 0);
    }
}

KEEP static void in_kernel(int fd) {
    static char buffer[1 << 20];
    FOR_SECONDS(0.02) REQUIRE(read(fd, buffer, sizeof buffer) > 0);
}

static void half_in_kernel(char **arguments) {
    (void)arguments;
    int fd = open("/dev/urandom", O_RDONLY);
    FOR_SECONDS(2) {
        in_kernel(fd);
        in_parent(0.02);
    }
}

enum { FAULTS = 50000, FAULTS_A_ROUND = 1000 };

KEEP static void touch_pages(void) {
    size_t page = (size_t)getpagesize();
    volatile char *memory = mmap(NULL, FAULTS_A_ROUND * page, PROT_READ | PROT_WRITE,
                                 MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise((void *)memory, FAULTS_A_ROUND * page, MADV_NOHUGEPAGE);
    for (size_t i = 0; i < FAULTS_A_ROUND; i++)
        memory[i * page] = 1;
    munmap((void *)memory, FAULTS_A_ROUND * page);
}

/* One function has all the page faults, and another nearly all the user time. */
static void faults(char **arguments) {
    (void)arguments;
    for (int round = 0; round < FAULTS / FAULTS_A_ROUND; round++) {
        touch_pages();
        in_parent(0.01);
    }
}

KEEP static void *yield_often(void *unused) {
    FOR_SECONDS(1.2) {
        SPIN(2000);
        sched_yield();
    }
    return unused;
}

/* Two threads hand one core back and forth, and then one has it alone. */
static void shares_a_core(char **arguments) {
    (void)arguments;
    cpu_set_t one = {0};
    pthread_t thread;
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
    pthread_create(&thread, NULL, yield_often, NULL);
    yield_often(NULL);
    pthread_join(thread, NULL);
    late(1.5);
}

/*
 * Each reading of the CPU clock may hand the core over, so that few ticks find this thread on it,
 * or none. It then has the core to itself for the seconds given.
 */
static void misses_ticks(char **arguments) {
    cpu_set_t one = {0};
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
    pid_t rivals[2];
    for (size_t i = 0; i < 2; i++) {
        rivals[i] = fork();
        if (rivals[i] == 0) {
            late(20);
            _exit(0);
        }
    }
    while (cpu_seconds() < 0.8)
        SPIN(200000);
    for (size_t i = 0; i < 2; i++)
        kill(rivals[i], SIGKILL);
    BURN(strtod(arguments[0], NULL));
}

/* Works for 0.3 s, and then takes so many MiB in each of so many tenths of a second. */
static void grows(char **arguments) {
    const size_t bytes = strtoul(arguments[0], NULL, 10) << 20;
    early(0.3);
    for (long left = strtol(arguments[1], NULL, 10); left > 0; left--) {
        memset(mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1,
               bytes);
        late(0.1);
    }
}

static void two_phases(char **arguments) {
    early(strtod(arguments[0], NULL));
    late(strtod(arguments[1], NULL));
}

/* Works, says so, and then dies by the signal given, or works on until it is stopped. */
static void dies(char **arguments) {
    early(0.4);
    late(0.2);
    puts("working");
    fflush(stdout);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    if (arguments[0])
        raise((int)strtol(arguments[0], NULL, 10));
    for (;;) {
        late(0.02);
        usleep(100000);
    }
}

static void holds_memory(char **arguments) {
    size_t bytes = (size_t)strtol(arguments[0], NULL, 10) << 20;
    char *memory = malloc(bytes);
    REQUIRE(memory != NULL);
    for (size_t at = 0; at < bytes; at += 1024)
        ((volatile char *)memory)[at] = 1;
    late(0.1);
    free(memory);
}

MAIN(CASE(executed), CASE(family), CASE(c11_thread), CASE(brief_threads), CASE(main_thread_leaves),
     CASE(libraries), CASE(library_storm), CASE(all_blocked), CASE(own_handler),
     CASE(closes_everything), CASE(count_descriptors), CASE(blocking_calls), CASE(half_in_kernel),
     CASE(faults), CASE(shares_a_core), CASE(misses_ticks), CASE(grows), CASE(two_phases),
     CASE(dies), CASE(holds_memory))
