/* Small pieces of work that several benchmarks do. */
#pragma once

#include <mpi.h>
#include <stdint.h>

/* All its time is `padding` frames deep, and up to `n` more. */
__attribute__((noinline)) static uint64_t fibonacci(int padding, int n) {
    uint64_t sum = 1;
    if (padding > 0)
        sum = fibonacci(padding - 1, n);
    else if (n > 1)
        sum = fibonacci(0, n - 1) + fibonacci(0, n - 2);
    __asm__ volatile("" : "+r"(sum));
    return sum;
}

/* Two ranks pass 8 bytes back and forth. */
static inline void ping_pong(int laps) {
    int rank = 0;
    double value = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int half = rank; half < 2 * laps + rank; half++)
        if (half % 2)
            MPI_Recv(&value, 1, MPI_DOUBLE, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        else
            MPI_Send(&value, 1, MPI_DOUBLE, 1 - rank, 0, MPI_COMM_WORLD);
}
