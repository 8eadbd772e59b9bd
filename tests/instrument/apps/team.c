/* Each thread of an OpenMP team calls one function once. It prints how many they are. */
#include <stdio.h>

static int members;

__attribute__((noinline)) void join(void) {
    __atomic_fetch_add(&members, 1, __ATOMIC_RELAXED);
}

int main(void) {
#pragma omp parallel
    join();
    printf("%d\n", members);
}
