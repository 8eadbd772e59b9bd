/* The program's MPI: the constants and layouts of its ABI, and the queries that we make of it. */
#pragma once

#include "base/system.h"
#include "sources/mpi/entries.h"

#include <string.h>

/* Room for a status of any ABI. */
struct pf_status {
    uint64_t words[4];
};

enum pf_abi_kind { PF_ABI_OPEN_MPI, PF_ABI_MPICH, PF_ABI_STANDARD };

struct pf_abi {
    enum pf_abi_kind kind;
    const char *name;
    unsigned handle_size, status_size;
    pf_word handle_mask;
    unsigned source_at, tag_at, error_at; /* in a status */
    int any_source, any_tag, proc_null, root, thread_multiple;
    int truncated, in_status, pending; /* error classes */
    int cartesian, graph;
    pf_word in_place, status_ignore;
    pf_word world, byte, null_type, null_request, null_groups[PF_GROUP_KINDS];
};

/* None of these communicates. */
struct pf_mpi_queries {
    int (*comm_rank)(pf_word, int *);
    int (*comm_size)(pf_word, int *);
    int (*comm_test_inter)(pf_word, int *);
    int (*comm_remote_group)(pf_word, pf_word *);
    int (*group_of[PF_GROUP_KINDS])(pf_word, pf_word *);
    int (*group_rank)(pf_word, int *);
    int (*group_size)(pf_word, int *);
    int (*group_translate_ranks)(pf_word, int, const int *, pf_word, int *);
    int (*group_free)(pf_word *);
    int (*topo_test)(pf_word, int *);
    int (*cartdim_get)(pf_word, int *);
    int (*cart_shift)(pf_word, int, int, int *, int *);
    int (*graph_neighbors_count)(pf_word, int, int *);
    int (*dist_graph_neighbors_count)(pf_word, int *, int *, int *);
    int (*type_size_x)(pf_word, int64_t *);
    int (*error_class)(int, int *);
    int (*query_thread)(int *);
    int (*request_get_status)(pf_word, int *, void *);
    int (*status_set_elements_x)(void *, pf_word, int64_t);
    int (*status_set_cancelled)(void *, int);
    int (*get_elements_x)(const void *, pf_word, int64_t *);
    int (*test_cancelled)(const void *, int *);
};

extern PF_HIDDEN struct pf_mpi_library {
    bool is_ready; /* it is known, and between MPI_Init and MPI_Finalize */
    bool is_threaded;
    bool is_linked; /* so no caller can mean another */
    struct pf_abi abi;
    struct pf_mpi_queries ask;
} pf_mpi;

enum { PF_UNDEFINED = -32766 }; /* in all */

/* After MPI_Init, given the library's PMPI_Comm_rank. False for one that we do not know. */
bool pf_mpi_identify(void *comm_rank);

/* False for a null handle, on which a query would raise an error of its own. */
bool pf_mpi_is_group(enum pf_group_kind kind, pf_word handle);
bool pf_mpi_is_type(pf_word handle);

PF_INLINE pf_word pf_handle(pf_word argument) {
    return argument & pf_mpi.abi.handle_mask;
}

PF_INLINE pf_word pf_handle_at(pf_word array, size_t index) {
    if (pf_mpi.abi.handle_size == sizeof(uint32_t))
        return ((const uint32_t *)array)[index];
    return ((const pf_word *)array)[index];
}

PF_INLINE int pf_status_field(const void *status, unsigned offset) {
    int value;
    memcpy(&value, (const char *)status + offset, sizeof value);
    return value;
}

/*
 * These two read private fields, which pf_mpi_identify checks against the library. The standard's
 * ABI leaves those to each implementation, so there they ask.
 */
PF_INLINE uint64_t pf_status_bytes(const void *status) {
    const uint32_t *fields = status;
    if (pf_mpi.abi.kind == PF_ABI_OPEN_MPI)
        return fields[4] | (uint64_t)fields[5] << 32;
    if (pf_mpi.abi.kind == PF_ABI_MPICH)
        return fields[0] | (uint64_t)(fields[1] >> 1) << 32;
    int64_t bytes = 0;
    pf_mpi.ask.get_elements_x(status, pf_mpi.abi.byte, &bytes);
    return bytes > 0 ? (uint64_t)bytes : 0;
}

PF_INLINE bool pf_status_is_cancelled(const void *status) {
    const uint32_t *fields = status;
    if (pf_mpi.abi.kind != PF_ABI_STANDARD)
        return pf_mpi.abi.kind == PF_ABI_OPEN_MPI ? fields[3] != 0 : fields[1] & 1;
    int is_cancelled = 0;
    pf_mpi.ask.test_cancelled(status, &is_cancelled);
    return is_cancelled;
}

int pf_mpi_error_class(int error);

/* A receive that is truncated has still taken its message. */
PF_INLINE bool pf_mpi_has_received(int error) {
    return !error || pf_mpi_error_class(error) == pf_mpi.abi.truncated;
}

/* The tables that threads share are locked only under MPI_THREAD_MULTIPLE. */
PF_INLINE void pf_mpi_lock(bool *flag) {
    if (pf_mpi.is_threaded)
        pf_lock(flag);
}
