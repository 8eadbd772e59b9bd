/* One MPI call under way, as the handlers see it. */
#pragma once

#include "core/lifecycle.h"
#include "mpi/polls.h"
#include "mpi/requests.h"

enum { PF_CACHED_TYPE_BITS = 6 };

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
    struct pf_worker *worker;
    struct pf_mpi_thread *thread;
    uint32_t name;
    bool is_examined; /* its arguments can be read */
    bool is_untimed;
    bool is_fruitless;
    uint64_t gap, ticks;
    uint64_t entered_ns, waited_from_ns; /* with `waits` */
};

#define PF_WORD(call, place) ((call)->arguments[(call)->entry->place])
#define PF_INT(call, place) ((int)PF_WORD(call, place))

extern uint64_t pf_types_freed;

/*
 * Makes the call, and ends its time. A poll that finds nothing is counted here, and the handler
 * counts any other.
 */
int pf_call_forward(struct pf_call *call);

/* Counts it as one that moved no data. */
void pf_call_count(struct pf_call *call);

/* Memory of the thread's that lasts until its next call. NULL, and counted, if there is none. */
void *pf_call_scratch(struct pf_call *call, size_t bytes);

/* The size of a datatype. 0 for one that is not valid. */
uint64_t pf_type_size(struct pf_mpi_thread *thread, pf_word handle);

static inline int64_t pf_call_count_in(const struct pf_call *call, unsigned place) {
    pf_word count = call->arguments[place];
    return call->entry->is_wide ? (int64_t)count : (int)count;
}

/* The type of no elements is not looked at. */
static inline uint64_t pf_bytes(struct pf_call *call, int64_t count, pf_word type) {
    return count > 0 ? (uint64_t)count * pf_type_size(call->thread, pf_handle(type)) : 0;
}

static inline struct pf_group *pf_call_group(const struct pf_call *call) {
    return pf_group_of(call->entry->group_kind, PF_WORD(call, group));
}

/* The program's status, or `own` in its place where it ignores it. */
static inline void *pf_call_status(struct pf_call *call, void *own) {
    if (PF_WORD(call, status) == pf_mpi.abi.status_ignore)
        PF_WORD(call, status) = (pf_word)own;
    return (void *)PF_WORD(call, status);
}

/* For `perflow live`. */
static inline void pf_call_show(struct pf_call *call, int peer, int tag) {
    call->worker->record->peer = peer;
    call->worker->record->tag = tag;
}

/* The handlers. Each forwards the call, counts it, and returns its result. */
int pf_handle_init(struct pf_call *call, void *comm_rank, bool is_linked);
int pf_handle_finalize(struct pf_call *call);
int pf_handle_point(struct pf_call *call);
int pf_handle_probe(struct pf_call *call);
int pf_handle_start(struct pf_call *call);
int pf_handle_complete(struct pf_call *call);
int pf_handle_free_request(struct pf_call *call);
int pf_handle_collective(struct pf_call *call);
int pf_handle_create(struct pf_call *call);
int pf_handle_one_sided(struct pf_call *call);
int pf_handle_file(struct pf_call *call);
