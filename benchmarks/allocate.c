/* Prints the nanoseconds of a malloc and its free: the median of many rounds, 8 calls deep. */
#include "timing.h"

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { LIVE = 1024, PAIRS = 20000, MOST_ROUNDS = 1000 };

/* Blocks of 16 to 256 bytes, each of which outlives the next thousand. */
__attribute__((noinline)) static double round_ns(int depth) {
    static void *blocks[LIVE];
    static uint64_t state = 1;
    if (depth > 0) {
        double spent = round_ns(depth - 1);
        __asm__ volatile("" ::: "memory");
        return spent;
    }
    double began = now_s();
    for (int i = 0; i < PAIRS; i++) {
        state = state * 6364136223846793005U + 1;
        free(blocks[i % LIVE]);
        blocks[i % LIVE] = malloc(16 * (1 + (state >> 60)));
        __asm__ volatile("" : : "r"(blocks[i % LIVE]) : "memory");
    }
    return (now_s() - began) * 1e9 / PAIRS;
}

int main(int argc, char **argv) {
    static double times[MOST_ROUNDS];
    size_t rounds = argc > 1 ? strtoul(argv[1], NULL, 10) % MOST_ROUNDS : 1;
    for (size_t i = 0; i < rounds; i++)
        times[i] = round_ns(4);
    printf("pair_ns %f\n", median(times, rounds));
}
