/* libgomp has no interface for tools, so its entry points are wrapped. */
#include "base/objects.h"
#include "calls/forwarding.h"
#include "process/state.h"
#include "sources/openmp/regions.h"
#include "sources/openmp/tasks.h"
#include "unwind/machine.h"

#include <link.h>
#include <stdlib.h>

typedef uintptr_t word;

// clang-format off
/* An entry is a function and its symbol version in libgomp. */

/* Each takes the outlined function and its data first. */
#define REGIONS(X)                                                                                 \
    X(parallel, "4.0") X(parallel_reductions, "5.0") X(parallel_sections, "4.0")                   \
    X(parallel_loop_static, "4.0") X(parallel_loop_dynamic, "4.0") X(parallel_loop_guided, "4.0")  \
    X(parallel_loop_runtime, "4.0") X(parallel_loop_nonmonotonic_dynamic, "4.5")                   \
    X(parallel_loop_nonmonotonic_guided, "4.5") X(parallel_loop_nonmonotonic_runtime, "5.0")       \
    X(parallel_loop_maybe_nonmonotonic_runtime, "5.0")
/* Those of GCC before 4.9. The caller runs its own part, and then GOMP_parallel_end. */
#define STARTS(X)                                                                                  \
    X(parallel_start, "1.0") X(parallel_sections_start, "1.0")                                     \
    X(parallel_loop_static_start, "1.0") X(parallel_loop_dynamic_start, "1.0")                     \
    X(parallel_loop_guided_start, "1.0") X(parallel_loop_runtime_start, "1.0")
#define BARRIERS(X)                                                                                \
    X(barrier, "1.0") X(barrier_cancel, "4.0") X(loop_end, "1.0") X(loop_end_cancel, "4.0")        \
    X(sections_end, "1.0") X(sections_end_cancel, "4.0") X(single_copy_start, "1.0")               \
    X(single_copy_end, "1.0") X(taskwait, "2.0") X(taskwait_depend, "5.0") X(taskgroup_end, "4.0")
#define LOCKS(X)                                                                                   \
    X(critical_start, "1.0") X(critical_name_start, "1.0") X(ordered_start, "1.0")
#define TASKS(X)                                                                                   \
    X(task, "2.0") X(taskloop, "4.5") X(taskloop_ull, "4.5")
#define ALL(X)                                                                                     \
    REGIONS(X) STARTS(X) BARRIERS(X) LOCKS(X) TASKS(X) X(parallel_end, "1.0")
// clang-format on

#define NUMBER(name, version) CALL_##name,
enum { ALL(NUMBER) TEAM_SIZE, CALLS };

#define NAME(name, version) "GOMP_" #name,
static const char names[CALLS][48] = {ALL(NAME) "omp_get_num_threads"};

static const char *name_of(unsigned number) {
    return names[number];
}

static void *linked[CALLS];
static struct pf_family family = {CALLS, name_of, linked, NULL};

/* The outlined function that this thread is in. */
static PF_THREAD_LOCAL word outlined;

static void *next(unsigned number, word caller) {
    void *function = pf_route(&family, number, caller);
    if (!function)
        abort(); /* as the loader would have, for a symbol that nothing defines */
    return function;
}

/* An outlined function that ends in a barrier jumps to it, which then returns into this library. */
static word real_caller(void *return_address) {
    /* Our ELF header comes before our code, and our dynamic section after it. */
    extern const char __ehdr_start[] PF_HIDDEN;
    word address = pf_code_address((word)return_address);
    return address >= (word)__ehdr_start && address < (word)_DYNAMIC ? outlined : address;
}

/* libomp has these entry points too, and reports through OMPT. */
static bool is_ours_to_time(const void *function) {
    static word checked; /* with the answer in its top bit */
    const word yes = (word)1 << 63;
    word known = PF_LOAD(checked);
    if ((known & ~yes) != (word)function) {
        struct pf_object runtime;
        bool is_libomp = pf_object_at((word)function, &runtime) &&
                         pf_object_symbol(&runtime, "__kmpc_fork_call");
        known = (word)function | (is_libomp ? 0 : yes);
        PF_STORE(checked, known);
    }
    return pf_records_openmp && known & yes;
}

struct region {
    word reductions; /* GOMP_parallel_reductions reads the data's first word */
    void (*function)(void *);
    void *data;
    const word *leader;
    int (*team_size)(void);
};

static struct region region_of(word function, word data) {
    return (struct region){0, (void (*)(void *))function, (void *)data, &outlined,
                           next(TEAM_SIZE, function)};
}

static void run_part(void *data) {
    const struct region region = *(const struct region *)data;
    const word outer = outlined;
    outlined = (word)region.function;
    pf_region_enter(outlined, region.leader == &outlined ? (unsigned)region.team_size() : 0);
    region.function(region.data);
    pf_region_switch(PF_AT_BARRIER);
    outlined = outer;
}

#define PARAMETERS word function, word data, word c, word d, word e, word f, word g, word h
typedef word entry(word, word, word, word, word, word, word, word);

static word run_region(unsigned number, PARAMETERS) {
    entry *real = next(number, function);
    if (!is_ours_to_time(next(CALL_parallel_end, function))) {
        pf_region_passed_on = function;
        return real(function, data, c, d, e, f, g, h);
    }
    struct region region = region_of(function, data);
    if (number == CALL_parallel_reductions)
        region.reductions = *(const word *)data;
    word result = real((word)run_part, (word)&region, c, d, e, f, g, h);
    pf_region_leave(true);
    return result;
}

enum { MOST_STARTED = 4 };
static PF_THREAD_LOCAL struct {
    unsigned depth;
    unsigned timed; /* a bit for each level */
    struct region regions[MOST_STARTED];
} started;

static void start_region(unsigned number, PARAMETERS) {
    entry *real = next(number, function);
    const unsigned level = started.depth++;
    if (level >= MOST_STARTED || !is_ours_to_time(next(CALL_parallel_end, function))) {
        pf_region_passed_on = level < MOST_STARTED ? function : 0;
        real(function, data, c, d, e, f, g, h);
        return;
    }
    struct region *region = &started.regions[level];
    *region = region_of(function, data);
    started.timed |= 1U << level;
    real((word)run_part, (word)region, c, d, e, f, g, h);
    pf_region_enter(function, (unsigned)region->team_size());
}

static void end_region(void *return_address) {
    const unsigned level = started.depth - 1;
    const bool timed = level < MOST_STARTED && started.timed >> level & 1;
    void (*real)(void) = next(CALL_parallel_end, timed ? (word)started.regions[level].function
                                                       : real_caller(return_address));
    if (timed)
        pf_region_switch(PF_AT_BARRIER);
    real();
    started.depth -= started.depth > 0;
    if (timed) {
        started.timed &= ~(1U << level);
        pf_region_leave(true);
    }
}

static word wait_in(unsigned number, enum pf_openmp_mode mode, void *return_address,
                    word argument) {
    word (*real)(word) = next(number, real_caller(return_address));
    if (!outlined && !started.timed)
        return real(argument);
    enum pf_openmp_mode before = pf_region_switch(mode);
    word result = real(argument);
    pf_region_switch(before);
    return result;
}

void pf_task_run(void (*function)(void *), void *data) {
    const word outer = outlined;
    outlined = (word)function;
    enum pf_openmp_mode before = pf_region_switch(PF_WORKING);
    function(data);
    pf_region_switch(before);
    outlined = outer;
}

#define DEFINE_REGION(symbol, name)                                                                \
    PF_EXPORT word symbol(PARAMETERS) {                                                            \
        return run_region(CALL_##name, function, data, c, d, e, f, g, h);                          \
    }
#define DEFINE_START(symbol, name)                                                                 \
    PF_EXPORT void symbol(PARAMETERS) {                                                            \
        start_region(CALL_##name, function, data, c, d, e, f, g, h);                               \
    }
#define DEFINE_END(symbol, name)                                                                   \
    PF_EXPORT void symbol(void) {                                                                  \
        end_region(__builtin_return_address(0));                                                   \
    }
#define DEFINE_WAIT(symbol, name, mode)                                                            \
    PF_EXPORT word symbol(word argument) {                                                         \
        return wait_in(CALL_##name, mode, __builtin_return_address(0), argument);                  \
    }
#define DEFINE_BARRIER(symbol, name) DEFINE_WAIT(symbol, name, PF_AT_BARRIER)
#define DEFINE_LOCK(symbol, name) DEFINE_WAIT(symbol, name, PF_AT_LOCK)
/* A taskloop without `nogroup` waits for its tasks. */
#define DEFINE_TASK(symbol, name)                                                                  \
    PF_EXPORT void symbol(PARAMETERS, word i, word j, word k) {                                    \
        void (*real)(word, word, word, word, word, word, word, word, word, word, word) =           \
            next(CALL_##name, function);                                                           \
        word thunk = outlined || started.timed ? pf_task_thunk(function) : function;               \
        bool waits = CALL_##name != CALL_task && thunk != function;                                \
        enum pf_openmp_mode before = waits ? pf_region_switch(PF_AT_BARRIER) : PF_WORKING;         \
        real(thunk, data, c, d, e, f, g, h, i, j, k);                                              \
        if (waits)                                                                                 \
            pf_region_switch(before);                                                              \
    }

/*
 * Each wrapper is exported twice. optional_symbols.c hides the plain name in a program that starts
 * without OpenMP. The second is for a library that is loaded later with its libgomp: it has
 * libgomp's version, so dlsym and weak references skip it. The linker would drop one of two mere
 * aliases.
 */
#define WRAP(DEFINE, name, version)                                                                \
    DEFINE(GOMP_##name, name)                                                                      \
    DEFINE(pf_wrapped_GOMP_##name, name)                                                           \
    __asm__(".symver pf_wrapped_GOMP_" #name ",GOMP_" #name "@GOMP_" version);
#define WRAP_REGION(name, version) WRAP(DEFINE_REGION, name, version)
#define WRAP_START(name, version) WRAP(DEFINE_START, name, version)
#define WRAP_BARRIER(name, version) WRAP(DEFINE_BARRIER, name, version)
#define WRAP_LOCK(name, version) WRAP(DEFINE_LOCK, name, version)
#define WRAP_TASK(name, version) WRAP(DEFINE_TASK, name, version)

REGIONS(WRAP_REGION)
STARTS(WRAP_START)
BARRIERS(WRAP_BARRIER)
LOCKS(WRAP_LOCK)
TASKS(WRAP_TASK)
WRAP(DEFINE_END, parallel_end, "1.0")
