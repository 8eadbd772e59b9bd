/*
 * What a tool adds to an MPI call, in nanoseconds. One rank runs each loop by turns through the
 * tool, and straight into the MPI library, so that both meet the same state of the machine.
 * Two ranks do the same with a ping-pong.
 */
#include "timing.h"

#include <dlfcn.h>
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>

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

static int rank;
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

static void ping_pong(const struct calls *mpi) {
    if (rank == 0)
        mpi->send(&sent, 1, MPI_DOUBLE, 1, 4, MPI_COMM_WORLD);
    mpi->recv(&received, 1, MPI_DOUBLE, 1 - rank, 4, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (rank == 1)
        mpi->send(&sent, 1, MPI_DOUBLE, 0, 4, MPI_COMM_WORLD);
}

static double lap_ns(void (*lap)(const struct calls *), const struct calls *mpi) {
    const double start = now_s();
    for (int i = 0; i < LAPS; i++)
        lap(mpi);
    return (now_s() - start) * 1e9 / LAPS;
}

static struct calls calls_in(void *library) {
    return (struct calls){dlsym(library, "MPI_Test"),  dlsym(library, "MPI_Iprobe"),
                          dlsym(library, "MPI_Send"),  dlsym(library, "MPI_Recv"),
                          dlsym(library, "MPI_Isend"), dlsym(library, "MPI_Irecv"),
                          dlsym(library, "MPI_Wait")};
}

static struct calls direct, wrapped;
static volatile uint64_t ticks;

static inline uint64_t counter(void) {
#if defined(__x86_64__)
    return __builtin_ia32_rdtsc();
#else
    uint64_t value;
    __asm__ volatile("mrs %0, cntvct_el0" : "=r"(value));
    return value;
#endif
}

/* The least that any tool adds if it times every call. Seven words carry any of these. */
#define CLOCKED(call)                                                                              \
    static int clocked_##call(long a, long b, long c, long d, long e, long f, long g) {            \
        const uint64_t start = counter();                                                          \
        const int result =                                                                         \
            ((__typeof__(clocked_##call) *)(void (*)(void))direct.call)(a, b, c, d, e, f, g);      \
        ticks += counter() - start;                                                                \
        return result;                                                                             \
    }
CLOCKED(test)
CLOCKED(iprobe)
CLOCKED(send)
CLOCKED(recv)
CLOCKED(isend)
CLOCKED(irecv)
CLOCKED(wait)

static const struct calls clocked = {
    (void *)clocked_test,  (void *)clocked_iprobe, (void *)clocked_send, (void *)clocked_recv,
    (void *)clocked_isend, (void *)clocked_irecv,  (void *)clocked_wait};

static void compare(void (*lap)(const struct calls *), int parts) {
    double plain[TURNS];
    double added[TURNS];
    double clocks[TURNS];
    for (int turn = 0; turn < TURNS; turn++) {
        plain[turn] = lap_ns(lap, &direct);
        added[turn] = lap_ns(lap, &wrapped) - plain[turn];
        clocks[turn] = lap_ns(lap, &clocked) - plain[turn];
    }
    if (rank == 0)
        printf("plain %f added %f clocks %f\n", median(plain, TURNS) / parts,
               median(added, TURNS) / parts, median(clocks, TURNS) / parts);
}

int main(void) {
    int size = 1;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    Dl_info library;
    if (!dladdr(dlsym(RTLD_DEFAULT, "PMPI_Get_version"), &library))
        return 1;
    direct = calls_in(dlopen(library.dli_fname, RTLD_NOW | RTLD_NOLOAD));
    wrapped = calls_in(RTLD_DEFAULT);
    if (size == 2) {
        compare(ping_pong, 2);
        return MPI_Finalize();
    }
    MPI_Irecv(&received, 1, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD, &pending);
    compare(test, 1);
    compare(iprobe, 1);
    compare(send_recv, 2);
    compare(isend_irecv_wait, 4);
    MPI_Send(&sent, 1, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD);
    MPI_Wait(&pending, MPI_STATUS_IGNORE);
    return MPI_Finalize();
}
