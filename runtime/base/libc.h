/*
 * The few functions that the runtime needs of libc and that C does not reserve the names of. A
 * program may have a variable of such a name, which an import would be bound to, so each is looked
 * up in libc itself.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* getauxval */
uintptr_t pf_auxv(unsigned long type);

size_t pf_page_bytes(void);

/* sched_getcpu. Safe in a signal handler. */
int pf_cpu(void);

/* dprintf, for up to a path and a sentence. One caller at a time. */
__attribute__((format(printf, 2, 3))) void pf_print(int fd, const char *format, ...);
