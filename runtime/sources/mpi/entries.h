/* What calls.def says of each MPI call. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Any argument. An int, and so a handle of MPICH's, leaves the upper half undefined. */
typedef uintptr_t pf_word;

enum pf_mpi_handler {
    PF_HANDLE_PLAIN,
    PF_HANDLE_INIT,
    PF_HANDLE_FINALIZE,
    PF_HANDLE_POINT,
    PF_HANDLE_PROBE,
    PF_HANDLE_START,
    PF_HANDLE_COMPLETE,
    PF_HANDLE_COLLECTIVE,
    PF_HANDLE_CREATE,
    PF_HANDLE_ONE_SIDED,
    PF_HANDLE_FILE,
    PF_HANDLE_FREE_REQUEST,
    PF_HANDLE_FREE_GROUP,
    PF_HANDLE_FREE_TYPE,
};

enum pf_group_kind { PF_COMMUNICATOR, PF_WINDOW, PF_FILE, PF_GROUP_KINDS };

/* How many blocks a rank gives to a collective. */
enum pf_blocks { PF_ONE_BLOCK, PF_PER_MEMBER, PF_PER_PEER, PF_PER_NEIGHBOUR };

/* The arguments that are arrays, with an element for each block. */
enum { PF_COUNTS = 1, PF_OTHER_COUNTS = 2, PF_TYPES = 4 };

struct pf_mpi_entry {
    uint8_t handler, width;
    /* The places of arguments; 0 for none. */
    uint8_t group, count, type, peer, tag, source, source_tag, partitions;
    uint8_t request, message, status, created;
    uint8_t flag;        /* of a poll: 0 is stored there if it finds nothing */
    uint8_t index, done; /* which requests are complete, and how many */
    /* If `buffer` is MPI_IN_PLACE, the other count and type stand for the first. */
    uint8_t buffer, other_count, other_type;

    uint8_t group_kind, created_kind, blocks, arrays, operation;
    bool is_wide, is_persistent, is_barrier, is_file, is_joint, keeps_order;
    char name[36]; /* PMPI_Send; its second letter starts the plain name */
};

enum {
#define CALL(name, ...) PF_MPI_##name,
#include "sources/mpi/calls.def"
#undef CALL
    PF_MPI_CALLS
};

extern const struct pf_mpi_entry pf_mpi_entries[PF_MPI_CALLS];
