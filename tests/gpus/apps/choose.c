/* Prints the numbers of the NVIDIA devices that the observer would poll. */
#include "gpus/gpus.h"

#include <stdio.h>

int main(void) {
    unsigned devices[MOST_GPUS];
    const unsigned count = gpus_choose(&nvidia_driver, devices);
    for (unsigned i = 0; i < count; i++)
        printf("%u ", devices[i]);
    return 0;
}
