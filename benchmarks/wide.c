/* An MPI program that spends its time in 200 functions: what the synthetic runs are copied from. */
#include <mpi.h>
#include <stdint.h>
#include <stdlib.h>

#define KERNEL(name)                                                                               \
    __attribute__((noinline)) static void kernel_##name(uint64_t steps) {                          \
        for (uint64_t value = __COUNTER__; steps > 0; steps--) {                                   \
            value = value * value + 1;                                                             \
            __asm__ volatile("" : "+r"(value));                                                    \
        }                                                                                          \
    }
#define POINTER(name) kernel_##name,
#define FIVE(each, name) each(name##a) each(name##b) each(name##c) each(name##d) each(name##e)
#define TWENTY(each, name)                                                                         \
    FIVE(each, name##a) FIVE(each, name##b) FIVE(each, name##c) FIVE(each, name##d)
#define HUNDRED(each, name)                                                                        \
    TWENTY(each, name##a)                                                                          \
    TWENTY(each, name##b) TWENTY(each, name##c) TWENTY(each, name##d) TWENTY(each, name##e)

HUNDRED(KERNEL, a)
HUNDRED(KERNEL, b)
static void (*const kernels[])(uint64_t) = {HUNDRED(POINTER, a) HUNDRED(POINTER, b)};

int main(int argc, char **argv) {
    int rank = 0;
    int size = 1;
    double halo[2][512] = {{0}};
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (long round = argc > 1 ? strtol(argv[1], NULL, 10) : 1; round > 0; round--) {
        for (size_t i = 0; i < sizeof kernels / sizeof *kernels; i++)
            kernels[i](20000 + 2000000 / (i + 1));
        MPI_Sendrecv(halo[0], 512, MPI_DOUBLE, (rank + 1) % size, 0, halo[1], 512, MPI_DOUBLE,
                     (rank + size - 1) % size, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Allreduce(halo[1], halo[0], 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    }
    return MPI_Finalize();
}
