/*
 * What every part of the runtime uses: atomics, clocks, files and memory. Safe in a signal handler.
 */
#pragma once

#include "base/syscalls.h"

#include <fcntl.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#define PF_EXPORT __attribute__((visibility("default")))
/* On a variable of another file, it saves loading the address. */
#define PF_HIDDEN __attribute__((visibility("hidden")))
/* The other models may allocate on first use, which a signal handler cannot. */
#define PF_THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))

/* What every sample touches. It finds the TLB cold, so it is kept on as few pages as can be. */
#define PF_HOT __attribute__((hot))
#define PF_HOT_DATA __attribute__((section(".data")))

/*
 * Exports `function` as libc's `name` of one version, such as "2.2.5". Only a call that was linked
 * against libc's function is bound to it. So a library whose own variable or function is named
 * `accept` or `select` keeps it, and dlsym does not find ours. versions.map lists the versions.
 */
#define PF_EXPORT_AS(function, name, version)                                                      \
    __asm__(".symver " #function "," #name "@GLIBC_" version)
/* glibc came to aarch64 in 2.17, so there all older functions have that version. */
#ifdef __x86_64__
#define PF_OLD(version) version
#else
#define PF_OLD(version) "2.17"
#endif
#define PF_OLDEST PF_OLD("2.2.5")

#ifdef __OPTIMIZE__
#define PF_INLINE static inline __attribute__((always_inline))
#else
#define PF_INLINE static inline
#endif
#define PF_LIKELY(condition) __builtin_expect(!!(condition), 1)
#define PF_UNLIKELY(condition) __builtin_expect(!!(condition), 0)

#define PF_LOAD(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)
#define PF_STORE(place, value) __atomic_store_n(&(place), (value), __ATOMIC_RELEASE)
#define PF_ADD(place, value) __atomic_fetch_add(&(place), (value), __ATOMIC_ACQ_REL)
#define PF_SWAP_IF(place, expected, value)                                                         \
    __atomic_compare_exchange_n(&(place), &(expected), (value), false, __ATOMIC_ACQ_REL,           \
                                __ATOMIC_ACQUIRE)
#define PF_TRY_LOCK(flag) (!__atomic_exchange_n(&(flag), true, __ATOMIC_ACQUIRE))
#define PF_UNLOCK(flag) PF_STORE(flag, false)

#define PF_MILLISECOND UINT64_C(1000000)
#define PF_SECOND UINT64_C(1000000000)

static inline uint64_t pf_min(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

static inline uint64_t pf_max(uint64_t a, uint64_t b) {
    return a > b ? a : b;
}

/* A stretch of addresses. */
struct pf_span {
    uint64_t start, end;
};

/* The part of `a` that is in `b`. If there is none, it is an empty span at the end of `b`. */
static inline struct pf_span pf_span_overlap(struct pf_span a, struct pf_span b) {
    const struct pf_span both = {pf_max(a.start, b.start), pf_min(a.end, b.end)};
    return both.start < both.end ? both : (struct pf_span){b.end, b.end};
}

static inline struct pf_span pf_span_first(struct pf_span a, struct pf_span b) {
    return a.start <= b.start ? a : b;
}

/* A hash whose high bits are good. */
static inline uint64_t pf_mix(uint64_t value) {
    return value * UINT64_C(0x9e3779b97f4a7c15);
}

/* clock_gettime: the vDSO's once the runtime has started, and zero once it has stepped aside. */
extern PF_HIDDEN int (*pf_kernel_clock)(clockid_t, struct timespec *);

static inline uint64_t pf_clock(clockid_t clock) {
    struct timespec now;
    pf_kernel_clock(clock, &now);
    return (uint64_t)now.tv_sec * PF_SECOND + (uint64_t)now.tv_nsec;
}

static inline uint64_t pf_now(void) {
    return pf_clock(CLOCK_MONOTONIC);
}

static inline uint64_t pf_nanoseconds(struct timeval time) {
    return (uint64_t)time.tv_sec * PF_SECOND + (uint64_t)time.tv_usec * 1000;
}

/* For brief sections that no signal handler enters. The holder may have lost its CPU. */
static inline void pf_lock(bool *flag) {
    for (unsigned tries = 1; PF_LOAD(*flag) || !PF_TRY_LOCK(*flag); tries++)
        if (tries % 256 == 0)
            pf_syscall(sched_yield);
}

static inline int pf_pid(void) {
    return (int)pf_syscall(getpid);
}

/* Both limits are 0 if they cannot be read. */
static inline struct rlimit pf_limit(int resource) {
    struct rlimit limit = {0};
    pf_syscall(prlimit64, 0, resource, NULL, &limit);
    return limit;
}

static inline int pf_tid(void) {
    return (int)pf_syscall(gettid);
}

static inline int pf_open(const char *path, int flags) {
    return (int)pf_syscall(openat, AT_FDCWD, path, flags | O_CLOEXEC, 0600);
}

static inline void pf_close(int fd) {
    pf_syscall(close, fd);
}

/* Writes the digits, with no NUL after them, and returns their end. */
static inline char *pf_put_number(char *text, uint64_t number, unsigned base) {
    char *end = text + 1;
    for (uint64_t rest = number / base; rest > 0; rest /= base)
        end++;
    for (char *digit = end; digit > text; number /= base)
        *--digit = "0123456789abcdef"[number % base];
    return end;
}

/* Reads the start of a file under /proc, ends it with a NUL, and returns its length. */
static inline size_t pf_read_file(const char *path, char *text, size_t size) {
    long length = 0;
    int fd = pf_open(path, O_RDONLY);
    if (fd >= 0) {
        length = pf_syscall(read, fd, text, size - 1);
        pf_close(fd);
    }
    length = length < 0 ? 0 : length;
    text[length] = '\0';
    return (size_t)length;
}

/* The program has called mlockall with MCL_FUTURE. Weak, as pf_has_stepped_aside is. */
__attribute__((weak, visibility("hidden"))) bool pf_future_is_locked;

static inline void *pf_map(void *place, size_t bytes, long flags, long fd) {
    const int access = PROT_READ | PROT_WRITE;
    if (!PF_LOAD(pf_future_is_locked))
        return (void *)pf_syscall(mmap, place, bytes, access, flags, fd, 0);
    /* The kernel would fill it at once, and count it against the program's `ulimit -l`. */
    void *memory = (void *)pf_syscall(mmap, place, bytes, PROT_NONE, flags, fd, 0);
    if (memory == MAP_FAILED)
        return memory;
    pf_syscall(munlock, memory, bytes);
    if (pf_syscall(mprotect, memory, bytes, access) == 0)
        return memory;
    pf_syscall(munmap, memory, bytes);
    return MAP_FAILED;
}

static inline void pf_release(void *memory, size_t bytes) {
    pf_syscall(munmap, memory, bytes);
}

/* Zeroed memory that the program's allocator knows nothing of. */
static inline void *pf_allocate(size_t bytes) {
    void *memory = pf_map(NULL, bytes, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1);
    return memory == MAP_FAILED ? NULL : memory;
}
