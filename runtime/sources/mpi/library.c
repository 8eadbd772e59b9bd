#include "sources/mpi/library.h"

#include "base/objects.h"
#include "spool/spool.h"

struct pf_mpi_library pf_mpi;

/* Its handles are addresses, which identify_open_mpi fills in. */
static const struct pf_abi open_mpi = {
    .kind = PF_ABI_OPEN_MPI,
    .name = "Open MPI",
    .handle_size = 8,
    .status_size = 24,
    .handle_mask = UINTPTR_MAX,
    .source_at = 0,
    .tag_at = 4,
    .error_at = 8,
    .any_source = -1,
    .any_tag = -1,
    .proc_null = -2,
    .root = -4,
    .thread_multiple = 3,
    .truncated = 15,
    .in_status = 18,
    .pending = 19,
    .cartesian = 1,
    .graph = 2,
    .in_place = 1,
    .status_ignore = 0,
};

/* Intel MPI, Cray MPICH, MVAPICH and ParaStation MPI share it. */
static const struct pf_abi mpich = {
    .kind = PF_ABI_MPICH,
    .name = "MPICH",
    .handle_size = 4,
    .status_size = 20,
    .handle_mask = UINT32_MAX,
    .source_at = 8,
    .tag_at = 12,
    .error_at = 16,
    .any_source = -2,
    .any_tag = -1,
    .proc_null = -1,
    .root = -3,
    .thread_multiple = 3,
    .truncated = 14,
    .in_status = 17,
    .pending = 18,
    .cartesian = 2,
    .graph = 1,
    .in_place = UINTPTR_MAX,
    .status_ignore = 1,
    .world = 0x44000000,
    .byte = 0x4c00010d,
    .null_type = 0x0c000000,
    .null_request = 0x2c000000,
    .null_groups = {0x04000000, 0x20000000, 0},
};

/* Version 1 of the ABI that MPI 5.0 defines. Its library is libmpi_abi, whoever builds it. */
static const struct pf_abi standard = {
    .kind = PF_ABI_STANDARD,
    .name = "MPI ABI",
    .handle_size = 8,
    .status_size = 32,
    .handle_mask = UINTPTR_MAX,
    .source_at = 0,
    .tag_at = 4,
    .error_at = 8,
    .any_source = -1,
    .any_tag = -2,
    .proc_null = -3,
    .root = -4,
    .thread_multiple = 4096,
    .truncated = 15,
    .in_status = 19,
    .pending = 18,
    .cartesian = 211,
    .graph = 212,
    .in_place = 1,
    .status_ignore = 0,
    .world = 0x101,
    .byte = 0x247,
    .null_type = 0x200,
    .null_request = 0x180,
    .null_groups = {0x100, 0x110, 0x118},
};

/* In the order of struct pf_mpi_queries. */
static const char query_names[][32] = {
    "PMPI_Comm_rank",
    "PMPI_Comm_size",
    "PMPI_Comm_test_inter",
    "PMPI_Comm_remote_group",
    "PMPI_Comm_group",
    "PMPI_Win_get_group",
    "PMPI_File_get_group",
    "PMPI_Group_rank",
    "PMPI_Group_size",
    "PMPI_Group_translate_ranks",
    "PMPI_Group_free",
    "PMPI_Topo_test",
    "PMPI_Cartdim_get",
    "PMPI_Cart_shift",
    "PMPI_Graph_neighbors_count",
    "PMPI_Dist_graph_neighbors_count",
    "PMPI_Type_size_x",
    "PMPI_Error_class",
    "PMPI_Query_thread",
    "PMPI_Request_get_status",
    "PMPI_Status_set_elements_x",
    "PMPI_Status_set_cancelled",
    "PMPI_Get_elements_x",
    "PMPI_Test_cancelled",
};
enum { QUERIES = sizeof query_names / sizeof *query_names };
_Static_assert(sizeof(struct pf_mpi_queries) == QUERIES * sizeof(void *), "a name for each");

static bool find_queries(const struct pf_object *library) {
    void *functions[QUERIES];
    for (unsigned i = 0; i < QUERIES; i++) {
        functions[i] = pf_object_symbol(library, query_names[i]);
        /* It may be built without MPI-IO. */
        if (!functions[i] && !strstr(query_names[i], "File"))
            return false;
    }
    memcpy(&pf_mpi.ask, functions, sizeof pf_mpi.ask);
    return true;
}

/*
 * The first definition in the order of loading. A program that names one of a library's variables
 * has the copy that counts, and from Open MPI 6 they are in a library that libmpi needs.
 */
static pf_word variable(const char *name) {
    return (pf_word)pf_find_symbol(name);
}

static bool identify_open_mpi(const struct pf_object *library) {
    struct pf_abi *abi = &pf_mpi.abi;
    *abi = open_mpi;
    abi->world = variable("ompi_mpi_comm_world");
    abi->byte = variable("ompi_mpi_byte");
    abi->null_type = variable("ompi_mpi_datatype_null");
    abi->null_request = variable("ompi_request_null");
    abi->null_groups[PF_COMMUNICATOR] = variable("ompi_mpi_comm_null");
    abi->null_groups[PF_WINDOW] = variable("ompi_mpi_win_null");
    abi->null_groups[PF_FILE] = variable("ompi_mpi_file_null");
    /* Where two MPIs are loaded, the one that was initialized need not be the one with these. */
    return abi->world && abi->byte && abi->null_request &&
           !pf_object_symbol(library, "MPIR_Dup_fn");
}

static bool reads_statuses_right(void) {
    const int64_t bytes = (INT64_C(5) << 32) + 7;
    struct pf_status status = {0};
    return !pf_mpi.ask.status_set_elements_x(&status, pf_mpi.abi.byte, bytes) &&
           !pf_status_is_cancelled(&status) && !pf_mpi.ask.status_set_cancelled(&status, 1) &&
           pf_status_is_cancelled(&status) && pf_status_bytes(&status) == (uint64_t)bytes;
}

static bool identify_abi(const struct pf_object *library) {
    if (strstr(library->soname, "abi")) {
        /* Drafts of that ABI had other constants, and lack this function or give no version. */
        int (*get_version)(int *, int *) = pf_object_symbol(library, "PMPI_Abi_get_version");
        int major = 0;
        int minor = 0;
        pf_mpi.abi = standard;
        return get_version && !get_version(&major, &minor) && major == 1;
    }
    if (identify_open_mpi(library))
        return true;
    pf_mpi.abi = mpich;
    return pf_object_symbol(library, "MPIR_Dup_fn"); /* what its mpi.h calls MPI_DUP_FN */
}

bool pf_mpi_identify(void *comm_rank) {
    struct pf_object library;
    if (!pf_object_at((uintptr_t)comm_rank, &library) || !identify_abi(&library))
        return false;
    struct pf_process *process = pf_spool_process();
    int level = pf_mpi.abi.thread_multiple;
    if (!find_queries(&library) || !reads_statuses_right() || pf_mpi.ask.query_thread(&level) ||
        pf_mpi.ask.comm_rank(pf_mpi.abi.world, &process->world_rank) ||
        pf_mpi.ask.comm_size(pf_mpi.abi.world, &process->world_size))
        return false;
    pf_mpi.is_threaded = level == pf_mpi.abi.thread_multiple;
    process->mpi_library = pf_spool_text(pf_mpi.abi.name, strlen(pf_mpi.abi.name));
    return true;
}

/* A handle of MPICH's has its kind of object in four bits, which its null handle shares. */
static bool is_like(pf_word handle, pf_word null) {
    bool has_kind = pf_mpi.abi.kind == PF_ABI_MPICH && null;
    return handle && handle != null && (!has_kind || ((handle ^ null) >> 26 & 15) == 0);
}

bool pf_mpi_is_group(enum pf_group_kind kind, pf_word handle) {
    return is_like(handle, pf_mpi.abi.null_groups[kind]) && pf_mpi.ask.group_of[kind];
}

bool pf_mpi_is_type(pf_word handle) {
    return is_like(handle, pf_mpi.abi.null_type);
}

int pf_mpi_error_class(int error) {
    int class = error;
    pf_mpi.ask.error_class(error, &class);
    return class;
}
