/* A program, and with LIBRARY one whose work is in functions that it does not export. */
#include "spin.h"

void fftw_execute(void);

#ifdef LIBRARY
KEEP static void rows(void){BURN(0.4)}

KEEP static void columns(void) {
    BURN(0.2)
}

void fftw_execute(void) {
    rows();
    columns();
    __asm__ volatile(""); /* so that it stays on the stack */
}
#else
int main(void) {
    fftw_execute();
    BURN(0.4)
    return 0;
}
#endif
