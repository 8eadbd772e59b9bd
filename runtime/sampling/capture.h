/* The one way to take a stack and store its path, for samples and for every source. */
#pragma once

#include "interpreters/walk.h"
#include "spool/stacks.h"

/*
 * One thread's working memory. A walk that a sample may interrupt needs another than the sampler's.
 */
struct pf_capture {
    struct pf_path_memo memo;
    struct pf_unwinder unwinder;
    /* These pages are touched only in an interpreter. */
    struct pf_script_thread thread;
    struct pf_script_walk scripts;
};

enum pf_capture_kind {
    /* The leaf is kept apart from the stored path, since a sample can land on any instruction. */
    PF_CAPTURE_SAMPLE,
    /*
     * The path ends at the call of a wrapper: the runtime's frames and its library's are dropped.
     */
    PF_CAPTURE_WRAPPED_CALL,
};

struct pf_stack {
    uint64_t leaf;
    uint32_t path; /* a node of the spool's stacks, or 0 */
    enum pf_stack_status status;
};

/* For the calling thread. Safe in a signal handler. */
struct pf_stack pf_capture_stack(struct pf_capture *capture, const ucontext_t *context,
                                 enum pf_capture_kind kind);
