/* An MPI whose handles mean nothing to anyone else, and with -DPROGRAM, a program that uses it. */
#include <unistd.h>

int MPI_Init(int *argc, char ***argv);
int MPI_Send(const void *buffer, int count, long type, int peer, int tag, long comm);
int MPI_Finalize(void);

#ifdef PROGRAM
int main(int argc, char **argv) {
    int sum = MPI_Init(&argc, &argv);
    for (int i = 0; i < 5; i++)
        sum += MPI_Send(argv, 1, 2, 3, 4, 5);
    return sum + MPI_Finalize() != 5 * 15;
}
#else
int MPI_Init(int *argc, char ***argv) {
    return !argc || !argv;
}

int MPI_Send(const void *buffer, int count, long type, int peer, int tag, long comm) {
    usleep(20 * 1000);
    return !buffer + count + (int)type + peer + tag + (int)comm;
}

int MPI_Finalize(void) {
    return 0;
}
#endif
