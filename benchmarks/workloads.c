/*
 * workloads openmp: a stencil, in 20,000 parallel regions.
 * workloads regions: prints the median nanoseconds of an empty parallel region.
 * workloads recursion: all its time is 200 to 240 frames deep.
 * workloads ping-pong: two ranks pass 8 bytes back and forth.
 * workloads threads COUNT SECONDS: each thread works for so long, through changing call paths.
 */
#include "timing.h"

#include <mpi.h>
#include <omp.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

enum { CELLS = 200000, SWEEPS = 20000, LAPS = 4000000 };

static void stencil(void) {
    static double grids[2][CELLS];
    grids[0][0] = grids[1][0] = 1;
    for (int sweep = 0; sweep < SWEEPS; sweep++) {
        const double *from = grids[sweep % 2];
        double *to = grids[1 - sweep % 2];
#pragma omp parallel for
        for (int i = 1; i < CELLS - 1; i++)
            to[i] = (from[i - 1] + from[i] + from[i + 1]) / 3 + 1;
        __asm__ volatile("" : : "r"(to) : "memory");
    }
}

static void empty_regions(void) {
    enum { BATCHES = 101, EACH = 1000 };
    double times[BATCHES];
    for (int batch = 0; batch < BATCHES; batch++) {
        const double began = now_s();
        for (volatile int i = 0; i < EACH; i++) {
#pragma omp parallel
            __asm__ volatile("" : : "r"(i));
        }
        times[batch] = (now_s() - began) * 1e9 / EACH;
    }
    printf("%f\n", median(times, BATCHES));
}

__attribute__((noinline)) static uint64_t fibonacci(int padding, int n) {
    uint64_t sum = 1;
    if (padding > 0)
        sum = fibonacci(padding - 1, n);
    else if (n > 1)
        sum = fibonacci(0, n - 1) + fibonacci(0, n - 2);
    __asm__ volatile("" : "+r"(sum));
    return sum;
}

static void ping_pong(void) {
    int rank = 0;
    double value = 0;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int half = rank; half < 2 * LAPS + rank; half++)
        if (half % 2)
            MPI_Recv(&value, 1, MPI_DOUBLE, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        else
            MPI_Send(&value, 1, MPI_DOUBLE, 1 - rank, 0, MPI_COMM_WORLD);
    MPI_Finalize();
}

static void threads(int count, double seconds) {
    omp_set_num_threads(count);
#pragma omp parallel
    while (seconds_of(CLOCK_THREAD_CPUTIME_ID) < seconds)
        for (int n = 0; n < 200; n++)
            fibonacci(n % 20, 10);
}

int main(int argc, char **argv) {
    if (argc == 2 && strcmp(argv[1], "openmp") == 0)
        stencil();
    else if (argc == 2 && strcmp(argv[1], "regions") == 0)
        empty_regions();
    else if (argc == 2 && strcmp(argv[1], "recursion") == 0)
        for (int i = 0; i < 5; i++)
            fibonacci(200, 40);
    else if (argc == 2 && strcmp(argv[1], "ping-pong") == 0)
        ping_pong();
    else if (argc == 4)
        threads((int)strtol(argv[2], NULL, 10), strtod(argv[3], NULL));
    else
        return 1;
    return 0;
}
