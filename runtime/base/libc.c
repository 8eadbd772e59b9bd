/* Runs in a signal handler, but for pf_print. */
#include "base/libc.h"

#include "base/objects.h"
#include "base/system.h"

#include <elf.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>

uintptr_t pf_auxv(unsigned long type) {
    unsigned long (*get)(unsigned long) = PF_IN_LIBC("getauxval");
    return get(type);
}

size_t pf_page_bytes(void) {
    return pf_auxv(AT_PAGESZ);
}

PF_HOT int pf_cpu(void) {
    int (*get)(void) = PF_IN_LIBC("sched_getcpu");
    return get();
}

void pf_print(int fd, const char *format, ...) {
    static char text[PATH_MAX + 1024];
    va_list values;
    va_start(values, format);
    const int length = vsnprintf(text, sizeof text, format, values);
    va_end(values);
    if (length > 0)
        pf_syscall(write, fd, text, pf_min((size_t)length, sizeof text - 1));
}
