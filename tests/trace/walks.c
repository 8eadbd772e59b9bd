/* Programs whose accesses are known: `walks matrix`, `threads`, `forever`, `fork` and so on. */
#include <perflow.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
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

/* Only by_rows is in "solve": once in this thread, and once in another. */
static void *rows_in_thread(void *unused) {
    by_rows();
    return unused;
}

static void regions(void) {
    pthread_t thread;
    perflow_region_begin("solve");
    by_rows();
    perflow_region_end("solve");
    perflow_region_begin("step");
    by_columns();
    perflow_region_begin("solve");
    pthread_create(&thread, NULL, rows_in_thread, NULL);
    pthread_join(thread, NULL);
    perflow_region_end("step");
    by_columns();
}

/* Two processes work at once. Then one closes all that it has, as daemons do, and runs `matrix`. */
static void fork_and_exec(const char *self) {
    const pid_t child = fork();
    (child ? by_columns : by_rows)();
    if (!child)
        _exit(0);
    waitpid(child, NULL, 0);
    closefrom(3);
    execl(self, self, "matrix", "fail", NULL);
}

int main(int count, char **words) {
    const char *mode = count > 1 ? words[1] : "";
    if (!strcmp(mode, "threads"))
        threads();
    if (!strcmp(mode, "matrix")) {
        by_rows();
        by_columns();
    }
    if (!strcmp(mode, "regions"))
        regions();
    if (!strcmp(mode, "fork"))
        fork_and_exec(words[0]);
    if (!strcmp(mode, "orphan") && fork() == 0) {
        by_columns();
        _exit(0);
    }
    puts("walked");
    fflush(stdout);
    while (!strcmp(mode, "forever"))
        cells[0]++;
    return count > 2 ? 7 : 0;
}
