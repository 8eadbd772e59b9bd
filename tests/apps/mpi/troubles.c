/* MPI programs with one trouble each. An argument sets how bad it is, and 0 makes them healthy. */
#include "ledger.h"

#include <unistd.h>

enum { STEPS = 10 };

KEEP static void forces(double seconds) {
    BURN(seconds);
}

KEEP static void neighbours(double seconds) {
    BURN(seconds);
}

static double planted_s;

KEEP static void planted_work(double seconds) {
    planted_s -= MPI_Wtime();
    BURN(seconds);
    planted_s += MPI_Wtime();
}

KEEP static void planted_sleep(double seconds) {
    planted_s -= MPI_Wtime();
    const struct timespec until = {.tv_nsec = (long)(seconds * 1e9)};
    for (struct timespec rest = until; nanosleep(&rest, &rest) != 0;)
        ;
    planted_s += MPI_Wtime();
}

static double begin_with(char **arguments) {
    begin();
    MPI_Barrier(WORLD);
    return strtod(arguments[0], NULL) / STEPS;
}

static void end(void) {
    if (planted_s > 0)
        printf("%f\n", planted_s);
    MPI_Finalize();
}

static void uneven(char **arguments) {
    const double extra = begin_with(arguments);
    for (int step = 0; step < STEPS; step++) {
        forces(0.08);
        if (rank == 1)
            planted_work(extra);
        MPI_Allreduce(out, in, 1, MPI_INT, MPI_SUM, WORLD);
    }
    end();
}

static void by_turns(char **arguments) {
    const double extra = begin_with(arguments);
    for (int step = 0; step < STEPS; step++) {
        forces(0.04);
        if (step % size == rank)
            planted_work(extra);
        MPI_Barrier(WORLD);
    }
    end();
}

/* The last rank, which has a node to itself, is slower at everything. */
static void slow_node(char **arguments) {
    const double extra = begin_with(arguments) * (rank == size - 1);
    for (int step = 0; step < STEPS; step++) {
        forces(0.04 + extra / 2);
        neighbours(0.04 + extra / 2);
        MPI_Barrier(WORLD);
    }
    end();
}

/* The same bytes, in messages of the argument's size. */
static void pieces(char **arguments) {
    begin();
    const int bytes = (int)strtol(arguments[0], NULL, 10);
    forces(0.5);
    for (int sent = 0; sent < 1 << 23; sent += bytes)
        MPI_Sendrecv(out, bytes, MPI_BYTE, right, 0, in, bytes, MPI_BYTE, left, 0, WORLD, IGNORE);
    end();
}

/* Rank 1 is late for rank 0, in the way and the call that the arguments name. */
static void late(char **arguments) {
    const double delay = begin_with(arguments);
    const char *call = arguments[2];
    for (int step = 0; step < STEPS; step++) {
        if (rank == 1)
            (strcmp(arguments[1], "sleep") == 0 ? planted_sleep : planted_work)(delay);
        MPI_Request request;
        if (strcmp(call, "MPI_Allreduce") == 0) {
            MPI_Allreduce(out, in, 1, MPI_INT, MPI_SUM, WORLD);
        } else if (strcmp(call, "MPI_Ssend") == 0) {
            if (rank == 0)
                MPI_Ssend(out, 8, MPI_BYTE, 1, 0, WORLD);
            else
                MPI_Recv(in, 8, MPI_BYTE, 0, 0, WORLD, IGNORE);
        } else if (rank == 1) {
            MPI_Send(out, 8, MPI_BYTE, 0, step, WORLD);
        } else if (strcmp(call, "MPI_Recv") == 0) {
            MPI_Recv(in, 8, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, IGNORE);
        } else {
            MPI_Irecv(in, 8, MPI_BYTE, 1, step, WORLD, &request);
            for (int done = 0; !done && strcmp(call, "MPI_Test") == 0;)
                MPI_Test(&request, &done, IGNORE);
            MPI_Wait(&request, IGNORE);
        }
    }
    end();
}

/* Each rank waits for the next, and only the last is late of itself. */
static void chain(char **arguments) {
    const double delay = begin_with(arguments);
    for (int step = 0; step < STEPS; step++) {
        if (rank == size - 1)
            planted_sleep(delay);
        else
            MPI_Recv(in, 8, MPI_BYTE, right, 0, WORLD, IGNORE);
        if (rank > 0)
            MPI_Send(out, 8, MPI_BYTE, left, 0, WORLD);
    }
    end();
}

/*
 * Many brief steps in which rank 0 is late, then as many for rank 1, and then one long delay of
 * rank 1's. Each step has a wildcard, two tags out of order, and a cancelled request.
 */
static void phases(char **arguments) {
    const long steps = strtol(arguments[0], NULL, 10);
    begin();
    for (long step = 0; step < 2 * steps; step++) {
        const int tag = (int)(step % 1000);
        MPI_Request request;
        if (rank == step / steps) {
            planted_s -= MPI_Wtime();
            for (const double end = MPI_Wtime() + 100e-6; MPI_Wtime() < end;)
                ;
            planted_s += MPI_Wtime();
            MPI_Isend(out, 8, MPI_BYTE, left, tag, WORLD, &request);
            MPI_Request_free(&request);
            MPI_Send(out, 8, MPI_BYTE, left, tag + 1, WORLD);
            MPI_Recv(in, 8, MPI_BYTE, left, 0, WORLD, IGNORE);
        } else {
            MPI_Irecv(in, 8, MPI_BYTE, left, 2000, WORLD, &request);
            MPI_Cancel(&request);
            MPI_Wait(&request, IGNORE);
            MPI_Recv(in, 8, MPI_BYTE, left, tag + 1, WORLD, IGNORE);
            MPI_Recv(in, 8, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, IGNORE);
            MPI_Send(out, 8, MPI_BYTE, left, 0, WORLD);
        }
    }
    printf("%d %f\n", rank, planted_s);
    if (rank == 1)
        planted_work(0.7); /* for five periods of `waits`, whose estimate may be one period short */
    MPI_Barrier(WORLD);
    MPI_Finalize();
}

/* Rank 1 waits for a message that nobody sends, or never stops working. */
static void hang(char **arguments) {
    begin();
    MPI_Barrier(WORLD);
    printf("started\n");
    fflush(stdout);
    if (rank == 1 && strcmp(arguments[0], "receive") == 0)
        MPI_Recv(in, 8, MPI_BYTE, 0, 77, WORLD, IGNORE);
    else if (rank == 1)
        planted_work(1000);
    MPI_Barrier(WORLD);
    end();
}

MAIN(CASE(uneven), CASE(by_turns), CASE(slow_node), CASE(pieces), CASE(late), CASE(chain),
     CASE(phases), CASE(hang))
