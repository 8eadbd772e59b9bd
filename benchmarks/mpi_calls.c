/*
 * What a tool adds to an MPI call, in nanoseconds. One rank runs each loop by turns through the
 * tool, and straight into the MPI library, so that both meet the same state of the machine.
 */
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { LAPS = 2000, TURNS = 101 };

struct calls {
    __typeof__(MPI_Test) *test;
    __typeof__(MPI_Iprobe) *iprobe;
    __typeof__(MPI_Send) *send;
    __typeof__(MPI_Recv) *recv;
    __typeof__(MPI_Isend) *isend;
    __typeof__(MPI_Irecv) *irecv;
    __typeof__(MPI_Wait) *wait;
};

static MPI_Request pending;
static double sent, received;

static void test(const struct calls *mpi) {
    int flag = 0;
    mpi->test(&pending, &flag, MPI_STATUS_IGNORE);
}

static void iprobe(const struct calls *mpi) {
    int flag = 0;
    mpi->iprobe(MPI_ANY_SOURCE, 1, MPI_COMM_WORLD, &flag, MPI_STATUS_IGNORE);
}

static void send_recv(const struct calls *mpi) {
    mpi->send(&sent, 1, MPI_DOUBLE, 0, 2, MPI_COMM_WORLD);
    mpi->recv(&received, 1, MPI_DOUBLE, 0, 2, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void isend_irecv_wait(const struct calls *mpi) {
    MPI_Request requests[2];
    mpi->irecv(&received, 1, MPI_DOUBLE, 0, 3, MPI_COMM_WORLD, &requests[0]);
    mpi->isend(&sent, 1, MPI_DOUBLE, 0, 3, MPI_COMM_WORLD, &requests[1]);
    mpi->wait(&requests[0], MPI_STATUS_IGNORE);
    mpi->wait(&requests[1], MPI_STATUS_IGNORE);
}

static double lap_ns(void (*lap)(const struct calls *), const struct calls *mpi) {
    struct timespec start;
    struct timespec end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    for (int i = 0; i < LAPS; i++)
        lap(mpi);
    clock_gettime(CLOCK_MONOTONIC, &end);
    return ((double)(end.tv_sec - start.tv_sec) * 1e9 + (double)(end.tv_nsec - start.tv_nsec)) /
           LAPS;
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static struct calls calls_in(void *library) {
    return (struct calls){dlsym(library, "MPI_Test"),  dlsym(library, "MPI_Iprobe"),
                          dlsym(library, "MPI_Send"),  dlsym(library, "MPI_Recv"),
                          dlsym(library, "MPI_Isend"), dlsym(library, "MPI_Irecv"),
                          dlsym(library, "MPI_Wait")};
}

int main(void) {
    MPI_Init(NULL, NULL);
    Dl_info library;
    if (!dladdr(dlsym(RTLD_DEFAULT, "PMPI_Get_version"), &library))
        return 1;
    const struct calls direct = calls_in(dlopen(library.dli_fname, RTLD_NOW | RTLD_NOLOAD));
    const struct calls wrapped = calls_in(RTLD_DEFAULT);
    MPI_Irecv(&received, 1, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD, &pending);
    const struct {
        void (*lap)(const struct calls *);
        int calls;
    } loops[] = {{test, 1}, {iprobe, 1}, {send_recv, 2}, {isend_irecv_wait, 4}};
    for (size_t i = 0; i < sizeof loops / sizeof *loops; i++) {
        double added[TURNS];
        for (int turn = 0; turn < TURNS; turn++)
            added[turn] = lap_ns(loops[i].lap, &wrapped) - lap_ns(loops[i].lap, &direct);
        qsort(added, TURNS, sizeof *added, ascending);
        printf("added %f\n", added[TURNS / 2] / loops[i].calls);
    }
    MPI_Send(&sent, 1, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD);
    MPI_Wait(&pending, MPI_STATUS_IGNORE);
    return MPI_Finalize();
}
