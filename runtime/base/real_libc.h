/* The functions that the runtime wraps or may do without, as the next library defines them. */
#pragma once

#include <pthread.h>
#include <signal.h>

typedef void (*pf_plain_handler)(int);

struct pf_real_libc {
    int (*sigaction)(int, const struct sigaction *, struct sigaction *);
    pf_plain_handler (*signal)(int, pf_plain_handler);
    pf_plain_handler (*sysv_signal)(int, pf_plain_handler);
    int (*sigprocmask)(int, const sigset_t *, sigset_t *);
    int (*pthread_sigmask)(int, const sigset_t *, sigset_t *);
    int (*pthread_create)(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);
    int (*thrd_create)(void *, int (*)(void *), void *);
    int (*pthread_key_create)(pthread_key_t *, void (*)(void *));
    int (*pthread_setspecific)(pthread_key_t, const void *);
    int (*dlclose)(void *);
    void (*_exit)(int);
    int (*execve)(const char *, char *const[], char *const[]);
    int (*execvpe)(const char *, char *const[], char *const[]);
    int (*execv)(const char *, char *const[]);
    int (*execvp)(const char *, char *const[]);
};

/* A member is NULL where no loaded library has it: before glibc 2.34, without libpthread. */
const struct pf_real_libc *pf_real_libc(void);

/* Looks again, for a library that has been loaded since. */
const struct pf_real_libc *pf_real_libc_refresh(void);
