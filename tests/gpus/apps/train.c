/*
 * train [NAME=NUMBER]...: steps of 50 ms on a fake GPU. Times are seconds.
 *
 * seconds: how long the steps go on. gib: its memory. device: which one, where -1 is its task's.
 * augment, fetch: the part of each step in which the host computes, or waits for a timer.
 * before, after: how long it computes before the first step, and after the last.
 */
#include "spin.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define STEP_S 0.05

int cudaSetDevice(int ordinal);
int cudaMalloc(void **place, size_t bytes);
int cudaDeviceSynchronize(void);
void launch(double seconds);

static double setting(char **words, const char *name, double preset) {
    for (; *words; words++)
        if (strncmp(*words, name, strlen(name)) == 0)
            return strtod(*words + strlen(name) + 1, NULL);
    return preset;
}

KEEP static void build_index(double seconds){BURN(seconds)}

KEEP static void augment(double seconds){BURN(seconds)}

KEEP static void write_results(double seconds){BURN(seconds)}

KEEP static void fetch(double seconds) {
    usleep((useconds_t)(seconds * 1e6));
    NO_TAIL_CALL();
}

KEEP static void step(double seconds) {
    launch(seconds);
    cudaDeviceSynchronize();
    NO_TAIL_CALL();
}

int main(int argc, char **argv) {
    (void)argc;
    const double augmenting = setting(argv, "augment", 0);
    const double fetching = setting(argv, "fetch", 0);
    const int device = (int)setting(argv, "device", 0);
    build_index(setting(argv, "before", 0));
    cudaSetDevice(device < 0 ? (int)strtol(getenv("SLURM_LOCALID") ?: "0", NULL, 10) : device);
    cudaMalloc(NULL, (size_t)(setting(argv, "gib", 20) * (1 << 30)));
    const double end = seconds_of(CLOCK_MONOTONIC) + setting(argv, "seconds", 1.5);
    while (seconds_of(CLOCK_MONOTONIC) < end) {
        augment(augmenting * STEP_S);
        if (fetching > 0)
            fetch(fetching * STEP_S);
        step((1 - augmenting - fetching) * STEP_S);
    }
    write_results(setting(argv, "after", 0));
    return 0;
}
