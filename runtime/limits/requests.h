/* The calls by which a program confines itself, which the runtime must see before the kernel. */
#pragma once

/*
 * An interpreter calls libc through dlsym on libc's own handle, as Python's ctypes does, which goes
 * past a preloaded library. This makes libc's own entries for prctl and syscall lead to us.
 */
void pf_requests_redirect_libc(void);
