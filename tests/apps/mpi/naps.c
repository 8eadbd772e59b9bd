/* After seconds in which it never leaves its CPU, it sleeps for 1 ms inside each of 500 calls. */
#include "../spin.h"

#include <mpi.h>
#include <unistd.h>

static int nap(MPI_Comm comm, int key, void *state, void *value, void *copy, int *is_copied) {
    (void)comm, (void)key, (void)state, (void)value, (void)copy;
    *is_copied = 0;
    return usleep(1000);
}

static void steps(int count) {
    for (int i = 0; i < count; i++) {
        MPI_Comm copy;
        BURN(0.001);
        MPI_Comm_dup(MPI_COMM_SELF, &copy);
        MPI_Comm_free(&copy);
    }
}

int main(void) {
    int key = 0;
    MPI_Init(NULL, NULL);
    steps(3000);
    MPI_Comm_create_keyval(nap, MPI_COMM_NULL_DELETE_FN, &key, NULL);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
    steps(500);
    return MPI_Finalize();
}
