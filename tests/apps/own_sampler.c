/* Samples its own accesses through perflow.h. Each case checks itself. */
#include "cases.h"

#include <perflow.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PAGES = 1000, PARTS = 5 };

static size_t page;
static char *memory;
static size_t pages_of_part = PAGES;
static long seen[PARTS], strays;
static pthread_t main_thread;
static pthread_barrier_t barrier;
static pthread_mutex_t hold = PTHREAD_MUTEX_INITIALIZER;

static void note(const struct perflow_sample *sample, void *data) {
    const uint64_t part = (sample->address - (uintptr_t)memory) / page / pages_of_part;
    pthread_mutex_lock(&hold);
    if (part < PARTS)
        seen[part]++;
    strays += data != seen || pthread_equal(pthread_self(), main_thread) || sample->period != 1 ||
              sample->kind != PERFLOW_SAMPLE_PAGE_FAULT || !sample->ip || !sample->tid;
    pthread_mutex_unlock(&hold);
}

static void touch(size_t part) {
    for (size_t i = 0; i < pages_of_part; i++)
        ((volatile char *)memory)[(part * pages_of_part + i) * page] = 1;
}

static perflow_sampler *prepared(void) {
    page = (size_t)sysconf(_SC_PAGESIZE);
    main_thread = pthread_self();
    const size_t bytes = PARTS * pages_of_part * page;
    memory = (char *)mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(memory, bytes, MADV_NOHUGEPAGE);
    perflow_sampler *sampler = perflow_sampler_create(note, seen);
    REQUIRE(perflow_sampler_set_period(sampler, 100) == 0);
    REQUIRE(perflow_sampler_set_latency(sampler, 30) == 0);
    return sampler;
}

static void *older(void *unused) {
    pthread_barrier_wait(&barrier);
    touch(2);
    return unused;
}

static void *younger(void *unused) {
    touch(3);
    return unused;
}

static void region(char **arguments) {
    (void)arguments;
    perflow_sampler *sampler = prepared();
    pthread_t threads[2];
    pthread_barrier_init(&barrier, NULL, 2);
    pthread_create(&threads[0], NULL, older, NULL);
    touch(0);
    REQUIRE(perflow_sampler_start(sampler) == 0);
    if (perflow_sampler_kind(sampler) == PERFLOW_SAMPLE_LOAD)
        exit(77);
    touch(1);
    pthread_barrier_wait(&barrier);
    pthread_create(&threads[1], NULL, younger, NULL);
    pthread_join(threads[0], NULL);
    pthread_join(threads[1], NULL);
    if (fork() == 0) {
        touch(4);
        perflow_sampler_destroy(sampler);
        _exit(0);
    }
    int status = 1;
    REQUIRE(wait(&status) > 0 && status == 0);
    REQUIRE(perflow_sampler_stop(sampler) == 0);
    printf("%ld %ld %ld %ld %ld\n", seen[0], seen[1], seen[2], seen[3], seen[4]);
    REQUIRE(perflow_sampler_start(sampler) == 0);
    touch(4);
    REQUIRE(perflow_sampler_lost(sampler) == 0);
    perflow_sampler_destroy(sampler);
    printf("%ld %ld\n", seen[4], strays);
}

/* The callback is held up until the region is over, so most samples find the rings full. */
static void overflow(char **arguments) {
    (void)arguments;
    pages_of_part = 30000;
    perflow_sampler *sampler = prepared();
    REQUIRE(perflow_sampler_start(sampler) == 0);
    if (perflow_sampler_kind(sampler) == PERFLOW_SAMPLE_LOAD)
        exit(77);
    pthread_mutex_lock(&hold);
    touch(0);
    pthread_mutex_unlock(&hold);
    REQUIRE(perflow_sampler_stop(sampler) == 0);
    printf("%ld %llu\n", seen[0], (unsigned long long)perflow_sampler_lost(sampler));
}

static void misuse(char **arguments) {
    (void)arguments;
    perflow_sampler *sampler = prepared();
    REQUIRE(!perflow_sampler_create(NULL, NULL) && errno == EINVAL);
    REQUIRE(perflow_sampler_set_period(sampler, 0) == -1 && errno == EINVAL);
    REQUIRE(perflow_sampler_stop(sampler) == -1 && errno == EINVAL);
    const int first_free = dup(0);
    close(first_free);
    REQUIRE(perflow_sampler_start(sampler) == 0);
    REQUIRE(perflow_sampler_start(sampler) == -1 && errno == EBUSY);
    perflow_sampler_destroy(sampler);
    REQUIRE(dup(0) == first_free);
}

static void denied(char **arguments) {
    (void)arguments;
    perflow_sampler *sampler = prepared();
    REQUIRE(perflow_sampler_start(sampler) == -1 && (errno == EACCES || errno == EPERM));
    REQUIRE(perflow_sampler_kind(sampler) == PERFLOW_SAMPLE_NONE);
    perflow_sampler_destroy(sampler);
}

MAIN(CASE(region), CASE(overflow), CASE(misuse), CASE(denied))
