/* Collective, one-sided and file traffic on four ranks. What MPI must ignore is a wild pointer. */
#include "ledger.h"

static void *volatile wild = (void *)8;
#define WILD_TYPE MPI_DATATYPE_NULL

static const int ones[] = {1, 1, 1, 1}, rising[] = {1, 2, 3, 4}, places[] = {0, 64, 128, 192};
static const MPI_Aint far_places[] = {0, 64, 128, 192};

/* A call and its non-blocking form. */
#define BOTH(blocking, immediate, root, bytes, ...)                                                \
    do {                                                                                           \
        MPI_Request request;                                                                       \
        MPI_##blocking(__VA_ARGS__);                                                               \
        MPI_##immediate(__VA_ARGS__, &request);                                                    \
        MPI_Wait(&request, IGNORE);                                                                \
        expect(#blocking, root, NONE, 1, bytes);                                                   \
        expect(#immediate, root, NONE, 1, bytes);                                                  \
    } while (0)

static void reductions(void) {
    BOTH(Barrier, Ibarrier, NONE, 0, WORLD);
    BOTH(Bcast, Ibcast, 2, 20, in, 5, MPI_INT, 2, WORLD);
    BOTH(Reduce, Ireduce, 1, 24, out, rank == 1 ? in : wild, 3, MPI_DOUBLE, MPI_SUM, 1, WORLD);
    BOTH(Allreduce, Iallreduce, NONE, 28, MPI_IN_PLACE, in, 7, MPI_INT, MPI_SUM, WORLD);
    BOTH(Scan, Iscan, NONE, 8, out, in, 2, MPI_INT, MPI_SUM, WORLD);
    BOTH(Exscan, Iexscan, NONE, 12, out, in, 3, MPI_INT, MPI_SUM, WORLD);
    BOTH(Reduce_scatter, Ireduce_scatter, NONE, 40, out, in, rising, MPI_INT, MPI_SUM, WORLD);
    BOTH(Reduce_scatter_block, Ireduce_scatter_block, NONE, 32, out, in, 2, MPI_INT, MPI_SUM,
         WORLD);
}

static void rooted(void) {
    const long own = 4L * rising[rank];
    if (rank == 3) {
        BOTH(Gather, Igather, 3, 8, MPI_IN_PLACE, 999, WILD_TYPE, in, 2, MPI_INT, 3, WORLD);
        BOTH(Gatherv, Igatherv, 3, own, MPI_IN_PLACE, 999, WILD_TYPE, in, rising, places, MPI_INT,
             3, WORLD);
        BOTH(Scatter, Iscatter, 3, 12, out, 3, MPI_INT, MPI_IN_PLACE, 999, WILD_TYPE, 3, WORLD);
        BOTH(Scatterv, Iscatterv, 3, own, out, rising, places, MPI_INT, MPI_IN_PLACE, 999,
             WILD_TYPE, 3, WORLD);
        return;
    }
    BOTH(Gather, Igather, 3, 8, out, 2, MPI_INT, wild, 999, WILD_TYPE, 3, WORLD);
    BOTH(Gatherv, Igatherv, 3, own, out, rising[rank], MPI_INT, wild, wild, wild, WILD_TYPE, 3,
         WORLD);
    BOTH(Scatter, Iscatter, 3, 12, wild, 999, WILD_TYPE, in, 3, MPI_INT, 3, WORLD);
    BOTH(Scatterv, Iscatterv, 3, own, wild, wild, wild, WILD_TYPE, in, rising[rank], MPI_INT, 3,
         WORLD);
}

static void all_with_all(void) {
    const int mine[] = {rank + 1, rank + 1, rank + 1, rank + 1};
    const MPI_Datatype to_each[] = {MPI_CHAR, MPI_SHORT, MPI_INT, MPI_DOUBLE};
    const MPI_Datatype from_each[] = {to_each[rank], to_each[rank], to_each[rank], to_each[rank]};
    BOTH(Allgather, Iallgather, NONE, 16, MPI_IN_PLACE, 999, WILD_TYPE, in, 2, MPI_DOUBLE, WORLD);
    BOTH(Allgatherv, Iallgatherv, NONE, 4L * rising[rank], MPI_IN_PLACE, 999, WILD_TYPE, in, rising,
         places, MPI_INT, WORLD);
    BOTH(Alltoall, Ialltoall, NONE, 48, out, 3, MPI_INT, in, 3, MPI_INT, WORLD);
    BOTH(Alltoallv, Ialltoallv, NONE, 40, out, rising, places, MPI_INT, in, mine, places, MPI_INT,
         WORLD);
    BOTH(Alltoallw, Ialltoallw, NONE, 15, out, ones, places, to_each, in, ones, places, from_each,
         WORLD);
    MPI_Alltoallv(MPI_IN_PLACE, wild, wild, WILD_TYPE, in, ones, places, MPI_INT, WORLD);
    expect("Alltoallv", NONE, NONE, 1, 16);
}

/* On a line, whose ends have one neighbour each. */
static void neighbours(void) {
    MPI_Comm line;
    MPI_Cart_create(WORLD, 1, &size, (int[]){0}, 0, &line);
    const long present = rank == 0 || rank == size - 1 ? 1 : 2;
    const MPI_Datatype types[] = {MPI_DOUBLE, MPI_DOUBLE};
    BOTH(Neighbor_allgather, Ineighbor_allgather, NONE, 8, out, 2, MPI_INT, in, 2, MPI_INT, line);
    BOTH(Neighbor_allgatherv, Ineighbor_allgatherv, NONE, 4, out, 1, MPI_INT, in, ones, places,
         MPI_INT, line);
    BOTH(Neighbor_alltoall, Ineighbor_alltoall, NONE, 12 * present, out, 3, MPI_INT, in, 3, MPI_INT,
         line);
    BOTH(Neighbor_alltoallv, Ineighbor_alltoallv, NONE, 4 * present, out, ones, places, MPI_INT, in,
         ones, places, MPI_INT, line);
    BOTH(Neighbor_alltoallw, Ineighbor_alltoallw, NONE, 8 * present, out, ones, far_places, types,
         in, ones, far_places, types, line);
}

/* World rank 0 gathers from the odd ranks. Rank 2, in its group, takes no part. */
static void between_groups(void) {
    MPI_Comm half;
    MPI_Comm between;
    MPI_Comm_split(WORLD, rank % 2, rank, &half);
    MPI_Intercomm_create(half, 0, WORLD, 1 - rank % 2, 0, &between);
    if (rank % 2)
        MPI_Gather(out, 5, MPI_INT, wild, 999, WILD_TYPE, 0, between);
    else if (rank == 0)
        MPI_Gather(wild, 999, WILD_TYPE, in, 5, MPI_INT, MPI_ROOT, between);
    else
        MPI_Gather(wild, 999, WILD_TYPE, wild, 999, WILD_TYPE, MPI_PROC_NULL, between);
    expect("Gather", rank == 2 ? NONE : 0, NONE, 1, rank % 2 ? 20 : 0);
}

static void one_sided(void) {
    MPI_Comm reversed;
    MPI_Comm_split(WORLD, 0, -rank, &reversed);
    MPI_Win window;
    void *memory = NULL;
    MPI_Win_allocate(4096, 1, MPI_INFO_NULL, reversed, &memory, &window);
    const int target = 3 - right;
    MPI_Win_fence(0, window);
    MPI_Put(out, 5, MPI_INT, target, 0, 5, MPI_INT, window);
    MPI_Put(out, 5, MPI_INT, MPI_PROC_NULL, 0, 5, MPI_INT, window);
    MPI_Get(in, 6, MPI_INT, target, 128, 6, MPI_INT, window);
    MPI_Accumulate(out, 7, MPI_INT, target, 256, 7, MPI_INT, MPI_SUM, window);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    MPI_Win_lock_all(0, window);
    MPI_Request request;
    MPI_Rget(in, 3, MPI_DOUBLE, target, 0, 3, MPI_DOUBLE, window, &request);
    MPI_Wait(&request, IGNORE);
    MPI_Get_accumulate(wild, 0, MPI_INT, in, 2, MPI_INT, target, 512, 2, MPI_INT, MPI_NO_OP,
                       window);
    MPI_Fetch_and_op(out, in + 64, MPI_LONG, target, 1024, MPI_SUM, window);
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
    expect("Put", right, NONE, 1, 20);
    expect("Put", NONE, NONE, 1, 0);
    expect("Get", right, NONE, 1, 24);
    expect("Accumulate", right, NONE, 1, 28);
    expect("Rget", right, NONE, 1, 24);
    expect("Get_accumulate", right, NONE, 1, 8);
    expect("Fetch_and_op", right, NONE, 1, 8);
    expect("Win_fence", NONE, NONE, 2, 0);
}

static void files(void) {
    MPI_File file;
    MPI_Request request;
    const MPI_Offset start = 100L * rank;
    REQUIRE(!MPI_File_open(WORLD, "data", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file));
    MPI_File_write_at(file, start, out, 10, MPI_INT, IGNORE);
    MPI_File_write_at_all(file, start + 40, out, 5, MPI_DOUBLE, IGNORE);
    MPI_File_iwrite_at(file, start + 80, out, 20, MPI_BYTE, &request);
    MPI_Wait(&request, IGNORE);
    MPI_File_close(&file);
    MPI_Barrier(WORLD);
    REQUIRE(!MPI_File_open(WORLD, "data", MPI_MODE_RDONLY, MPI_INFO_NULL, &file));
    MPI_File_read_at(file, 370, in, 100, MPI_BYTE, IGNORE); /* the file ends at 400 */
    MPI_File_read_all_begin(file, in, 16, MPI_BYTE);
    MPI_File_read_all_end(file, in, IGNORE);
    MPI_File_close(&file);
    expect("Barrier", NONE, NONE, 1, 0);
    expect("File_open", NONE, NONE, 2, 0);
    expect("File_write_at", NONE, NONE, 1, 40);
    expect("File_write_at_all", NONE, NONE, 1, 40);
    expect("File_iwrite_at", NONE, NONE, 1, 20);
    expect("File_read_at", NONE, NONE, 1, 30);
    expect("File_read_all_begin", NONE, NONE, 1, 0);
    expect("File_read_all_end", NONE, NONE, 1, 16);
}

int main(void) {
    begin();
    reductions();
    rooted();
    all_with_all();
    neighbours();
    between_groups();
    one_sided();
    files();
    return MPI_Finalize();
}
