/* Threads that share lines in known ways: `shares false`, `padded`, `true` and `in_turn`. */
#include <pthread.h>

enum { THREADS = 3, STEPS = 2000, LINE = 64 };

static _Alignas(LINE) volatile long counters[LINE / sizeof(long)];
static struct {
    _Alignas(LINE) volatile long value;
} padded[THREADS], total, table;
static int mode;

static void *work(void *argument) {
    const long own = *(const long *)argument;
    for (int i = 0; i < STEPS; i++) {
        if (mode == 'p')
            padded[own].value += table.value;
        else if (mode == 't')
            __atomic_fetch_add(&total.value, 1, __ATOMIC_RELAXED); /* one sum */
        else
            counters[own] += 1; /* side by side */
    }
    return NULL;
}

int main(int count, char **words) {
    static const long numbers[THREADS] = {0, 1, 2};
    pthread_t threads[THREADS];
    mode = count > 1 ? words[1][0] : 'f';
    /* Before the threads start and after they end, much use of their lines is no contention. */
    for (int i = 0; i < STEPS; i++)
        table.value = padded[i % THREADS].value = i;
    for (int i = 0; i < THREADS; i++) {
        pthread_create(&threads[i], NULL, work, (void *)&numbers[i]);
        if (mode == 'i')
            pthread_join(threads[i], NULL);
    }
    for (int i = 0; i < THREADS && mode != 'i'; i++)
        pthread_join(threads[i], NULL);
    for (int i = 0; i < STEPS; i++)
        table.value += padded[i % THREADS].value;
    return 0;
}
