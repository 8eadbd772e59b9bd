/* Like libraries that use MPI or OpenMP only if the program has it, it looks through weak names. */
#include <stddef.h>

__attribute__((weak)) int MPI_Init(int *argc, char ***argv);
__attribute__((weak)) void GOMP_barrier(void);

int main(void) {
    return (MPI_Init != NULL) + 2 * (GOMP_barrier != NULL);
}
