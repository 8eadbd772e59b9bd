/* The spool's records of MPI calls. spool/format.h has the rules for these. */
#pragma once

#include "spool/format.h"

/* Values of a peer or a tag that are no world rank and no tag. */
enum {
    PF_MPI_NONE = -1,
    PF_MPI_ANY = -2,     /* a wildcard that no message has resolved */
    PF_MPI_MERGED = -3,  /* one of those that found no room for a row */
    PF_MPI_NOBODY = -4,  /* MPI_PROC_NULL */
    PF_MPI_FOREIGN = -5, /* a process of another MPI_COMM_WORLD */
};

enum pf_operation {
    PF_OPERATION_NONE = 0, /* it moves no data */
    PF_OPERATION_SEND = 1,
    PF_OPERATION_RECEIVE = 2,
    PF_OPERATION_COLLECTIVE = 3,
    PF_OPERATION_ONE_SIDED = 4,
    PF_OPERATION_READ = 5,
    PF_OPERATION_WRITE = 6,
};

/*
 * Calls with their ticks, and transfers with their bytes. A key has a row in each thread that uses
 * it. One thread may take back what another counted, so only the sum of a key's rows is sound.
 */
struct pf_mpi_row {
    int64_t calls;
    int64_t ticks;
    uint64_t least_ticks;
    uint64_t most_ticks;
    double squared_ticks;
    int64_t transfers;
    int64_t bytes;
    uint64_t least_bytes;
    uint64_t most_bytes;
    double squared_bytes;
    uint32_t call; /* text; written last */
    uint32_t operation;
    int32_t peer;
    int32_t tag;
    uint32_t next;  /* the writer's hash chain */
    uint32_t sizes; /* its pf_mpi_sizes, numbered from 1 */
};

/* Transfers of 0 bytes, then of up to 1, 2, 4, 8 and so on. The last takes all that are larger. */
struct pf_mpi_sizes {
    uint32_t call;
    uint32_t operation;
    int64_t transfers[40];
};

enum pf_post_kind {
    PF_POST_SEND = 1,
    PF_POST_RECEIVE = 2,
    PF_POST_PROBE = 3, /* it sees the message that the next receive takes */
    PF_POST_COLLECTIVE = 4,
    PF_POST_BARRIER = 5, /* a collective that none leaves before all have come */
    PF_POST_INIT = 6,
};

/* With `waits`: an operation. They are in the order of posting, unless there are pf_mpi_windows. */
struct pf_mpi_event {
    uint64_t posted_ns;
    uint64_t began_ns; /* the call, or unbroken run of polls, that completed it; 0 if none has */
    uint64_t ended_ns;
    uint64_t channel; /* the communicator, by a number that all its members derive */
    int32_t peer;
    int32_t tag;   /* of a collective: how many came before it in the channel */
    uint32_t call; /* text: the one that completed it */
    uint16_t thread;
    uint8_t size; /* its place in pf_mpi_sizes */
    uint8_t kind; /* written last; 0 again if it is cancelled */
    /* A record may end here. */
    uint32_t ordinal; /* how many operations the process had posted before it */
    /*
     * Of a message: its number, from 1, among those of its peer and direction that have a like
     * channel and tag. Both sides give it the same. Of a collective: how many came before it.
     */
    uint32_t sequence;
};

enum {
    PF_MPI_PERIODS = 64,
    PF_MPI_COLLECTIVES_PART = 8,
};

/*
 * The section of events has filled. It now has at least the first `quota` operations of each period
 * of Unix time, and the first collectives, up to a PF_MPI_COLLECTIVES_PART of that number.
 */
struct pf_mpi_windows {
    uint32_t period_bits; /* a period is two to this power, in nanoseconds */
    uint32_t quota;
};
