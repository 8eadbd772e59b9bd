/* Calls into the library of solver.c, and into libm. */
#include <math.h>
#include <stdio.h>

int solve(int n);

static volatile double angle = 0.5;

/* It ends in a jump to the library. */
__attribute__((noinline)) double wave(void) {
    return sin(angle);
}

__attribute__((noinline)) void report(double sum) {
    printf("%a\n", sum);
    angle = 0;
}

int main(void) {
    double sum = 0;
    for (int i = 0; i < 12; i++)
        sum += solve(5) + cbrt(angle + i) + wave();
    report(sum);
    return 0;
}
