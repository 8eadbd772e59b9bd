/*
 * workloads openmp: a stencil, in 20,000 parallel regions.
 * workloads recursion: all its time is 200 to 240 frames deep.
 * workloads ping-pong: two ranks pass 8 bytes back and forth.
 * Each of those takes a number of seconds for which to go on, if it is not to run just once.
 * workloads threads COUNT SECONDS: each thread works for so long, through changing call paths.
 */
#include "timing.h"
#include "works.h"

#include <omp.h>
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

static void recursion(void) {
    for (int i = 0; i < 5; i++)
        fibonacci(200, 40);
}

static void ping_pongs(double until_s) {
    MPI_Init(NULL, NULL);
    for (int goes_on = 1; goes_on; MPI_Bcast(&goes_on, 1, MPI_INT, 0, MPI_COMM_WORLD)) {
        ping_pong(LAPS);
        goes_on = now_s() < until_s;
    }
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
    const double until_s = now_s() + (argc == 3 ? strtod(argv[2], NULL) : 0);
    if (argc == 4) {
        threads((int)strtol(argv[2], NULL, 10), strtod(argv[3], NULL));
    } else if (argc > 1 && strcmp(argv[1], "ping-pong") == 0) {
        ping_pongs(until_s);
    } else if (argc > 1) {
        do
            (strcmp(argv[1], "openmp") == 0 ? stencil : recursion)();
        while (now_s() < until_s);
    }
    return argc < 2;
}
