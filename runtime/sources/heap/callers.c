#include "sources/heap/callers.h"

#include "calls/timing.h"
#include "sampling/threads.h"

/* Apart from the sampler's, so that a sample may interrupt a walk and no signal need be blocked. */
struct pf_heap_thread {
    ucontext_t context;
    struct pf_capture capture;
};

static PF_THREAD_LOCAL struct pf_heap_thread *bounded; /* the one that knows this thread's stack */

uint32_t pf_heap_callers(void) {
    struct pf_timed_thread *timed = pf_timed_thread();
    if (timed && !timed->heap)
        timed->heap = pf_allocate(sizeof *timed->heap);
    struct pf_heap_thread *thread = timed ? timed->heap : NULL;
    if (!thread)
        return 0;
    if (bounded != thread) {
        const struct pf_sampler *sampler = pf_this_sampler();
        thread->capture.unwinder.bounds =
            sampler ? sampler->capture.unwinder.bounds : (struct pf_stack_bounds){0};
        bounded = thread;
    }
    PF_CAPTURE_CONTEXT(thread->context);
    return pf_capture_stack(&thread->capture, &thread->context, PF_CAPTURE_WRAPPED_CALL).path;
}
