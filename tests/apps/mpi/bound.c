/* Prints the file that each way of naming an MPI call leads to. */
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>

static void *volatile table[] = {(void *)MPI_Barrier};
static const void *volatile caller;

static void print_file(const void *function) {
    Dl_info found;
    puts(dladdr(function, &found) ? found.dli_fname : "?");
}

int main(void) {
    MPI_Init(NULL, NULL);
    caller = (const void *)MPI_Send;
    print_file(caller);
    print_file(table[0]);
    print_file(dlsym(RTLD_DEFAULT, "MPI_Recv"));
    print_file(dlsym(RTLD_DEFAULT, "PMPI_Recv"));
    return MPI_Finalize();
}
