/* Each variable plants one change, of that many seconds. HELPER can have a function inlined. */
#include "spin.h"

#include <mpi.h>
#include <stdlib.h>

#ifndef HELPER
#define HELPER KEEP
#endif

static double seconds(const char *name) {
    const char *value = getenv(name);
    return value ? strtod(value, NULL) : 0;
}

HELPER static void assemble(void) {
    BURN(0.04);
}

#define PART(name)                                                                                 \
    KEEP static void name(void) {                                                                  \
        BURN(0.01 + seconds("SPREAD") / 40);                                                       \
    }
PART(north)
PART(south)
PART(east)
PART(west)

KEEP static void sweep(void) {
    north();
    south();
    east();
    west();
    NO_TAIL_CALL();
}

KEEP static void solve(int rank) {
    BURN(0.04 + (seconds("SLOWER") + (rank == 1) * seconds("UNEVEN")) / 10);
}

KEEP static void step(int rank) {
    assemble();
    sweep();
    solve(rank);
    nanosleep(&(struct timespec){.tv_nsec = (long)(seconds("SLEEP") * 1e8)}, NULL);
    MPI_Barrier(MPI_COMM_WORLD);
    NO_TAIL_CALL();
}

int main(void) {
    int rank = 0;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int i = 0; i < 10; i++)
        step(rank);
    return MPI_Finalize();
}
