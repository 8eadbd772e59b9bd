/* Under a seccomp filter that forbids one of its system calls, the runtime steps aside. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* At the start: whether the filters that the process has inherited are known to be harmless. */
bool pf_seccomp_admits(void);

/* Just before the program installs the sock_fprog at this address, and after it has succeeded. */
void pf_seccomp_check(uintptr_t program);
void pf_seccomp_installed(void);
