/* Allocations whose sizes and fates are known. Each function is one site. */
#include "cases.h"
#include "perflow.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MIB = 1 << 20, PAGE = 4096 };

// NOLINTBEGIN(clang-analyzer-unix.Malloc): the leaks are what is tested

static void *used(void *block) {
    REQUIRE(block != NULL && block != MAP_FAILED);
    __asm__ volatile("" : : "r"(block) : "memory");
    return block;
}

#define SITE(name, allocation)                                                                     \
    KEEP static void *name(size_t bytes) {                                                         \
        return used(allocation);                                                                   \
    }
SITE(grid, malloc(bytes))
SITE(zeroed, calloc(bytes / 8, 8))
SITE(aligned, aligned_alloc(64, bytes))
SITE(scratch, malloc(bytes))
SITE(late_buffer, malloc(bytes))
SITE(forgotten, malloc(bytes)) /* the leaking line */
SITE(steady, malloc(bytes))
SITE(mapping, mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0))

KEEP static void *stretched(void *block, size_t bytes) {
    return used(realloc(block, bytes));
}

KEEP static void *page_aligned(size_t bytes) {
    void *block = NULL;
    REQUIRE(posix_memalign(&block, PAGE, bytes) == 0);
    return used(block);
}

/* The peak is 8 + 4 + 2 + 1 + 3 MiB, and 4,000 bytes. */
static void known(char **arguments) {
    (void)arguments;
    for (int i = 0; i < 1000; i++)
        free(scratch(100));
    for (int i = 0; i < 100; i++)
        forgotten(40);
    void *growing = NULL;
    for (size_t mib = 1; mib <= 3; mib++)
        growing = stretched(growing, mib * MIB);
    void *blocks[] = {grid(8UL * MIB), zeroed(4UL * MIB), aligned(2UL * MIB), page_aligned(MIB),
                      growing};
    for (size_t i = 0; i < 5; i++)
        free(blocks[i]);
    free(late_buffer(16UL * MIB));
}

/* Of 16 pages, the middle 4 and the last 2 are given back. A child has a heap of its own. */
static void mappings(char **arguments) {
    (void)arguments;
    char *pages = mapping(16UL * PAGE);
    munmap(pages + 6L * PAGE, 4UL * PAGE);
    munmap(pages + 14L * PAGE, 2UL * PAGE);
    void *inherited = grid(1000);
    if (fork() == 0) {
        free(inherited);
        forgotten(77);
        exit(0);
    }
    wait(NULL);
    free(inherited);
}

/*
 * 128 MB each from blocks of 32, 1,000 and 40,000 bytes, by turns. The first are freed elsewhere.
 */
static void *interleave(void *kept) {
    for (size_t round = 0; round < 1600; round++) {
        for (size_t i = 0; i < 1250; i++)
            ((void **)kept)[round * 1250 + i] = grid(32);
        for (size_t i = 0; i < 40; i++)
            free(scratch(1000));
        forgotten(40000);
    }
    return NULL;
}

static void many(char **arguments) {
    (void)arguments;
    enum { EACH = 2000000 };
    static void *kept[2][EACH];
    pthread_t threads[2];
    for (size_t i = 0; i < 2; i++)
        pthread_create(&threads[i], NULL, interleave, kept[i]);
    for (size_t i = 0; i < 2; i++) {
        pthread_join(threads[i], NULL);
        for (size_t block = 0; block < EACH; block++)
            free(kept[i][block]);
    }
}

/*
 * 40 events, in each of which "tracking" leaks 100,000 bytes. With an argument it is then killed.
 */
static void events(char **arguments) {
    void *table = steady(5UL * MIB);
    perflow_snapshot("set up");
    perflow_region_begin("run");
    for (int event = 0; event < 40; event++) {
        perflow_region_begin("event");
        perflow_region_begin("fit");
        free(scratch(200000));
        BURN(0.01);
        perflow_region_end("fit");
        perflow_region_begin("tracking");
        memset(forgotten(100000), 1, 100000);
        perflow_region_end("event"); /* which ends "tracking" too */
        perflow_region_end("never begun");
    }
    perflow_snapshot("done");
    if (arguments[0])
        raise(SIGKILL);
    perflow_region_end("run");
    free(table);
}

/* Leaks a MiB for each file that appears, and answers each with another. */
static void on_demand(char **arguments) {
    for (; *arguments; arguments += 2) {
        forgotten(MIB);
        close(creat(arguments[0], 0600));
        while (access(arguments[1], F_OK) != 0)
            usleep(10000);
    }
}

static char global_table[300 * PAGE];

KEEP static void touch(char *start, size_t pages) {
    for (size_t page = 0; page < pages; page++)
        ((volatile char *)start)[page * PAGE] = 1; /* the touching line */
}

static void touches(char **arguments) {
    (void)arguments;
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
    char *block = grid(1000UL * PAGE);
    touch(block, 1000);
    touch(global_table, 300);
    free(block);
}

KEEP static void overrun(void) {
    volatile char *block = scratch(10);
    for (int i = 0; i < 3; i++)
        block[10] = 1;
    free((void *)block);
}

static void errs(char **arguments) {
    overrun();
    known(arguments);
}

// NOLINTEND(clang-analyzer-unix.Malloc)

#ifdef WITH_MPI
#include <mpi.h>

static void in_ranks(char **arguments) {
    MPI_Init(NULL, NULL);
    errs(arguments);
    MPI_Finalize();
}
#else
static void in_ranks(char **arguments) {
    errs(arguments);
}
#endif

MAIN(CASE(known), CASE(mappings), CASE(many), CASE(events), CASE(on_demand), CASE(touches),
     CASE(errs), CASE(in_ranks))
