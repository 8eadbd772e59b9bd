/* Programs and threads that a preloaded library cannot follow. Each spends 0.5 s in `hidden`. */
#include "cases.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MIB = 1 << 20 };

static char stack[MIB] __attribute__((aligned(16)));
static char *volatile held;

KEEP static int hidden(void *unused) {
    held = malloc(30UL * MIB);
    BURN(0.5);
    return unused != NULL;
}

static void await(long child) {
    int status = -1;
    REQUIRE(child > 0 && waitpid((pid_t)child, &status, 0) == child && status == 0);
}

static void clone_child(char **arguments) {
    (void)arguments;
    held = malloc(10UL * MIB);
    await(clone(hidden, stack + sizeof stack, SIGCHLD, NULL));
    free(held);
}

static void raw_fork(char **arguments) {
    (void)arguments;
    held = malloc(10UL * MIB);
    const long child = syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
    if (child == 0)
        _exit(hidden(NULL));
    await(child);
    free(held);
}

static void not_dumpable(char **arguments) {
    (void)arguments;
    prctl(PR_SET_DUMPABLE, 0);
    hidden(NULL);
    usleep(300000);
}

/* Its frame is far larger than the part of a stack that a sample copies. */
KEEP static void large_frame(void) {
    volatile char array[2 * MIB];
    array[0] = 1;
    hidden(NULL);
    array[1] = array[0];
}

static void deep(char **arguments) {
    (void)arguments;
    large_frame();
    held = NULL;
}

/* unpacked HOW LIBRARY: runs a copy of library.c that has no name by then. */
static void unpacked(char **arguments) {
    char path[64] = "./unpacked.so";
    const int in_memory = strcmp(arguments[0], "memfd") == 0;
    const int fd = in_memory ? memfd_create("kernel", 0) : open(path, O_CREAT | O_WRONLY, 0700);
    REQUIRE(sendfile(fd, open(arguments[1], O_RDONLY), NULL, 16UL * MIB) > 0);
    if (in_memory)
        snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    else
        close(fd);
    void *library = dlopen(path, RTLD_NOW);
    REQUIRE(library && (in_memory || unlink(path) == 0));
    void (*entry)(double) = dlsym(library, "entry");
    entry(0.5);
}

/* Eight processes share 150 MiB, and a file of 100 MiB is in the page cache. */
static void shares_memory(char **arguments) {
    (void)arguments;
    held = memset(malloc(150UL * MIB), 1, 150UL * MIB);
    const int fd = open("cached", O_CREAT | O_RDWR, 0600);
    REQUIRE(write(fd, held, 100UL * MIB) == 100L * MIB);
    const volatile char *mapped = mmap(NULL, 100UL * MIB, PROT_READ, MAP_SHARED, fd, 0);
    for (size_t at = 0; at < 100UL * MIB; at += 4096)
        REQUIRE(mapped[at] == 1);
    for (int i = 0; i < 7; i++) {
        if (fork() == 0) {
            sleep(1);
            _exit(0);
        }
    }
    while (wait(NULL) > 0)
        ;
}

/* last_peak MIB: it sleeps, takes that much memory, and ends at once. */
static void last_peak(char **arguments) {
    const size_t bytes = strtoul(arguments[0], NULL, 10) * MIB;
    sleep(2);
    held = memset(malloc(bytes), 1, bytes);
    _exit(0);
}

/* It reads 200 MiB of mapped files, sleeps, reads 600 more, and ends at once. */
static void last_mapping(char **arguments) {
    (void)arguments;
    const int fd = open("/bin/bash", O_RDONLY); /* of over 1 MiB, and not in a tmpfs */
    for (int i = 0; i < 800; i++) {
        if (i == 200)
            sleep(2);
        REQUIRE(mmap(NULL, MIB, PROT_READ, MAP_SHARED | MAP_POPULATE, fd, 0) != MAP_FAILED);
    }
    _exit(0);
}

/* A wait for an io_uring must not be interrupted by the timer that places time in the kernel. */
static void io_uring(char **arguments) {
    enum { SETUP = 425, ENTER = 426, GET_EVENTS = 1, WITH_TIMEOUT = 8 };
    (void)arguments;
    uint32_t parameters[30] = {0};
    const long ring = syscall(SETUP, 4, parameters);
    const struct timespec timeout = {0, 1000};
    const uint64_t wait[3] = {0, 0, (uint64_t)&timeout};
    long interrupted = 0;
    FOR_SECONDS(ring < 0 ? 0 : 0.7)
    interrupted += syscall(ENTER, ring, 0, 1, GET_EVENTS | WITH_TIMEOUT, wait, sizeof wait) < 0 &&
                   errno == EINTR;
    printf("%ld\n", ring < 0 ? -1 : interrupted);
}

MAIN(CASE(clone_child), CASE(raw_fork), CASE(not_dumpable), CASE(deep), CASE(unpacked),
     CASE(shares_memory), CASE(last_peak), CASE(last_mapping), CASE(io_uring))
