/* ranks TICKET [healthy]: two MPI ranks. */
#include "spin.h"

#include <mpi.h>
#include <string.h>

KEEP static void refine(double seconds){BURN(seconds)}

KEEP static void exchange_halo(int peer, int receives_first) {
    int value = 0;
    if (receives_first)
        MPI_Recv(&value, 1, MPI_INT, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Send(&value, 1, MPI_INT, peer, 0, MPI_COMM_WORLD);
    if (!receives_first)
        MPI_Recv(&value, 1, MPI_INT, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    NO_TAIL_CALL();
}

int main(int argc, char **argv) {
    const char *ticket = argc > 2 ? "" : argv[1];
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    refine(strcmp(ticket, "uneven") != 0 ? 0.8 : rank ? 1.4 : 0.3);
    for (int left = strcmp(ticket, "chatter") == 0 ? 600000 : 10; left > 0; left--)
        exchange_halo(1 - rank, rank || strcmp(ticket, "deadlock") == 0);
    MPI_Finalize();
    return 0;
}
