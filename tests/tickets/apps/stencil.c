/* An ordinary loop, to be built with and without optimization. */
#include "spin.h"

enum { POINTS = 2000 };

KEEP static void smooth(double *restrict to, const double *restrict from, int points) {
    for (int i = 1; i < points - 1; i++)
        to[i] = (from[i - 1] + from[i] + from[i + 1]) / 3;
}

int main(void) {
    static double old[POINTS];
    static double new[POINTS];
    FOR_SECONDS(0.8) {
        for (int turn = 0; turn < 100; turn++)
            smooth(new, old, POINTS);
    }
    return 0;
}
