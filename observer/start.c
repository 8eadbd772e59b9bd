/* A program that is linked with glibc 2.34 or later would not start under an older one. */
#include "base/system.h"

typedef int start_function(void *, long, void *, void *, void *, void *, void *);

start_function oldest_start;
__asm__(".symver oldest_start,__libc_start_main@GLIBC_" PF_OLDEST);

/* The linker's --wrap sends the call here. */
start_function wrapped_start __asm__("__wrap___libc_start_main");

int wrapped_start(void *main, long count, void *arguments, void *begin, void *end, void *loader_end,
                  void *stack) {
    return oldest_start(main, count, arguments, begin, end, loader_end, stack);
}
