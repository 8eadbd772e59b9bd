/* Beside each call, a program says what a profile should hold for it. The test adds those up. */
#pragma once

#include "../cases.h"

#include <mpi.h>

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE
/* A peer or a tag that the profile leaves NULL. */
enum { NONE = -100 };

static int rank, size, right, left;
static char out[1 << 16], in[1 << 16];

static inline void begin(void) {
    int level = 0;
    MPI_Init_thread(NULL, NULL, getenv("THREADED") ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE,
                    &level);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    right = (rank + 1) % size;
    left = (rank + size - 1) % size;
}

static inline void expect(const char *call, int peer, int tag, long calls, long bytes) {
    char name[32];
    snprintf(name, sizeof name, "expected.%d", rank);
    FILE *ledger = fopen(name, "a");
    REQUIRE(ledger != NULL);
    fprintf(ledger, "%d MPI_%s %d %d %ld %ld\n", rank, call, peer, tag, calls, bytes);
    fclose(ledger);
}
