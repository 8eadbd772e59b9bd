/* Three threads share a parallel region evenly. */
#include "spin.h"

KEEP static void share(void) {
    BURN(0.2);
}

int main(void) {
#pragma omp parallel num_threads(3)
    {
        share();
        NO_TAIL_CALL();
    }
    return 0;
}
