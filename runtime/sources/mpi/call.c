/* The way of an MPI call that is not frequent or not usual, and what any call seldom needs. */
#include "sources/mpi/dispatch.h"

#include "spool/spool.h"

uint64_t pf_types_freed;
uint32_t pf_mpi_names[PF_MPI_CALLS];
void *pf_mpi_linked[PF_COMM_RANK + 1];

static const char *name_of(unsigned number) {
    return number == PF_COMM_RANK ? "PMPI_Comm_rank"
                                  : pf_mpi_entries[number / 2].name + (number % 2 == 0);
}

struct pf_family pf_mpi_family = {PF_COMM_RANK + 1, name_of, pf_mpi_linked, NULL};

void *pf_mpi_scratch(struct pf_mpi_thread *thread, size_t bytes) {
    if (thread->scratch_bytes < bytes) {
        if (thread->scratch)
            pf_release(thread->scratch, thread->scratch_bytes);
        thread->scratch = pf_allocate(2 * bytes);
        thread->scratch_bytes = thread->scratch ? 2 * bytes : 0;
        if (!thread->scratch)
            PF_ADD(pf_spool_process()->untracked_requests, 1);
    }
    return thread->scratch;
}

uint64_t pf_type_ask(struct pf_mpi_thread *thread, pf_word handle, unsigned slot) {
    uint64_t freed = PF_LOAD(pf_types_freed);
    if (thread->types_freed != freed) {
        memset(thread->types, 0, sizeof thread->types);
        thread->types_freed = freed;
    }
    int64_t size = 0;
    if (pf_mpi_is_type(handle))
        pf_mpi.ask.type_size_x(handle, &size);
    thread->types[slot].handle = handle;
    return thread->types[slot].size = size > 0 ? (uint64_t)size : 0;
}

int pf_mpi_handle_rare(struct pf_call *call, uintptr_t caller) {
    if (call->entry->handler == PF_HANDLE_INIT) {
        void *comm_rank = pf_route(&pf_mpi_family, PF_COMM_RANK, caller);
        return pf_handle_init(call, comm_rank, comm_rank == pf_mpi_linked[PF_COMM_RANK]);
    }
    switch (call->is_examined ? call->entry->handler : PF_HANDLE_PLAIN) {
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

static void *function_of(unsigned number, uintptr_t caller) {
    void *function = __atomic_load_n(&pf_mpi_linked[number], __ATOMIC_RELAXED);
    return function ? function : pf_route_find(&pf_mpi_family, number, caller);
}

static bool is_known(uintptr_t caller) {
    return pf_mpi_recording.calls && PF_LOAD(pf_mpi.is_ready) &&
           (pf_mpi.is_linked || function_of(PF_COMM_RANK, caller) == (void *)pf_mpi.ask.comm_rank);
}

/* What MPI, a callback or another tool calls from inside a call is a part of that call. */
static int pass_on(const struct pf_mpi_entry *entry, void *function, const pf_word *arguments) {
    const uintptr_t caller = pf_code_address(((const uintptr_t *)arguments[0])[1]);
    if (entry->handler == PF_HANDLE_FREE_GROUP && is_known(caller))
        pf_group_forget(entry->group_kind, arguments[entry->group]);
    if (entry->handler == PF_HANDLE_FREE_TYPE)
        PF_ADD(pf_types_freed, 1);
    return pf_mpi_forward(function, entry->width, arguments);
}

static bool prepare(struct pf_timed_thread *timed, unsigned plain) {
    if (!timed->mpi) {
        timed->mpi = pf_allocate(sizeof *timed->mpi);
        if (!timed->mpi)
            return false;
        pf_tally_begin(&timed->mpi->tally);
    }
    const char *name = pf_mpi_entries[plain].name + 1;
    if (!PF_LOAD(pf_mpi_names[plain]))
        PF_STORE(pf_mpi_names[plain], pf_spool_text(name, strlen(name)));
    return pf_mpi_names[plain] != 0;
}

int pf_mpi_dispatch(unsigned number, pf_word *arguments) {
    const uintptr_t *frame = (const uintptr_t *)arguments[0];
    const uintptr_t caller = pf_code_address(frame[1]);
    const struct pf_mpi_entry *entry = &pf_mpi_entries[number / 2];
    const unsigned plain = number / 2 - entry->is_wide;
    void *function = function_of(number, caller);
    if (!function)
        return PF_NO_LIBRARY;
    struct pf_timed_thread *timed = pf_mpi_recording.calls ? pf_timed_thread() : NULL;
    if (!timed || entry->handler == PF_HANDLE_FREE_TYPE ||
        pf_guard_holds(&timed->mpi_guard, frame) ||
        ((!timed->mpi || !pf_mpi_names[plain]) && !prepare(timed, plain)))
        return pass_on(entry, function, arguments);
    return pf_mpi_record((struct pf_call){entry, arguments, function, timed, timed->mpi,
                                          pf_mpi_names[plain], .is_examined = is_known(caller),
                                          .has_events = pf_mpi_recording.waits});
}
