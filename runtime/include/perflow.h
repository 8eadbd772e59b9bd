/*
 * Markers for PerFlow: named regions, and snapshots of the heap. For C and C++.
 *
 *     perflow_region_begin("solve");  ...  perflow_region_end("solve");
 *     PERFLOW_REGION("solve");            // in C++: until the end of the scope
 *     perflow_snapshot("after set-up");
 *
 * There is nothing to link, and without PerFlow they do nothing. You may copy this file.
 */
#ifndef PERFLOW_H
#define PERFLOW_H

#include <errno.h>
#include <signal.h>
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
