/* A thread of the job as the unwinder's address space. All processes share one cache of rules. */
#pragma once

#include "maps.h"
#include "unwind/address_space.h"

struct remote_space {
    struct pf_address_space space;
    struct thread *thread;
    /* A copy of the stack from `sp` on, and the frame pointer that goes with it. */
    const unsigned char *copy;
    size_t length;
    uintptr_t sp, fp;
    bool may_read_live; /* outside the copy and the binaries */
    bool went_beyond;   /* a read needed the stack above the copy */
};

/* The result lasts until the next call. */
struct remote_space *remote_space_of(struct thread *thread, const void *copy, size_t length,
                                     uintptr_t sp);

/* Has the binary of a stored frame copied, if it needs that. */
void remote_space_keep(uint64_t frame);
