/*
 * Markers for PerFlow: named regions, and snapshots of the heap. For C and C++.
 *
 *     perflow_region_begin("solve");  ...  perflow_region_end("solve");
 *     PERFLOW_REGION("solve");            // in C++: until the end of the scope
 *     perflow_snapshot("after set-up");
 *
 * There is nothing to link, and without PerFlow they do nothing. You may copy this file.
 *
 * It also declares the memory sampler, which is a library: pkg-config --cflags --libs perflow
 */
#ifndef PERFLOW_H
#define PERFLOW_H

#include <errno.h>
#include <signal.h>
#include <stdint.h>
#include <string.h>

enum { PERFLOW_MARKERS_1 = -0x50464c01, PERFLOW_BEGIN = 1, PERFLOW_END = 2, PERFLOW_SNAPSHOT = 3 };

typedef void perflow_marker(int what, const char *name, size_t length);

/*
 * PerFlow wraps `signal`, and answers this number with its entry point. libc refuses it. A weak
 * symbol would not do, since the linker settles those in a program that is not
 * position-independent.
 */
static inline void perflow_mark(int what, const char *name) {
    static void (*entry)(int);
    void (*found)(int) = __atomic_load_n(&entry, __ATOMIC_RELAXED);
    if (!found) {
        int saved = errno;
        found = signal(PERFLOW_MARKERS_1, SIG_DFL);
        errno = saved;
        __atomic_store_n(&entry, found, __ATOMIC_RELAXED);
    }
    if (found && found != SIG_ERR && name)
        ((perflow_marker *)(void (*)(void))found)(what, name, strlen(name));
}

static inline void perflow_region_begin(const char *name) {
    perflow_mark(PERFLOW_BEGIN, name);
}

/* Ends this thread's innermost region of that name, and any that are still open inside it. */
static inline void perflow_region_end(const char *name) {
    perflow_mark(PERFLOW_END, name);
}

/* Records who holds the heap now. It needs --perflow=heap. */
static inline void perflow_snapshot(const char *name) {
    perflow_mark(PERFLOW_SNAPSHOT, name);
}

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTNEXTLINE(performance-enum-size): C cannot choose its size */
enum perflow_sample_kind { PERFLOW_SAMPLE_NONE, PERFLOW_SAMPLE_LOAD, PERFLOW_SAMPLE_PAGE_FAULT };

struct perflow_sample {
    uint64_t ip, address;
    uint64_t time_ns; /* by CLOCK_MONOTONIC */
    uint64_t period;  /* how many accesses it stands for */
    uint64_t source;  /* the kernel's perf_mem_data_src. 0 for a page fault. */
    uint32_t latency; /* in cycles. 0 for a page fault. */
    uint32_t tid, cpu;
    enum perflow_sample_kind kind;
};

/*
 * It runs on a thread of the sampler's, one call at a time, and never in a signal handler. So it
 * may allocate, lock and print. Its own accesses are not sampled.
 */
typedef void perflow_sample_callback(const struct perflow_sample *sample, void *data);

/* Use each from one thread at a time. */
typedef struct perflow_sampler perflow_sampler;

/* NULL, with errno set, if it fails. */
perflow_sampler *perflow_sampler_create(perflow_sample_callback *callback, void *data);

/* These four return 0, or -1 with errno set. The settings are for loads, from the next start on. */
int perflow_sampler_set_period(perflow_sampler *sampler, uint64_t loads);
int perflow_sampler_set_latency(perflow_sampler *sampler, uint64_t least_cycles);
/*
 * Samples the threads that exist, and those that the calling thread starts. Where the CPU cannot
 * sample loads, it takes every page fault. EACCES means that perf events are denied.
 */
int perflow_sampler_start(perflow_sampler *sampler);
/* When it returns, the callback has had every sample. The sampler can then start again. */
int perflow_sampler_stop(perflow_sampler *sampler);

/* What the latest start chose, if it succeeded. */
enum perflow_sample_kind perflow_sampler_kind(const perflow_sampler *sampler);
/* Up to the latest stop: the samples that came faster than the callback took them. */
uint64_t perflow_sampler_lost(const perflow_sampler *sampler);
/* Stops it first, if need be. Not from the callback. */
void perflow_sampler_destroy(perflow_sampler *sampler);

#ifdef __cplusplus
}

namespace perflow {
/* `name` must last as long as it does. */
class Region {
  public:
    explicit Region(const char *name) : name_(name) {
        perflow_region_begin(name);
    }
    ~Region() {
        perflow_region_end(name_);
    }
    Region(const Region &) = delete;
    Region &operator=(const Region &) = delete;

  private:
    const char *name_;
};
} // namespace perflow

#define PERFLOW_JOIN_(a, b) a##b
#define PERFLOW_JOIN(a, b) PERFLOW_JOIN_(a, b)
#define PERFLOW_REGION(name) ::perflow::Region PERFLOW_JOIN(perflow_region_, __LINE__)(name)
#endif

#endif
