#include "heap/callers.h"

#include "core/threads.h"
#include "core/workers.h"

/* Apart from the sampler's, so that a sample may interrupt a walk and no signal need be blocked. */
struct pf_heap_thread {
    ucontext_t context;
    struct pf_unwinder unwinder;
    struct pf_path_memo memo;
};

static PF_THREAD_LOCAL struct pf_heap_thread *bounded; /* the one that knows this thread's stack */

/* The depth after the frames from `depth` on that are in one module. */
static unsigned past_module(const struct pf_unwinder *unwinder, unsigned depth) {
    const uint64_t module = unwinder->frames[depth] >> PF_ADDRESS_BITS;
    while (depth < unwinder->depth && unwinder->frames[depth] >> PF_ADDRESS_BITS == module)
        depth++;
    return depth;
}

uint32_t pf_heap_callers(void) {
    struct pf_worker *worker = pf_worker();
    if (worker && !worker->heap)
        worker->heap = pf_allocate(sizeof *worker->heap);
    struct pf_heap_thread *thread = worker ? worker->heap : NULL;
    if (!thread)
        return 0;
    struct pf_unwinder *unwinder = &thread->unwinder;
    if (bounded != thread) {
        const struct pf_sampler *sampler = pf_this_sampler();
        unwinder->bounds = sampler ? sampler->unwinder.bounds : (struct pf_stack_bounds){0};
        bounded = thread;
    }
    PF_CAPTURE_CONTEXT(thread->context);
    pf_unwind(unwinder, &thread->context);
    unsigned first = past_module(unwinder, 0); /* the runtime's own, and then the wrappers' */
    first = first < unwinder->depth ? past_module(unwinder, first) : first;
    uint32_t node = 0;
    pf_stacks_intern(&thread->memo, unwinder->frames + first, unwinder->depth - first, &node);
    return node;
}
