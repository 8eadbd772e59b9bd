#include "calls/pauses.h"

#include "base/signal_mask.h"
#include "base/system.h"
#include "sampling/threads.h"
#include "spool/spool.h"

#include <errno.h>

enum { SHORTEST_NS = 200 * 1000 };

void pf_pause_record(uint64_t began_ns, uint64_t ended_ns) {
    struct pf_sampler *sampler = pf_this_sampler();
    if (ended_ns - began_ns < SHORTEST_NS || !sampler)
        return;
    int saved = errno;
    uint64_t mask = pf_signals_block();
    if (PF_TRY_LOCK(sampler->busy)) {
        struct pf_pause *pause = sampler->running ? pf_spool_claim(PF_SECTION_PAUSE) : NULL;
        if (pause) {
            *pause = (struct pf_pause){began_ns, ended_ns, .thread = (uint16_t)sampler->number};
            ucontext_t context = {0};
            PF_CAPTURE_CONTEXT(context);
            const struct pf_stack stack =
                pf_capture_stack(&sampler->capture, &context, PF_CAPTURE_SAMPLE);
            pause->leaf = stack.leaf;
            pause->caller = stack.path;
            PF_STORE(pause->status, (uint16_t)stack.status);
        }
        PF_UNLOCK(sampler->busy);
    }
    pf_signals_restore(mask);
    errno = saved;
}
