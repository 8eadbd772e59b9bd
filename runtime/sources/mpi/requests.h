/* What each pending request, and each message that a probe has matched, stands for. */
#pragma once

#include "sources/mpi/groups.h"
#include "sources/mpi/tally.h"

/* One side of an operation, from its posting to its completion. */
struct pf_transfer {
    uint32_t call; /* the one that it is counted under */
    enum pf_operation operation;
    int peer, tag;
    uint64_t bytes; /* of a receive: what its status will not tell; of a file: the most */
    uint64_t channel;
    struct pf_group *group; /* held, for a receive from any source */
    /* Where its call was counted, if that is to move once a wildcard is resolved. */
    bool moves;
    bool has_own_bytes;
    uint64_t ticks;
    struct pf_tally *tally;
    struct pf_mpi_row *row;
    struct pf_mpi_event *event;
};

struct pf_request {
    struct pf_request *next;
    pf_word key;
    uint64_t stamp;
    bool is_persistent, is_active;
    struct pf_transfer transfer;
    struct pf_mpi_event *send_event; /* of an MPI_Isendrecv */
};

/* MPICH gives a message the same handle as the request that later receives it. */
static inline pf_word pf_message_key(pf_word handle) {
    return handle | (pf_word)1 << 63;
}

/*
 * Once a call has freed a request, another thread may be given its handle before we have looked it
 * up. So a look-up takes the value that this had before the call, and sees nothing newer.
 */
extern PF_HIDDEN uint64_t pf_request_stamp;

/* Stores a copy. On failure, releases the group that it holds. */
void pf_request_add(const struct pf_request *request);

/* Copies it out. A persistent one stays, inactive, unless `even_persistent`. */
bool pf_request_take(pf_word key, uint64_t stamp, bool even_persistent, struct pf_request *copy);

/* A persistent request, which only the thread that starts it may touch. */
struct pf_request *pf_request_find(pf_word key);
