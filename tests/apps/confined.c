/* A program that confines itself, between two stretches of work. */
#include "cases.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

KEEP static void before(void) {
    BURN(0.1);
}

/* It reads no clock, which may be forbidden by now. */
KEEP static void after(void) {
    SPIN(60000000);
}

static void say_done(void) {
    REQUIRE(write(STDOUT_FILENO, "done\n", 5) == 5);
}

#define LOAD_NUMBER BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr))
#define RETURN(action) BPF_STMT(BPF_RET | BPF_K, action)
#define ON(name, action) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##name, 0, 1), RETURN(action)
#define PROGRAM(filter) (&(struct sock_fprog){sizeof(filter) / sizeof *(filter), (filter)})

static struct sock_filter only_writing[] = {LOAD_NUMBER, ON(write, SECCOMP_RET_ALLOW),
                                            ON(exit_group, SECCOMP_RET_ALLOW),
                                            RETURN(SECCOMP_RET_KILL_PROCESS)};
static struct sock_filter no_timers[] = {LOAD_NUMBER, ON(timer_create, SECCOMP_RET_KILL_PROCESS),
                                         ON(perf_event_open, SECCOMP_RET_KILL_PROCESS),
                                         RETURN(SECCOMP_RET_ALLOW)};
static struct sock_filter no_reboot[] = {LOAD_NUMBER, ON(reboot, SECCOMP_RET_KILL_PROCESS),
                                         RETURN(SECCOMP_RET_ALLOW)};

static void install(const struct sock_fprog *program) {
    REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    REQUIRE(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, program) == 0);
}

static void allow_list(char **arguments) {
    (void)arguments;
    before();
    install(PROGRAM(only_writing));
    after();
    say_done();
}

static void strict(char **arguments) {
    (void)arguments;
    before();
    REQUIRE(prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) == 0);
    after();
    say_done();
    syscall(SYS_exit, 0);
}

static atomic_int started;

static void *spin_for_ever(void *unused) {
    started++;
    for (;;)
        after();
    return unused;
}

/* The filter reaches threads that may be in the middle of a sample. */
static void every_thread(char **arguments) {
    (void)arguments;
    pthread_t thread;
    for (int i = 0; i < 3; i++)
        REQUIRE(pthread_create(&thread, NULL, spin_for_ever, NULL) == 0);
    while (started < 3)
        continue;
    before();
    REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    REQUIRE(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC,
                    PROGRAM(only_writing)) == 0);
    after();
    say_done();
}

static void *work_in_thread(void *unused) {
    after();
    return unused;
}

static void plain(char **arguments) {
    (void)arguments;
    pthread_t thread;
    REQUIRE(pthread_create(&thread, NULL, work_in_thread, NULL) == 0);
    pthread_join(thread, NULL);
    say_done();
}

/* A filter passes to new threads, to children, and through exec. */
static void pass_on(const struct sock_fprog *program) {
    int status = -1;
    before();
    install(program);
    if (fork() == 0) {
        plain(NULL);
        execl("/proc/self/exe", "confined", "plain", NULL);
    }
    REQUIRE(wait(&status) > 0 && status == 0);
}

static void deny_list(char **arguments) {
    (void)arguments;
    pass_on(PROGRAM(no_timers));
}

static void harmless_filter(char **arguments) {
    (void)arguments;
    pass_on(PROGRAM(no_reboot));
}

static void no_clock(char **arguments) {
    (void)arguments;
    before();
    REQUIRE(prctl(PR_SET_TSC, PR_TSC_SIGSEGV) == 0);
    after();
    say_done();
}

static long status_kib(const char *name) {
    static char text[8192];
    const int fd = open("/proc/self/status", O_RDONLY);
    REQUIRE(read(fd, text, sizeof text - 1) > 0);
    close(fd);
    return strtol(strstr(text, name) + strlen(name), NULL, 10);
}

/* As an ordinary user, under the usual limit. */
static void locks_memory(char **arguments) {
    (void)arguments;
    enum { MIB = 1 << 20, NOBODY = 65534 };
    before();
    REQUIRE(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){8L * MIB, 8L * MIB}) == 0);
    REQUIRE(geteuid() != 0 || setuid(NOBODY) == 0);
    REQUIRE(mlockall(MCL_CURRENT | MCL_FUTURE) == 0);
    const long locked = status_kib("VmLck:");
    REQUIRE(locked > 1024);
    REQUIRE(mmap(NULL, MIB, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
    REQUIRE(status_kib("VmLck:") == locked + 1024);
    REQUIRE(mmap(NULL, 8L * MIB, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED);
    after();
    say_done();
}

static void limits_address_space(char **arguments) {
    (void)arguments;
    enum { MIB = 1 << 20 };
    before();
    REQUIRE(setrlimit(RLIMIT_AS, &(struct rlimit){100L * MIB, 100L * MIB}) == 0);
    REQUIRE(mmap(NULL, 70L * MIB, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
    after();
    say_done();
}

static void *do_nothing(void *unused) {
    return unused;
}

/* Each new thread opens a counter, while this one sets the limit on descriptors and reads it. */
static void limits_descriptors(char **arguments) {
    (void)arguments;
    struct rlimit limit;
    before();
    REQUIRE(getrlimit(RLIMIT_NOFILE, &limit) == 0);
    for (rlim_t round = 0; round < 500; round++) {
        pthread_t thread;
        REQUIRE(pthread_create(&thread, NULL, do_nothing, NULL) == 0);
        for (rlim_t wanted = 100; pthread_tryjoin_np(thread, NULL) == EBUSY;
             wanted = 100 + (wanted + 1) % 400) {
            limit.rlim_cur = wanted;
            REQUIRE(setrlimit(RLIMIT_NOFILE, &limit) == 0);
            REQUIRE(getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur == wanted);
        }
    }
    REQUIRE(wait(NULL) == -1 && errno == ECHILD);
    after();
    say_done();
}

MAIN(CASE(allow_list), CASE(strict), CASE(every_thread), CASE(plain), CASE(deny_list),
     CASE(harmless_filter), CASE(no_clock), CASE(locks_memory), CASE(limits_address_space),
     CASE(limits_descriptors))
