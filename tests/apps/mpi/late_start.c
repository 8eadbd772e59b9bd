/* For Open MPI. Task 1 is held up inside MPI_Init, and each says whether it came out too soon. */
#include <dlfcn.h>
#include <fcntl.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* MPI_Init calls this between its exchange of addresses and its last barrier. */
int ompi_proc_complete_init(void) {
    const char *task = getenv("SLURM_PROCID");
    if (task && strcmp(task, "1") == 0) {
        sleep(1);
        close(creat("was_late", 0600));
    }
    int (*const real)(void) = dlsym(RTLD_NEXT, "ompi_proc_complete_init");
    return real();
}

int main(int count, char **words) {
    MPI_Init(&count, &words);
    puts(access("was_late", F_OK) == 0 ? "after it" : "before it");
    MPI_Finalize();
}
