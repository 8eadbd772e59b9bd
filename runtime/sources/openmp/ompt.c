/* LLVM's and Intel's OpenMP runtimes report through OMPT. The numbers are the OpenMP standard's. */
#include "base/environment.h"
#include "base/objects.h"
#include "calls/timing.h"
#include "process/state.h"
#include "sources/openmp/regions.h"

enum {
    ON_PARALLEL_BEGIN = 3,
    ON_TASK_SCHEDULE = 6,
    ON_IMPLICIT_TASK = 7,
    ON_SYNC_REGION_WAIT = 16,
    ON_MUTEX_ACQUIRE = 26,
    ON_MUTEX_ACQUIRED = 27,
    SCOPE_BEGIN = 1,
    TASK_INITIAL = 1,
};

/* What we keep in a task's ompt_data_t. */
enum { IS_WAITING = 1, LEADS = 2 };

static PF_THREAD_LOCAL uint64_t lock_wanted;

static void on_parallel_begin(void *task, const void *frame, uint64_t *parallel, unsigned wanted,
                              int flags, const void *return_address) {
    (void)task, (void)frame, (void)wanted, (void)flags;
    const uintptr_t site = return_address ? (uintptr_t)return_address - 1 : 0;
    *parallel = pf_region_passed_on ? pf_region_passed_on : site;
    pf_region_passed_on = 0;
}

static void on_implicit_task(int endpoint, const uint64_t *parallel, uint64_t *task, unsigned team,
                             unsigned index, int flags) {
    if (flags & TASK_INITIAL)
        return;
    if (endpoint == SCOPE_BEGIN) {
        *task = index == 0 ? LEADS : 0;
        pf_region_enter(parallel ? *parallel : 0, index == 0 ? team : 0);
    } else {
        pf_region_leave(task && *task & LEADS);
    }
}

static void on_wait(int kind, int endpoint, void *parallel, uint64_t *task, const void *code) {
    (void)kind, (void)parallel, (void)code;
    if (task)
        *task = (*task & LEADS) | (endpoint == SCOPE_BEGIN ? IS_WAITING : 0);
    pf_region_switch(endpoint == SCOPE_BEGIN ? PF_AT_BARRIER : PF_WORKING);
}

static void on_task_schedule(void *prior, int status, const uint64_t *next) {
    (void)prior, (void)status;
    if (next)
        pf_region_switch(*next & IS_WAITING ? PF_AT_BARRIER : PF_WORKING);
}

/* A test of a lock that fails is followed by nothing, so the wait is booked when it ends. */
static void on_mutex_acquire(void) {
    lock_wanted = pf_ticks();
}

static void on_mutex_acquired(void) {
    pf_region_waited_for_lock(lock_wanted);
}

static int initialize(void *(*look_up)(const char *), int device, void *tool) {
    (void)device, (void)tool;
    int (*set_callback)(int, void *) = look_up("ompt_set_callback");
    if (!set_callback)
        return 0;
    set_callback(ON_PARALLEL_BEGIN, on_parallel_begin);
    set_callback(ON_IMPLICIT_TASK, on_implicit_task);
    set_callback(ON_SYNC_REGION_WAIT, on_wait);
    set_callback(ON_TASK_SCHEDULE, on_task_schedule);
    set_callback(ON_MUTEX_ACQUIRE, on_mutex_acquire);
    set_callback(ON_MUTEX_ACQUIRED, on_mutex_acquired);
    return 1;
}

static void finalize(void *tool) {
    (void)tool;
}

/* A runtime takes one tool, so any that the user chose comes first. Archer does under TSan. */
PF_EXPORT void *ompt_start_tool(unsigned version, const char *runtime) {
    static struct {
        void *initialize, *finalize;
        uint64_t data;
    } ours = {initialize, finalize, 0};
    pf_start();
    void *(*next)(unsigned, const char *) = NULL;
    pf_find_next((const char *const[]){"ompt_start_tool"}, (void **)&next, 1);
    void *theirs = next ? next(version, runtime) : NULL;
    bool yields = pf_getenv("OMP_TOOL_LIBRARIES") || pf_find_symbol("__tsan_init");
    return theirs || yields || !pf_records_openmp ? theirs : &ours;
}
