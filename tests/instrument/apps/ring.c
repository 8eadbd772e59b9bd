/* Each rank passes 4,096 bytes on 10 times, and works once more than the rank before it. */
#include <mpi.h>

static volatile long sink;

__attribute__((noinline)) void work(void) {
    sink++;
}

__attribute__((noinline)) void pass_on(int rank, int size) {
    static char data[4096];
    MPI_Sendrecv_replace(data, sizeof data, MPI_CHAR, (rank + 1) % size, 0,
                         (rank + size - 1) % size, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

int main(int count, char **words) {
    int rank;
    int size;
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int lap = 0; lap < 10; lap++)
        pass_on(rank, size);
    for (int i = 0; i <= rank; i++)
        work();
    MPI_Finalize();
}
