/* Times a file call, and counts it. Safe in a signal handler. */
#include "io/hooks.h"

#include "core/lifecycle.h"
#include "core/pauses.h"
#include "core/workers.h"
#include "io/files.h"
#include "spool/spool.h"

#include <errno.h>

enum { SIZE_CLASSES = 12 };

static bool begin(struct pf_io_call *call) {
    const bool is_file_call = call->kind != PF_FILE_SLEEP;
    struct pf_worker *worker =
        pf_recording.waits || (pf_recording.io && is_file_call) ? pf_worker() : NULL;
    if (!worker || pf_guard_holds(&worker->io_guard, call->frame))
        return false;
    /* Outside MPI-IO, the files that an MPI library opens are its own business. */
    const bool in_mpi = pf_guard_holds(&worker->mpi_guard, call->frame);
    if (in_mpi && !(worker->record->is_file && pf_recording.io && is_file_call))
        return false;
    pf_guard_set(&worker->io_guard, call->frame);
    call->worker = worker;
    call->switched = pf_recording.io && is_file_call && !in_mpi;
    call->file = NULL;
    if (pf_recording.io && is_file_call && !call->path) {
        int saved = errno;
        call->file = pf_file_of_descriptor(call->fd, call->is_stdio);
        errno = saved;
        call->switched &= call->file != NULL;
    }
    if (call->switched) {
        pf_worker_switch(worker, PF_STATE_IO);
        call->began_ticks = worker->record->edge_ticks;
    } else if (call->file || (pf_recording.io && call->path) || pf_recording.waits) {
        call->began_ticks = pf_ticks();
    } else {
        worker->io_guard.frame = NULL;
        return false;
    }
    return true;
}

static void add(uint64_t *total, uint64_t amount) {
    __atomic_fetch_add(total, amount, __ATOMIC_RELAXED);
}

static void count(const struct pf_io_call *call, int64_t amount, int error, uint64_t ticks) {
    struct pf_file *file = call->file;
    if (call->path && call->kind == PF_FILE_OPEN && amount >= 0)
        file = pf_file_of_descriptor((int)amount, call->is_stdio);
    else if (call->path && (amount >= 0 || error != EFAULT))
        /* With AT_EMPTY_PATH, the descriptor is the file. */
        file = *call->path ? pf_file_of_path(call->fd, call->path, amount >= 0, call->is_stdio)
                           : pf_file_of_descriptor(call->fd, call->is_stdio);
    if (!file)
        return;
    add(&file->calls[call->kind], 1);
    add(&file->ticks[call->kind], ticks);
    if (call->kind > PF_FILE_WRITE)
        return;
    const uint64_t bytes = amount > 0 ? (uint64_t)amount : 0;
    const unsigned size = bytes <= 4 ? 0 : (63 - (unsigned)__builtin_clzll(bytes - 1)) / 2;
    add(&file->bytes[call->kind], bytes);
    add(&file->sizes[(size_t)call->kind * SIZE_CLASSES + pf_min(size, SIZE_CLASSES - 1)], 1);
}

static void end(struct pf_io_call *call, int64_t amount) {
    int saved = errno;
    struct pf_worker *worker = call->worker;
    uint64_t ticks = call->switched ? pf_worker_switch(worker, PF_STATE_OUTSIDE)
                                    : pf_ticks_between(call->began_ticks, pf_ticks());
    if (pf_recording.io && call->kind != PF_FILE_SLEEP)
        count(call, amount, saved, ticks);
    if (pf_recording.waits && worker->record->state != PF_STATE_MPI)
        pf_pause_record(call->began_ticks, call->began_ticks + ticks);
    worker->io_guard.frame = NULL;
    errno = saved;
}

PF_EXPORT const struct pf_io_hooks *perflow_io_hooks(void) {
    static const struct pf_io_hooks hooks = {PF_IO_HOOKS_VERSION, begin, end, pf_files_forget};
    pf_start();
    if (pf_recording.calls)
        pf_spool_process()->flags |= PF_PROCESS_IO_WRAPPED;
    return &hooks;
}
