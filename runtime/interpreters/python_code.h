/* The memory in which a stack's Python frames are named. Safe in a signal handler. */
#pragma once

#include "interpreters/peek.h"
#include "spool/format.h"

enum { PF_CODE_BATCH = 64, PF_CODE_HEAD_BYTES = 168, PF_NAME_BYTES = 128, PF_FILE_BYTES = 256 };

/* What a walk reads of a frame. */
struct pf_python_frame {
    uintptr_t code;
    uintptr_t instruction; /* as the frame has it */
    int32_t copy;          /* of the bytecode that it runs */
};

/* A walk's working memory. Code objects lie all over the heap, so a batch is copied at once. */
struct pf_python_batch {
    struct pf_python_frame frames[PF_MAX_DEPTH];
    struct iovec pieces[2 * PF_CODE_BATCH];
    unsigned char heads[PF_CODE_BATCH][PF_CODE_HEAD_BYTES];
    unsigned char texts[PF_CODE_BATCH * (PF_NAME_BYTES + PF_FILE_BYTES)];
};
