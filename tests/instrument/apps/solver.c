/* A shared library. Each VERSION has other code. */
#ifndef VERSION
#define VERSION 1
#endif
#define WHOLE __attribute__((noinline))

static volatile int calls;

WHOLE static int residual(int n) {
    return n * VERSION + calls++;
}

WHOLE __attribute__((constructor)) static void set_up(void) {
    calls = residual(1);
}

int solve(int n) {
    int sum = 0;
    for (int i = 0; i < n; i++)
        sum += residual(i);
    return sum;
}
