/* Tight runs of polls, with a second's sleep after each of the first two. */
#include <mpi.h>
#include <unistd.h>

int main(void) {
    MPI_Init(NULL, NULL);
    for (int run = 0; run < 3; run++) {
        int flag = 0;
        for (int poll = 0; poll < 100500; poll++)
            MPI_Iprobe(0, 0, MPI_COMM_SELF, &flag, MPI_STATUS_IGNORE);
        sleep(run < 2);
    }
    return MPI_Finalize();
}
