/*
 * Each call under both its names, since Open MPI's Fortran bindings and other tools call PMPI_.
 * No MPI call takes a floating-point argument, so words carry them all, whatever the ABI.
 */
#include "sources/mpi/dispatch.h"

enum { WIDTH_S = 6, WIDTH_M = 8, WIDTH_L = 13 };

const struct pf_mpi_entry pf_mpi_entries[PF_MPI_CALLS] = {
#define CALL(call, size, kind, ...)                                                                \
    {.name = "PMPI_" #call, .width = WIDTH_##size, .handler = PF_HANDLE_##kind, __VA_ARGS__},
#include "sources/mpi/calls.def"
#undef CALL
};

#define PARAMETERS_S pf_word a, pf_word b, pf_word c, pf_word d, pf_word e, pf_word f
#define PARAMETERS_M PARAMETERS_S, pf_word g, pf_word h
#define PARAMETERS_L PARAMETERS_M, pf_word i, pf_word j, pf_word k, pf_word l, pf_word m
#define ARGUMENTS_S a, b, c, d, e, f
#define ARGUMENTS_M ARGUMENTS_S, g, h
#define ARGUMENTS_L ARGUMENTS_M, i, j, k, l, m

#define IS_FREQUENT(call)                                                                          \
    ((call) == PF_MPI_Send || (call) == PF_MPI_Recv || (call) == PF_MPI_Isend ||                   \
     (call) == PF_MPI_Irecv || (call) == PF_MPI_Sendrecv || (call) == PF_MPI_Wait ||               \
     (call) == PF_MPI_Waitall || (call) == PF_MPI_Test || (call) == PF_MPI_Testany ||              \
     (call) == PF_MPI_Testall || (call) == PF_MPI_Iprobe)

#define WORDS(size) ((pf_word[]){(pf_word)__builtin_frame_address(0), ARGUMENTS_##size})

#define WRAPPER(name, number, size)                                                                \
    PF_EXPORT int name(PARAMETERS_##size) {                                                        \
        return IS_FREQUENT((number) / 2) && PF_LIKELY(pf_mpi_is_usual(number))                     \
                   ? pf_mpi_dispatch_usual(number, WORDS(size))                                    \
                   : pf_mpi_dispatch(number, WORDS(size));                                         \
    }

#define CALL(call, size, ...)                                                                      \
    WRAPPER(MPI_##call, 2 * PF_MPI_##call, size)                                                   \
    WRAPPER(PMPI_##call, 2 * PF_MPI_##call + 1, size)
#include "sources/mpi/calls.def"
