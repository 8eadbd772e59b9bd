/* Loops with known iterations. One of them takes nearly all of the time. */
#include <stdio.h>
#include <time.h>

#define WHOLE __attribute__((noinline))

static volatile long sink;
static volatile int ten = 10;

WHOLE void nested(void) {
    for (int row = 0; row < 2 * ten; row++) {            /* rows */
        for (int column = 0; column < 3 * ten; column++) /* columns */
            sink += column;
        sink ^= row;
    }
}

/* Of 89 and 55, which are Fibonacci numbers, it takes 9 rounds. */
WHOLE int divisor(int larger, int smaller) {
    while (smaller) { /* until zero */
        const int rest = larger % smaller;
        larger = smaller;
        smaller = rest;
    }
    return larger;
}

WHOLE void spins(void) {
    unsigned long state = 1;
    for (long i = 0; i < 20000L * ten; i++) { /* hot */
#pragma GCC unroll 64
        for (int round = 0; round < 64; round++)
            state = state * state + (state >> 7) + 1;
    }
    sink = (long)state;
}

WHOLE void idle(void) {
    for (int i = 0; i < ten; i++) /* never */
        sink++;
}

int main(int count, char **words) {
    (void)words;
    nested();
    printf("%d\n", divisor(ten + 79, ten + 45));
    while (clock() < CLOCKS_PER_SEC / 5) /* until enough */
        spins();
    if (count > 99)
        idle();
}
