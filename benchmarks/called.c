/* Prints the nanoseconds of a call to a short function: the median of many rounds. */
#include "timing.h"

#include <stdio.h>

enum { ROUNDS = 41, CALLS = 50000 };

static volatile long sink;

__attribute__((noinline)) void short_function(long value) {
    sink = sink * 3 + value;
}

int main(void) {
    double times[ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
        const double began = now_s();
        for (long i = 0; i < CALLS; i++)
            short_function(i);
        times[round] = (now_s() - began) * 1e9 / CALLS;
    }
    printf("call_ns %f calls %d\n", median(times, ROUNDS), ROUNDS * CALLS);
}
