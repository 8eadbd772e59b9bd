/* Programs whose accesses are known: `walks matrix`, `threads`, `forever` and `fork`. */
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { ROWS = 128, COLUMNS = 256, STORES = 5000, THREADS = 3, NAP_NS = 50000000 };

static _Alignas(4096) volatile double matrix[ROWS][COLUMNS];
static volatile long cells[THREADS];

__attribute__((noinline)) static void by_rows(void) {
    for (int row = 0; row < ROWS; row++)
        for (int column = 0; column < COLUMNS; column++)
            matrix[row][column] = 1; /* along a row */
}

__attribute__((noinline)) static void by_columns(void) {
    for (int column = 0; column < COLUMNS; column++)
        for (int row = 0; row < ROWS; row++)
            matrix[row][column] = 2; /* down a column */
}

static void *store(void *cell) {
    long count = STORES * (1 + ((volatile long *)cell - cells));
    for (long i = 0; i < count; i++)
        *(volatile long *)cell = i;
    return NULL;
}

/* The last starts after the others have ended, and so gets a number that Valgrind has used. */
static void threads(void) {
    pthread_t started[THREADS];
    for (int i = 0; i < THREADS - 1; i++)
        pthread_create(&started[i], NULL, store, (void *)&cells[i]);
    for (int i = 0; i < THREADS - 1; i++)
        pthread_join(started[i], NULL);
    nanosleep(&(struct timespec){.tv_nsec = NAP_NS}, NULL);
    pthread_create(&started[THREADS - 1], NULL, store, (void *)&cells[THREADS - 1]);
    pthread_join(started[THREADS - 1], NULL);
}

int main(int count, char **words) {
    const char *mode = count > 1 ? words[1] : "";
    if (!strcmp(mode, "threads"))
        threads();
    if (!strcmp(mode, "matrix")) {
        by_rows();
        by_columns();
    }
    if (!strcmp(mode, "fork") && fork() == 0)
        _exit(0);
    if (!strcmp(mode, "fork"))
        execl(words[0], words[0], NULL);
    puts("walked");
    fflush(stdout);
    while (!strcmp(mode, "forever"))
        cells[0]++;
    return count > 2 ? 7 : 0;
}
