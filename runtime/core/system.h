/*
 * What the runtime asks of the kernel. These go around libc's wrappers, which are cancellation
 * points and which other preloaded libraries intercept. All are safe in a signal handler.
 */
#pragma once

#include <fcntl.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/syscall.h>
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

#ifdef __OPTIMIZE__
#define PF_INLINE static inline __attribute__((always_inline))
#else
#define PF_INLINE static inline
#endif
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

/* A hash whose high bits are good. */
static inline uint64_t pf_mix(uint64_t value) {
    return value * UINT64_C(0x9e3779b97f4a7c15);
}

static inline uint64_t pf_clock(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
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
            syscall(SYS_sched_yield);
}

static inline int pf_tid(void) {
    return (int)syscall(SYS_gettid);
}

static inline int pf_open(const char *path, int flags) {
    return (int)syscall(SYS_openat, AT_FDCWD, path, flags | O_CLOEXEC, 0600);
}

static inline void pf_close(int fd) {
    syscall(SYS_close, fd);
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
        length = syscall(SYS_read, fd, text, size - 1);
        pf_close(fd);
    }
    length = length < 0 ? 0 : length;
    text[length] = '\0';
    return (size_t)length;
}

static inline void *pf_map(void *place, size_t bytes, long flags, long fd) {
    return (void *)syscall(SYS_mmap, place, bytes, (long)(PROT_READ | PROT_WRITE), flags, fd, 0L);
}

static inline void pf_release(void *memory, size_t bytes) {
    syscall(SYS_munmap, memory, bytes);
}

/* Zeroed memory that the program's allocator knows nothing of. */
static inline void *pf_allocate(size_t bytes) {
    void *memory = pf_map(NULL, bytes, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1);
    return memory == MAP_FAILED ? NULL : memory;
}
