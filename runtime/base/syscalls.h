/*
 * The runtime's system calls. It makes them itself, and never through libc: libc's functions are
 * cancellation points, other preloaded libraries intercept them, and a program may use one of their
 * names for a variable. All are safe in a signal handler.
 */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <sys/syscall.h>

// clang-format off
/* pf_syscall takes only the calls of these two lists, which a seccomp filter is checked against. */
#define PF_NEEDED_SYSCALLS(X)                                                                      \
    X(clock_gettime) X(close) X(exit) X(faccessat) X(fcntl) X(flock) X(fstat) X(ftruncate) X(futex)        \
    X(getcpu) X(getcwd) X(geteuid) X(getpid) X(getppid) X(getrusage) X(gettid) X(ioctl) X(kill)    \
    X(linkat) X(lseek) X(madvise) X(mkdirat) X(mmap) X(mprotect) X(mremap) X(msync) X(munlock)     \
    X(munmap) X(nanosleep) X(newfstatat) X(openat) X(prctl) X(pread64) X(prlimit64) X(read)        \
    X(readlinkat) X(renameat) X(rt_sigaction) X(rt_sigprocmask) X(rt_sigqueueinfo)                 \
    X(rt_sigreturn) X(rt_sigtimedwait) X(rt_tgsigqueueinfo) X(sched_getaffinity) X(sched_yield)    \
    X(sigaltstack) X(timer_create) X(timer_delete) X(timer_settime) X(uname) X(unlinkat) X(wait4)  \
    X(write)
/* The runtime goes on where these fail with an error. */
#define PF_OPTIONAL_SYSCALLS(X)                                                                    \
    X(clone) X(execve) X(getsockopt) X(mlock) X(mlock2) X(perf_event_open) X(process_vm_readv)  \
    X(process_vm_writev)
// clang-format on

#ifndef SYS_mlock2 /* which old headers lack */
#ifdef __x86_64__
#define SYS_mlock2 325
#else
#define SYS_mlock2 284
#endif
#endif

#define PF_SYSCALL_NUMBER(name) PF_SYS_##name = SYS_##name,
enum { PF_NEEDED_SYSCALLS(PF_SYSCALL_NUMBER) PF_OPTIONAL_SYSCALLS(PF_SYSCALL_NUMBER) };

/*
 * Set once the runtime has stepped aside. A system call might then kill the process, so each fails
 * without being made. It is weak, so that every library that includes this file has one.
 */
__attribute__((weak, visibility("hidden"))) bool pf_has_stepped_aside;

/* Returns the kernel's own result, which is minus the error's number for a failure. */
__attribute__((always_inline)) static inline long pf_bare_syscall(long number, long a, long b,
                                                                  long c, long d, long e, long f) {
#ifdef __x86_64__
    register long r10 __asm__("r10") = d;
    register long r8 __asm__("r8") = e;
    register long r9 __asm__("r9") = f;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
#else
    register long x8 __asm__("x8") = number;
    register long x0 __asm__("x0") = a;
    register long x1 __asm__("x1") = b;
    register long x2 __asm__("x2") = c;
    register long x3 __asm__("x3") = d;
    register long x4 __asm__("x4") = e;
    register long x5 __asm__("x5") = f;
    __asm__ volatile("svc #0"
                     : "+r"(x0)
                     : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5)
                     : "memory");
    return x0;
#endif
}

/* Turns a result of the kernel's into libc's: -1, with the error in errno. */
static inline long pf_with_errno(long result) {
    if ((unsigned long)result < -4095UL)
        return result;
    errno = (int)-result;
    return -1;
}

#ifdef __clang_analyzer__ /* which does not see what the instruction stores */
long pf_allowed_syscall(long number, long a, long b, long c, long d, long e, long f);
#else
static inline long pf_allowed_syscall(long number, long a, long b, long c, long d, long e, long f) {
    const bool is_allowed = !__atomic_load_n(&pf_has_stepped_aside, __ATOMIC_RELAXED);
    return pf_with_errno(is_allowed ? pf_bare_syscall(number, a, b, c, d, e, f) : -ENOSYS);
}
#endif

/* pf_syscall(read, fd, buffer, size) */
#define pf_syscall(...) PF_PADDED_SYSCALL(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)
#define PF_PADDED_SYSCALL(name, a, b, c, d, e, f, ...)                                             \
    pf_allowed_syscall(PF_SYS_##name, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e),       \
                       (long)(f))
