/* Communicators, windows and files: who their members are in MPI_COMM_WORLD. */
#pragma once

#include "sources/mpi/library.h"
#include "sources/mpi/records.h"

struct pf_group {
    struct pf_group *next;
    pf_word handle;
    enum pf_group_kind kind;
    bool is_described, is_inter;
    bool is_world; /* in its members and their order */
    unsigned holders;
    int rank, size;
    int peers; /* its size, or that of the remote group */
    pf_word peer_group;
    /* Each peer's world rank plus BIAS, or 0. Translating all would take quadratic time. */
    int32_t *worlds;
    int32_t few_worlds[32];
    uint64_t channel;
    uint32_t collectives; /* so far */
    int neighbours;       /* that it sends to; -1 until asked */
    uint64_t absent;      /* those that are MPI_PROC_NULL */
    uint64_t begun_bytes; /* of a file's split collective */
};

extern PF_HIDDEN struct pf_group pf_world;

bool pf_groups_begin(void);

/* Before MPI_Finalize, gives back the MPI_Group handles. */
void pf_groups_end(void);

struct pf_group *pf_group_look_up(enum pf_group_kind kind, pf_word handle);

/* NULL for a handle that is not valid. */
PF_INLINE struct pf_group *pf_group_of(enum pf_group_kind kind, pf_word argument) {
    /* An MPI_File is a pointer in both ABIs. */
    pf_word handle = kind == PF_FILE ? argument : pf_handle(argument);
    return handle == pf_world.handle ? &pf_world : pf_group_look_up(kind, handle);
}

/* For a new one that `place` points to. It may not be fit for use yet. */
void pf_group_created(enum pf_group_kind kind, pf_word place, uint64_t channel, bool is_world);

/* For a new communicator whose members share no parent. */
void pf_group_created_alone(pf_word place);

/* Before the one that `place` points to is freed. */
void pf_group_forget(enum pf_group_kind kind, pf_word place);

/* A receive from any source outlives a communicator that is freed. */
void pf_group_hold(struct pf_group *group);
void pf_group_release(struct pf_group *group);

int pf_group_translate(struct pf_group *group, int rank);

/* A world rank, or one of PF_MPI_NONE and its kin. */
PF_INLINE int pf_group_peer(struct pf_group *group, int rank) {
    if (group && rank >= 0 && rank < group->peers)
        return group->is_world ? rank : pf_group_translate(group, rank);
    if (rank == pf_mpi.abi.any_source)
        return PF_MPI_ANY;
    return rank == pf_mpi.abi.proc_null ? PF_MPI_NOBODY : PF_MPI_NONE;
}

/* Sets `neighbours` and `absent`. */
void pf_group_find_neighbours(struct pf_group *group);
