/* One MPI call under way, as the handlers see it. */
#pragma once

#include "process/state.h"
#include "sources/mpi/polls.h"
#include "sources/mpi/requests.h"
#include "sources/mpi/source.h"

enum { PF_CACHED_TYPE_BITS = 6, PF_ON_STACK = 16 /* requests */ };

struct pf_mpi_thread {
    struct pf_polls polls;
    uint64_t types_freed; /* pf_types_freed when `types` was last sound */
    struct {
        pf_word handle;
        uint64_t size;
    } types[1 << PF_CACHED_TYPE_BITS];
    void *scratch;
    size_t scratch_bytes;
    struct pf_mpi_row *plain_rows[PF_MPI_CALLS];
    struct pf_tally tally;
};

struct pf_call {
    const struct pf_mpi_entry *entry;
    pf_word *arguments;
    void *function;
    struct pf_timed_thread *timed;
    struct pf_mpi_thread *thread;
    uint32_t name;
    bool is_examined; /* its arguments can be read */
    bool has_events;  /* with `waits` */
    bool is_untimed;
    bool is_fruitless;
    uint64_t gap, ticks;
    uint64_t entered_ns, waited_from_ns; /* with `waits` */
};

#define PF_WORD(call, place) ((call)->arguments[(call)->entry->place])
#define PF_INT(call, place) ((int)PF_WORD(call, place))

extern PF_HIDDEN uint64_t pf_types_freed;

PF_INLINE int pf_mpi_forward(void *function, unsigned width, const pf_word *a) {
    typedef pf_word w;
    if (width == 6)
        return ((int (*)(w, w, w, w, w, w))function)(a[1], a[2], a[3], a[4], a[5], a[6]);
    if (width == 8)
        return ((int (*)(w, w, w, w, w, w, w, w))function)(a[1], a[2], a[3], a[4], a[5], a[6], a[7],
                                                           a[8]);
    return ((int (*)(w, w, w, w, w, w, w, w, w, w, w, w, w))function)(
        a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10], a[11], a[12], a[13]);
}

PF_INLINE struct pf_mpi_row *pf_call_plain_row(struct pf_call *call) {
    struct pf_mpi_row **row = &call->thread->plain_rows[call->entry - pf_mpi_entries];
    if (PF_UNLIKELY(!*row))
        *row = pf_tally_row(&call->thread->tally, call->name, PF_OPERATION_NONE, PF_MPI_NONE,
                            PF_MPI_NONE);
    return *row;
}

/* Counts it as one that moved no data. */
PF_INLINE void pf_call_count(struct pf_call *call) {
    pf_row_add_call(pf_call_plain_row(call), call->ticks);
}

/*
 * Makes the call, and ends its time. A poll that finds nothing is counted here, and the handler
 * counts any other.
 */
PF_INLINE int pf_call_forward(struct pf_call *call) {
    const struct pf_mpi_entry *entry = call->entry;
    struct pf_timed_thread *timed = call->timed;
    struct pf_polls *polls = &call->thread->polls;
    int result = pf_mpi_forward(call->function, entry->width, call->arguments);
    call->is_fruitless = entry->flag && PF_LIKELY(!result) && call->is_examined &&
                         PF_LIKELY(!*(const int *)PF_WORD(call, flag));
    if (call->is_untimed) {
        if (call->is_fruitless && PF_LIKELY(pf_coarse_stamp() == polls->coarse_stamp)) {
            polls->untimed++;
            polls->row->calls++;
            timed->record->state = PF_STATE_OUTSIDE;
            return result;
        }
        pf_polls_settle(polls, timed);
    }
    call->ticks = pf_timing_switch(timed, PF_STATE_OUTSIDE);
    timed->record->fruitless = call->is_fruitless;
    if (call->is_fruitless) {
        pf_call_count(call);
        pf_polls_note(polls, entry, pf_call_plain_row(call), call->gap, call->ticks);
    } else {
        timed->record->progress_ticks = timed->record->edge_ticks;
        polls->entry = NULL;
    }
    return result;
}

/* Memory of the thread's that lasts until its next call. NULL, and counted, if there is none. */
void *pf_mpi_scratch(struct pf_mpi_thread *thread, size_t bytes);

uint64_t pf_type_ask(struct pf_mpi_thread *thread, pf_word handle, unsigned slot);

/* The size of a datatype. 0 for one that is not valid. */
PF_INLINE uint64_t pf_type_size(struct pf_mpi_thread *thread, pf_word handle) {
    const unsigned slot = (unsigned)(pf_mix(handle) >> (64 - PF_CACHED_TYPE_BITS));
    if (PF_UNLIKELY(thread->types_freed != PF_LOAD(pf_types_freed) ||
                    thread->types[slot].handle != handle))
        return pf_type_ask(thread, handle, slot);
    return thread->types[slot].size;
}

PF_INLINE int64_t pf_call_count_in(const struct pf_call *call, unsigned place) {
    pf_word count = call->arguments[place];
    return call->entry->is_wide ? (int64_t)count : (int)count;
}

/* The type of no elements is not looked at. */
PF_INLINE uint64_t pf_bytes(struct pf_call *call, int64_t count, pf_word type) {
    return count > 0 ? (uint64_t)count * pf_type_size(call->thread, pf_handle(type)) : 0;
}

PF_INLINE struct pf_group *pf_call_group(const struct pf_call *call) {
    return pf_group_of(call->entry->group_kind, PF_WORD(call, group));
}

/* The program's status, or `own` in its place where it ignores it. */
PF_INLINE void *pf_call_status(struct pf_call *call, void *own) {
    if (PF_WORD(call, status) == pf_mpi.abi.status_ignore)
        PF_WORD(call, status) = (pf_word)own;
    return (void *)PF_WORD(call, status);
}

/* For `perflow live`. */
PF_INLINE void pf_call_show(struct pf_call *call, int peer, int tag) {
    call->timed->record->peer = peer;
    call->timed->record->tag = tag;
}

/* The rarer handlers. Each forwards the call, counts it, and returns its result. */
int pf_handle_init(struct pf_call *call, void *comm_rank, bool is_linked);
int pf_handle_finalize(struct pf_call *call);
int pf_handle_start(struct pf_call *call);
int pf_handle_free_request(struct pf_call *call);
int pf_handle_collective(struct pf_call *call);
int pf_handle_create(struct pf_call *call);
int pf_handle_one_sided(struct pf_call *call);
int pf_handle_file(struct pf_call *call);
