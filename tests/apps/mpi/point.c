/* Point-to-point traffic on four ranks, most of it round a ring. */
#include "ledger.h"

#include <pthread.h>

static void modes(void) {
    static char attached[4096];
    MPI_Request received[8];
    MPI_Request sent[4];
    MPI_Buffer_attach(attached, sizeof attached);
    for (int tag = 0; tag < 8; tag++) { /* with room for more than comes */
        MPI_Irecv(in + (size_t)tag * 1000, 1000, MPI_BYTE, left, tag, WORLD, &received[tag]);
        expect("Irecv", left, tag, 1, 4L * (tag + 1));
    }
    MPI_Barrier(WORLD);
    MPI_Send(out, 4, MPI_BYTE, right, 0, WORLD);
    MPI_Bsend(out, 8, MPI_BYTE, right, 1, WORLD);
    MPI_Rsend(out, 12, MPI_BYTE, right, 2, WORLD);
    MPI_Ssend(out, 16, MPI_BYTE, right, 3, WORLD);
    MPI_Isend(out, 20, MPI_BYTE, right, 4, WORLD, &sent[0]);
    MPI_Ibsend(out, 24, MPI_BYTE, right, 5, WORLD, &sent[1]);
    MPI_Irsend(out, 28, MPI_BYTE, right, 6, WORLD, &sent[2]);
    MPI_Issend(out, 32, MPI_BYTE, right, 7, WORLD, &sent[3]);
    const char *calls[] = {"Send",  "Bsend",  "Rsend",  "Ssend",
                           "Isend", "Ibsend", "Irsend", "Issend"};
    for (int tag = 0; tag < 8; tag++)
        expect(calls[tag], right, tag, 1, 4L * (tag + 1));
    MPI_Status statuses[8];
    MPI_Waitall(8, received, statuses);
    MPI_Waitall(4, sent, statuses);
    void *buffer = NULL;
    int length = 0;
    MPI_Buffer_detach(&buffer, &length);
}

/* Each way to complete a request, on wildcard receives whose statuses the program ignores. */
static void completions(void) {
    enum { MANY = 40, WAYS = 8 };
    MPI_Status *volatile ignored = MPI_STATUSES_IGNORE;
    for (int way = 0; way < WAYS; way++) {
        MPI_Request requests[MANY + 1] = {MPI_REQUEST_NULL};
        for (int i = 1; i <= MANY; i++)
            MPI_Irecv(in + (size_t)i * 64, 64, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD,
                      &requests[i]);
        for (int i = 1; i <= MANY; i++)
            MPI_Send(out, i, MPI_BYTE, right, 100 + way, WORLD);
        int indices[MANY + 1];
        for (int done = 0, more = 0; done < MANY; done += more) {
            more = 1;
            if (way == 0)
                MPI_Wait(&requests[done + 1], IGNORE);
            else if (way == 1)
                MPI_Test(&requests[done + 1], &more, IGNORE);
            else if (way == 2)
                MPI_Waitany(MANY + 1, requests, indices, IGNORE);
            else if (way == 3)
                MPI_Testany(MANY + 1, requests, indices, &more, IGNORE);
            else if (way == 4)
                MPI_Waitsome(MANY + 1, requests, &more, indices, ignored);
            else if (way == 5)
                MPI_Testsome(MANY + 1, requests, &more, indices, ignored);
            else if (way == 6)
                MPI_Waitall(MANY + 1, requests, ignored);
            else
                MPI_Testall(MANY + 1, requests, &more, ignored);
            more *= way >= 6 ? MANY : 1;
        }
        expect("Send", right, 100 + way, MANY, MANY * (MANY + 1) / 2);
        expect("Irecv", left, 100 + way, MANY, MANY * (MANY + 1) / 2);
        MPI_Barrier(WORLD);
    }
}

static void exchanges(void) {
    MPI_Status status;
    MPI_Sendrecv(out, 3, MPI_INT, right, 10, in, 99, MPI_INT, MPI_ANY_SOURCE, 10, WORLD, &status);
    int count = 0;
    MPI_Get_count(&status, MPI_INT, &count);
    REQUIRE(status.MPI_SOURCE == left && count == 3);
    expect("Sendrecv", right, 10, 1, 12);
    expect("Sendrecv", left, 10, 0, 12);
    MPI_Sendrecv_replace(in, 5, MPI_DOUBLE, right, 11, left, 11, WORLD, IGNORE);
    expect("Sendrecv_replace", right, 11, 1, 40);
    expect("Sendrecv_replace", left, 11, 0, 40);
}

static void persistent(void) {
    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Send_init(out, 6, MPI_INT, right, 20, WORLD, &requests[0]);
    MPI_Recv_init(in, 60, MPI_INT, MPI_ANY_SOURCE, 20, WORLD, &requests[1]);
    MPI_Waitall(2, requests, statuses); /* inactive, so nothing has moved */
    for (int i = 0; i < 3; i++) {
        MPI_Start(&requests[1]);
        MPI_Start(&requests[0]);
        MPI_Waitall(2, requests, statuses);
    }
    for (int i = 0; i < 2; i++) {
        MPI_Startall(2, requests);
        MPI_Waitall(2, requests, statuses);
    }
    MPI_Waitall(2, requests, statuses);
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
    expect("Send_init", NONE, NONE, 1, 0);
    expect("Start", right, 20, 3, 72);
    expect("Start", left, 20, 3, 72);
    expect("Startall", NONE, NONE, 2, 0);
    expect("Startall", right, 20, 0, 48);
    expect("Startall", left, 20, 0, 48);
}

static void probes(void) {
    MPI_Request requests[4];
    MPI_Status statuses[4];
    for (int i = 0; i < 3; i++) {
        MPI_Isend(out, 7 + i, MPI_BYTE, right, 30 + i, WORLD, &requests[i]);
        expect("Isend", right, 30 + i, 1, 7 + i);
    }
    MPI_Probe(MPI_ANY_SOURCE, 30, WORLD, IGNORE);
    MPI_Recv(in, 99, MPI_BYTE, left, MPI_ANY_TAG, WORLD, IGNORE);
    MPI_Message message;
    MPI_Mprobe(MPI_ANY_SOURCE, 31, WORLD, &message, IGNORE);
    MPI_Mrecv(in, 99, MPI_BYTE, &message, IGNORE);
    for (int found = 0; !found;)
        MPI_Improbe(left, 32, WORLD, &found, &message, IGNORE);
    MPI_Imrecv(in, 99, MPI_BYTE, &message, &requests[3]);
    MPI_Waitall(4, requests, statuses);
    expect("Probe", left, 30, 1, 0);
    expect("Recv", left, 30, 1, 7);
    expect("Mprobe", left, 31, 1, 0);
    expect("Mrecv", left, 31, 1, 8);
    expect("Imrecv", left, 32, 1, 9);
}

/* Holes do not count. A handle that is freed comes back for a type of another size. */
static void datatypes(void) {
    for (int blocks = 2; blocks <= 4; blocks++) {
        MPI_Datatype strided;
        MPI_Type_vector(blocks, 3, 10, MPI_DOUBLE, &strided);
        MPI_Type_commit(&strided);
        MPI_Request request;
        MPI_Irecv(in, 5, strided, left, 40 + blocks, WORLD, &request);
        MPI_Send(out, 2, strided, right, 40 + blocks, WORLD);
        MPI_Type_free(&strided);
        MPI_Wait(&request, IGNORE);
        expect("Send", right, 40 + blocks, 1, 2L * blocks * 3 * 8);
        expect("Irecv", left, 40 + blocks, 1, 2L * blocks * 3 * 8);
    }
}

static void nothing_moves(void) {
    MPI_Request request;
    MPI_Send(out, 9, MPI_INT, MPI_PROC_NULL, 50, WORLD);
    MPI_Recv(in, 9, MPI_INT, MPI_PROC_NULL, 50, WORLD, IGNORE);
    MPI_Irecv(in, 9, MPI_INT, MPI_PROC_NULL, 50, WORLD, &request);
    MPI_Wait(&request, IGNORE);
    expect("Send", NONE, NONE, 1, 0);
    expect("Recv", NONE, NONE, 1, 0);
    expect("Irecv", NONE, NONE, 1, 0);

    MPI_Irecv(in, 9, MPI_INT, left, 51, WORLD, &request);
    MPI_Cancel(&request);
    MPI_Wait(&request, IGNORE);
    expect("Irecv", left, 51, 1, 0);

    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    REQUIRE(MPI_Send(out, 1, MPI_INT, size, 52, WORLD) != MPI_SUCCESS);
    REQUIRE(MPI_Send(out, 1, MPI_DATATYPE_NULL, right, 52, WORLD) != MPI_SUCCESS);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
    expect("Send", NONE, NONE, 2, 0);
}

static void swap_with(MPI_Comm comm, int peer, int world_peer, int tag) {
    MPI_Request request;
    MPI_Irecv(in, 99, MPI_BYTE, MPI_ANY_SOURCE, tag, comm, &request);
    MPI_Send(out, tag, MPI_BYTE, peer, tag, comm);
    MPI_Comm_free(&comm); /* while the receive, whose source is not known yet, is pending */
    MPI_Wait(&request, IGNORE);
    expect("Send", world_peer, tag, 1, tag);
    expect("Irecv", world_peer, tag, 1, tag);
}

static void communicators(void) {
    MPI_Comm comm;
    MPI_Comm_split(WORLD, 0, -rank, &comm); /* reversed: world rank r is 3 - r here */
    swap_with(comm, rank, 3 - rank, 60);
    MPI_Comm_split(WORLD, rank % 2, rank, &comm);
    swap_with(comm, 1 - rank / 2, rank ^ 2, 61);
    MPI_Comm half;
    MPI_Comm_split(WORLD, rank % 2, rank, &half);
    MPI_Intercomm_create(half, 0, WORLD, 1 - rank % 2, 99, &comm);
    swap_with(comm, rank / 2, rank ^ 1, 62);
    MPI_Comm_dup(MPI_COMM_SELF, &comm);
    swap_with(comm, 0, rank, 63);
}

static void version_4(void) {
#if MPI_VERSION >= 4
    MPI_Request request;
    MPI_Irecv_c(in, 99, MPI_INT, left, 70, WORLD, &request);
    MPI_Send_c(out, 11, MPI_INT, right, 70, WORLD);
    MPI_Wait(&request, IGNORE);
    expect("Send", right, 70, 1, 44);
    expect("Irecv", left, 70, 1, 44);

    MPI_Isendrecv(out, 2, MPI_INT, right, 71, in, 2, MPI_INT, left, 71, WORLD, &request);
    MPI_Wait(&request, IGNORE);
    expect("Isendrecv", right, 71, 1, 8);
    expect("Isendrecv", left, 71, 0, 8);

    MPI_Request parts[2];
    MPI_Status statuses[2];
    MPI_Psend_init(out, 2, 3, MPI_INT, right, 72, WORLD, MPI_INFO_NULL, &parts[0]);
    MPI_Precv_init(in, 2, 3, MPI_INT, left, 72, WORLD, MPI_INFO_NULL, &parts[1]);
    MPI_Start(&parts[1]);
    MPI_Start(&parts[0]);
    MPI_Pready_range(0, 1, parts[0]);
    MPI_Waitall(2, parts, statuses);
    MPI_Request_free(&parts[0]);
    MPI_Request_free(&parts[1]);
    expect("Start", right, 72, 1, 24);
    expect("Start", left, 72, 1, 24);

    MPI_Allreduce_init(out, in, 5, MPI_INT, MPI_SUM, WORLD, MPI_INFO_NULL, &request);
    for (int i = 0; i < 2; i++) {
        MPI_Start(&request);
        MPI_Wait(&request, IGNORE);
    }
    MPI_Request_free(&request);
    expect("Start", NONE, NONE, 2, 40);
#endif
}

static void everything(char **arguments) {
    (void)arguments;
    begin();
    void (*const parts[])(void) = {modes,     completions,   exchanges,     persistent, probes,
                                   datatypes, nothing_moves, communicators, version_4};
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++) {
        parts[i]();
        MPI_Barrier(WORLD);
    }
    MPI_Finalize();
}

static void all_to_all(char **arguments) {
    (void)arguments;
    begin();
    MPI_Request requests[8];
    MPI_Status statuses[8];
    for (int peer = 0; peer < 4; peer++) {
        MPI_Isend(out, 1, MPI_DOUBLE, peer, 0, WORLD, &requests[peer]);
        MPI_Irecv(in + (size_t)peer * 8, 1, MPI_DOUBLE, peer, 0, WORLD, &requests[4 + peer]);
    }
    MPI_Waitall(8, requests, statuses);
    MPI_Finalize();
}

enum { THREADS = 4, LAPS = 3000 };

static void *send_to_self(void *argument) {
    const int tag = *(const int *)argument;
    char received[8];
    for (int lap = 0; lap < LAPS; lap++) {
        MPI_Request request;
        MPI_Irecv(received, 8, MPI_BYTE, MPI_ANY_SOURCE, tag, WORLD, &request);
        MPI_Send(out, tag, MPI_BYTE, rank, tag, WORLD);
        MPI_Wait(&request, IGNORE);
    }
    return NULL;
}

/* A request's handle that one thread completes is at once given to another. */
static void threads(char **arguments) {
    (void)arguments;
    setenv("THREADED", "1", 1);
    begin();
    pthread_t workers[THREADS];
    int tags[THREADS] = {1, 2, 3, 4};
    for (int i = 0; i < THREADS; i++)
        pthread_create(&workers[i], NULL, send_to_self, &tags[i]);
    for (int i = 0; i < THREADS; i++) {
        pthread_join(workers[i], NULL);
        expect("Send", rank, tags[i], LAPS, (long)LAPS * tags[i]);
        expect("Irecv", rank, tags[i], LAPS, (long)LAPS * tags[i]);
    }
    MPI_Finalize();
}

static void tags(char **arguments) {
    begin();
    const long count = strtol(arguments[0], NULL, 10);
    for (int tag = 0; tag < count; tag++)
        MPI_Sendrecv(out, 3, MPI_BYTE, rank, tag, in, 9, MPI_BYTE, rank, tag, WORLD, IGNORE);
    MPI_Finalize();
}

MAIN(CASE(everything), CASE(all_to_all), CASE(threads), CASE(tags))
