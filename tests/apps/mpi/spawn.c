/* Two parents spawn two workers, twice. In each world, rank 0 sends to rank 1. */
#include "ledger.h"

KEEP static void parent_work(void) {
    BURN(0.15);
}

KEEP static void worker_work(void) {
    BURN(0.15);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm other;
    MPI_Comm_get_parent(&other);
    const int is_worker = other != MPI_COMM_NULL;
    (is_worker ? worker_work : parent_work)();
    if (rank == 0)
        MPI_Send(out, is_worker ? 700 : 10, MPI_BYTE, 1, 0, WORLD);
    else
        MPI_Recv(in, 700, MPI_BYTE, 0, 0, WORLD, IGNORE);
    for (int round = 0; round < (is_worker ? 1 : 2); round++) {
        if (!is_worker)
            MPI_Comm_spawn(argv[0], MPI_ARGV_NULL, 2, MPI_INFO_NULL, 0, WORLD, &other,
                           MPI_ERRCODES_IGNORE);
        MPI_Barrier(other);
        MPI_Comm_disconnect(&other);
    }
    return MPI_Finalize();
}
