/* team TICKET [healthy]: an OpenMP program of two threads. */
#include "spin.h"

#include <omp.h>
#include <string.h>

KEEP static void assemble(double seconds){BURN(seconds)}

KEEP static void integrate(double seconds) {
    BURN(seconds)
}

int main(int argc, char **argv) {
    const char *ticket = argc > 2 ? "" : argv[1];
    const int is_uneven = strcmp(ticket, "uneven") == 0;
    const int is_critical = strcmp(ticket, "critical") == 0;
    for (int step = 0; step < 40; step++) {
        if (strcmp(ticket, "serial") == 0)
            assemble(0.035);
#pragma omp parallel num_threads(2)
        if (is_critical) {
#pragma omp critical
            integrate(0.03);
        } else {
            integrate(!is_uneven ? 0.015 : omp_get_thread_num() ? 0.04 : 0.005);
        }
    }
    return 0;
}
