/* Times a file call, and counts it. Safe in a signal handler. */
#include "sources/io/hooks.h"

#include "calls/pauses.h"
#include "calls/timing.h"
#include "process/state.h"
#include "sources/io/files.h"
#include "sources/io/source.h"
#include "spool/spool.h"

#include <errno.h>

enum { SIZE_CLASSES = 12 };

static bool begin(struct pf_io_call *call) {
    const bool is_file_call = call->kind != PF_FILE_SLEEP;
    struct pf_timed_thread *timed =
        pf_io_recording.pauses || (pf_io_recording.files && is_file_call) ? pf_timed_thread()
                                                                          : NULL;
    if (!timed || pf_guard_holds(&timed->io_guard, call->frame))
        return false;
    /* Outside MPI-IO, the files that an MPI library opens are its own business. */
    const bool in_mpi = pf_guard_holds(&timed->mpi_guard, call->frame);
    if (in_mpi && !(timed->record->is_file && pf_io_recording.files && is_file_call))
        return false;
    pf_guard_set(&timed->io_guard, call->frame);
    call->timed = timed;
    call->switched = pf_io_recording.files && is_file_call && !in_mpi;
    call->file = NULL;
    if (pf_io_recording.files && is_file_call && !call->path) {
        int saved = errno;
        call->file = pf_file_of_descriptor(call->fd, call->is_stdio);
        errno = saved;
        call->switched &= call->file != NULL;
    }
    if (call->switched) {
        pf_timing_switch(timed, PF_STATE_IO);
        call->began_ticks = timed->record->edge_ticks;
    } else if (call->file || (pf_io_recording.files && (call->path || call->is_copy)) ||
               pf_io_recording.pauses) {
        call->began_ticks = pf_ticks();
    } else {
        timed->io_guard.frame = NULL;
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
    if (call->kind == PF_FILE_UNREAD) {
        add(&file->bytes[PF_FILE_READ], amount > 0 && file->bytes[PF_FILE_READ] ? UINT64_MAX : 0);
        return;
    }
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
    struct pf_timed_thread *timed = call->timed;
    uint64_t ticks = call->switched ? pf_timing_switch(timed, PF_STATE_OUTSIDE)
                                    : pf_ticks_between(call->began_ticks, pf_ticks());
    if (pf_io_recording.files && call->kind != PF_FILE_SLEEP)
        count(call, amount, saved, ticks);
    if (pf_io_recording.files && call->is_copy) {
        const struct pf_io_call reading = {.kind = PF_FILE_READ,
                                           .file = pf_file_of_descriptor(call->source, false)};
        count(&reading, amount, saved, call->file ? 0 : ticks);
    }
    if (pf_io_recording.pauses && timed->record->state != PF_STATE_MPI)
        pf_pause_record(call->began_ticks, call->began_ticks + ticks);
    timed->io_guard.frame = NULL;
    errno = saved;
}

PF_EXPORT const struct pf_io_hooks *perflow_io_hooks(void) {
    static const struct pf_io_hooks hooks = {PF_IO_HOOKS_VERSION, begin, end, pf_files_forget};
    pf_start();
    if (pf_records_calls)
        pf_spool_process()->flags |= PF_PROCESS_IO_WRAPPED;
    return &hooks;
}
