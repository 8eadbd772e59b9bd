/*
 * A small MPI program to profile: matrix products, vector operations and five collectives.
 * Higher ranks do more products, so the report has an imbalance to show.
 *
 *     mpicc -O2 -g mpi_work.c -o mpi_work -lm
 *     srun -n 4 --perflow=cycles,l1dcm ./mpi_work [ROUNDS]
 */
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { ORDER = 200, LENGTH = 100000, VECTOR_PASSES = 20 };

static double a[ORDER][ORDER], b[ORDER][ORDER], product[ORDER][ORDER];
static double x[LENGTH], y[LENGTH];

__attribute__((noinline)) static double multiply_matrices(void) {
    double trace = 0;
    for (int i = 0; i < ORDER; i++) {
        for (int j = 0; j < ORDER; j++) {
            double sum = 0;
            for (int k = 0; k < ORDER; k++)
                sum += a[i][k] * b[k][j];
            product[i][j] = sum;
        }
        trace += product[i][i];
    }
    return trace;
}

__attribute__((noinline)) static void add_scaled_vector(double scale) {
    for (int i = 0; i < LENGTH; i++)
        y[i] += scale * x[i];
}

__attribute__((noinline)) static double dot_product(void) {
    double sum = 0;
    for (int i = 0; i < LENGTH; i++)
        sum += x[i] * y[i];
    return sum;
}

static double run_round(int round, int rank, double *whole, double *traces) {
    if (rank == 0)
        for (int i = 0; i < ORDER; i++)
            for (int j = 0; j < ORDER; j++)
                b[i][j] = (i + j + round) % 7 / 7.0;
    MPI_Bcast(b, ORDER * ORDER, MPI_DOUBLE, 0, MPI_COMM_WORLD);
    MPI_Scatter(whole, LENGTH, MPI_DOUBLE, x, LENGTH, MPI_DOUBLE, 0, MPI_COMM_WORLD);

    double trace = 0;
    for (int repeat = 0; repeat < 2 + rank % 4; repeat++) {
        a[0][0] = repeat;
        trace += multiply_matrices();
    }
    double dot = 0;
    for (int pass = 0; pass < VECTOR_PASSES; pass++) {
        add_scaled_vector(1.0 / (1 + pass));
        dot += dot_product();
    }

    double all_dots = 0;
    double checksum = 0;
    MPI_Allreduce(&dot, &all_dots, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    MPI_Gather(&trace, 1, MPI_DOUBLE, traces, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD);
    double share = trace / sqrt(all_dots);
    MPI_Reduce(&share, &checksum, 1, MPI_DOUBLE, MPI_SUM, 0, MPI_COMM_WORLD);
    return checksum;
}

int main(int argc, char **argv) {
    int rank;
    int size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    int rounds = argc > 1 ? (int)strtol(argv[1], NULL, 10) : 25;

    size_t length = rank == 0 ? (size_t)size * LENGTH : 0;
    double *whole = calloc(length + (size_t)size, sizeof *whole);
    if (!whole)
        return MPI_Abort(MPI_COMM_WORLD, 1);
    for (size_t i = 0; i < length; i++)
        whole[i] = (double)(i % 11) / 11;
    for (int i = 0; i < ORDER; i++)
        for (int j = 0; j < ORDER; j++)
            a[i][j] = (i * j + rank) % 5 / 5.0;

    double checksum = 0;
    for (int round = 0; round < rounds; round++)
        checksum += run_round(round, rank, whole, whole + length);
    if (rank == 0)
        printf("%d ranks, %d rounds, checksum %.6f\n", size, rounds, checksum);
    free(whole);
    MPI_Finalize();
    return 0;
}
