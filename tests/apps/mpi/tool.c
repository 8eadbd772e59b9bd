/* Another PMPI tool: it counts sends, and reports them as MPI ends. */
#include <mpi.h>
#include <stdio.h>

static int sends;

int MPI_Isend(const void *buffer, int count, MPI_Datatype type, int peer, int tag, MPI_Comm comm,
              MPI_Request *request) {
    sends++;
    return PMPI_Isend(buffer, count, type, peer, tag, comm, request);
}

int MPI_Finalize(void) {
    printf("the tool saw %d sends\n", sends);
    return PMPI_Finalize();
}
