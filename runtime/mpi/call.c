/* The way of every MPI call: whose it is, whether it is the program's own, and its time. */
#include "mpi/call.h"

#include "core/routes.h"
#include "spool/spool.h"
#include "unwind/machine.h"

enum { COMM_RANK = 2 * PF_MPI_CALLS, NO_LIBRARY = 16 /* an error in any ABI */ };

uint64_t pf_types_freed;

static const char *name_of(unsigned number) {
    return number == COMM_RANK ? "PMPI_Comm_rank"
                               : pf_mpi_entries[number / 2].name + (number % 2 == 0);
}

static void *linked[COMM_RANK + 1];
static struct pf_family family = {COMM_RANK + 1, name_of, linked, NULL};
static uint32_t names[PF_MPI_CALLS]; /* in the spool */

static inline int forward(void *function, unsigned width, const pf_word *a) {
    typedef pf_word w;
    if (width == 6)
        return ((int (*)(w, w, w, w, w, w))function)(a[1], a[2], a[3], a[4], a[5], a[6]);
    if (width == 8)
        return ((int (*)(w, w, w, w, w, w, w, w))function)(a[1], a[2], a[3], a[4], a[5], a[6], a[7],
                                                           a[8]);
    return ((int (*)(w, w, w, w, w, w, w, w, w, w, w, w, w))function)(
        a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10], a[11], a[12], a[13]);
}

static struct pf_mpi_row *plain_row(struct pf_call *call) {
    struct pf_mpi_row **row = &call->thread->plain_rows[call->entry - pf_mpi_entries];
    if (PF_UNLIKELY(!*row))
        *row = pf_tally_row(&call->thread->tally, call->name, PF_OPERATION_NONE, PF_MPI_NONE,
                            PF_MPI_NONE);
    return *row;
}

void pf_call_count(struct pf_call *call) {
    pf_row_add_call(plain_row(call), call->ticks);
}

int pf_call_forward(struct pf_call *call) {
    const struct pf_mpi_entry *entry = call->entry;
    struct pf_worker *worker = call->worker;
    struct pf_polls *polls = &call->thread->polls;
    int result = forward(call->function, entry->width, call->arguments);
    call->is_fruitless =
        entry->flag && !result && call->is_examined && !*(const int *)PF_WORD(call, flag);
    if (call->is_untimed) {
        if (call->is_fruitless && pf_polls_skip_clock(polls, entry)) {
            polls->allowed--;
            polls->untimed++;
            polls->row->calls++;
            worker->record->state = PF_STATE_OUTSIDE;
            return result;
        }
        pf_polls_settle(polls, worker);
    }
    call->ticks = pf_worker_switch(worker, PF_STATE_OUTSIDE);
    worker->record->fruitless = call->is_fruitless;
    if (call->is_fruitless) {
        pf_call_count(call);
        pf_polls_note(polls, entry, plain_row(call), call->gap, call->ticks);
    } else {
        worker->record->progress_ticks = worker->record->edge_ticks;
        polls->entry = NULL;
    }
    return result;
}

void *pf_call_scratch(struct pf_call *call, size_t bytes) {
    struct pf_mpi_thread *thread = call->thread;
    if (thread->scratch_bytes < bytes) {
        if (thread->scratch)
            munmap(thread->scratch, thread->scratch_bytes);
        thread->scratch = pf_allocate(2 * bytes);
        thread->scratch_bytes = thread->scratch ? 2 * bytes : 0;
        if (!thread->scratch)
            PF_ADD(pf_spool_process()->untracked_requests, 1);
    }
    return thread->scratch;
}

uint64_t pf_type_size(struct pf_mpi_thread *thread, pf_word handle) {
    uint64_t freed = PF_LOAD(pf_types_freed);
    if (PF_UNLIKELY(thread->types_freed != freed)) {
        memset(thread->types, 0, sizeof thread->types);
        thread->types_freed = freed;
    }
    __typeof__(*thread->types) *known = &thread->types[pf_mix(handle) >> (64 - PF_CACHED_TYPE_BITS)];
    if (PF_UNLIKELY(known->handle != handle)) {
        int64_t size = 0;
        if (pf_mpi_is_type(handle))
            pf_mpi.ask.type_size_x(handle, &size);
        known->handle = handle;
        known->size = size > 0 ? (uint64_t)size : 0;
    }
    return known->size;
}

static int handle(struct pf_call *call, uintptr_t caller) {
    if (call->entry->handler == PF_HANDLE_INIT) {
        void *comm_rank = pf_route(&family, COMM_RANK, caller);
        return pf_handle_init(call, comm_rank, comm_rank == linked[COMM_RANK]);
    }
    switch (call->is_examined ? call->entry->handler : PF_HANDLE_PLAIN) {
    case PF_HANDLE_POINT:
        return pf_handle_point(call);
    case PF_HANDLE_COMPLETE:
        return pf_handle_complete(call);
    case PF_HANDLE_PROBE:
        return pf_handle_probe(call);
    case PF_HANDLE_START:
        return pf_handle_start(call);
    case PF_HANDLE_COLLECTIVE:
        return pf_handle_collective(call);
    case PF_HANDLE_CREATE:
        return pf_handle_create(call);
    case PF_HANDLE_ONE_SIDED:
        return pf_handle_one_sided(call);
    case PF_HANDLE_FILE:
        return pf_handle_file(call);
    case PF_HANDLE_FREE_REQUEST:
        return pf_handle_free_request(call);
    case PF_HANDLE_FINALIZE:
        return pf_handle_finalize(call);
    case PF_HANDLE_FREE_GROUP:
        pf_group_forget(call->entry->group_kind, PF_WORD(call, group));
        break;
    default:
        break;
    }
    int result = pf_call_forward(call);
    if (!call->is_fruitless)
        pf_call_count(call);
    return result;
}

static inline bool is_known(uintptr_t caller) {
    return pf_recording.mpi && PF_LOAD(pf_mpi.is_ready) &&
           (pf_mpi.is_linked || pf_route(&family, COMM_RANK, caller) == (void *)pf_mpi.ask.comm_rank);
}

/* What MPI, a callback or another tool calls from inside a call is a part of that call. */
__attribute__((noinline)) static int pass_on(const struct pf_mpi_entry *entry, void *function,
                                             pf_word *arguments, uintptr_t caller) {
    if (entry->handler == PF_HANDLE_FREE_GROUP && is_known(caller))
        pf_group_forget(entry->group_kind, arguments[entry->group]);
    if (entry->handler == PF_HANDLE_FREE_TYPE)
        PF_ADD(pf_types_freed, 1);
    return forward(function, entry->width, arguments);
}

__attribute__((noinline)) static bool prepare(struct pf_worker *worker, unsigned plain) {
    if (!worker->mpi && (worker->mpi = pf_allocate(sizeof *worker->mpi)))
        pf_tally_begin(&worker->mpi->tally);
    const char *name = pf_mpi_entries[plain].name + 1;
    if (!PF_LOAD(names[plain]))
        PF_STORE(names[plain], pf_spool_text(name, strlen(name)));
    return worker->mpi && names[plain];
}

int pf_mpi_dispatch(unsigned number, pf_word *arguments) {
    const uintptr_t *frame = (const uintptr_t *)arguments[0];
    const uintptr_t caller = pf_code_address(frame[1]);
    const struct pf_mpi_entry *entry = &pf_mpi_entries[number / 2];
    const unsigned plain = number / 2 - entry->is_wide;
    void *function = pf_route(&family, number, caller);
    if (PF_UNLIKELY(!function))
        return NO_LIBRARY;
    struct pf_worker *worker = pf_recording.mpi ? pf_worker() : NULL;
    if (!worker || entry->handler == PF_HANDLE_FREE_TYPE ||
        pf_guard_holds(&worker->mpi_guard, frame) ||
        (PF_UNLIKELY(!worker->mpi || !names[plain]) && !prepare(worker, plain)))
        return pass_on(entry, function, arguments, caller);

    pf_guard_set(&worker->mpi_guard, frame);
    struct pf_call call = {entry, arguments, function, worker, worker->mpi, names[plain],
                           .is_examined = is_known(caller)};
    struct pf_activity *activity = worker->record;
    struct pf_polls *polls = &call.thread->polls;
    call.is_untimed = pf_polls_skip_clock(polls, entry);
    if (call.is_untimed) {
        activity->state = PF_STATE_MPI;
    } else {
        if (polls->allowed || polls->untimed)
            pf_polls_settle(polls, worker);
        activity->call = call.name;
        activity->site = caller;
        activity->is_file = entry->is_file;
        pf_call_show(&call, PF_MPI_NONE, PF_MPI_NONE);
        call.gap = pf_worker_switch(worker, PF_STATE_MPI);
        if (pf_recording.waits) {
            call.entered_ns = activity->edge_ticks;
            call.waited_from_ns = pf_polls_began(polls, activity, entry->flag, call.gap);
        }
        activity->fruitless &= entry->flag != 0;
    }
    int result = handle(&call, caller);
    worker->mpi_guard.frame = NULL;
    return result;
}
