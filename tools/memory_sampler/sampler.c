/* The memory sampler of perflow.h. A thread of its own empties the rings, and calls back. */
#include "base/objects.h"
#include "memory_sampler/rings.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The library exports what this declares, and nothing else. */
#pragma GCC visibility push(default)
#include "include/perflow.h"
#pragma GCC visibility pop

/* glibc has moved these out of libpthread. Linked by name, they would need the build's glibc. */
#define OF_THREADS(name) ((__typeof__(name) *)PF_CACHED(pf_find_symbol(#name)))

/* A ring that is far from full is emptied this often. */
enum { PATIENCE_MS = 50, MOST_LATENCY = 0xffff };

struct perflow_sampler {
    perflow_sample_callback *callback;
    void *data;
    uint64_t load_period, least_cycles, lost;
    enum perflow_sample_kind kind;

    /* From a start to its stop. `pid` is 0 otherwise. */
    pid_t pid, reader_tid;
    uint64_t period;
    struct pf_rings rings;
    pthread_t reader;
    sem_t has_tid, may_read;
    /* One for each ring, after one for the eventfd that ends the reader. */
    struct pollfd *awaited;
};

static int fail(int error) {
    errno = error;
    return -1;
}

static void await(sem_t *semaphore) {
    while (OF_THREADS(sem_wait)(semaphore) != 0)
        continue;
}

static void deliver(const perflow_sampler *sampler, const struct pf_ring_sample *taken) {
    const bool is_load = sampler->kind == PERFLOW_SAMPLE_LOAD;
    const struct perflow_sample sample = {
        .ip = taken->ip,
        .address = taken->address,
        .time_ns = taken->time_ns,
        .period = sampler->period,
        .source = is_load ? taken->source : 0,
        .latency = (uint32_t)taken->latency, /* newer CPUs put other delays in the high half */
        .tid = taken->tid,
        .cpu = taken->cpu,
        .kind = sampler->kind,
    };
    if ((pid_t)taken->pid == sampler->pid) /* a child of fork inherits the events too */
        sampler->callback(&sample, sampler->data);
}

/* No more than each holds at most, so that a busy ring cannot starve the rest. */
static void empty_rings(perflow_sampler *sampler) {
    for (size_t i = 0; i < sampler->rings.count; i++) {
        struct pf_ring *ring = &sampler->rings.all[i];
        struct pf_ring_sample taken;
        for (size_t left = ring->bytes / sizeof taken; left && pf_ring_take(ring, &taken); left--)
            deliver(sampler, &taken);
        if (sampler->awaited[1 + i].revents & POLLHUP) /* its thread has ended */
            sampler->awaited[1 + i].fd = -1;
    }
}

static void *read_samples(void *argument) {
    perflow_sampler *sampler = argument;
    sampler->reader_tid = (pid_t)syscall(SYS_gettid);
    OF_THREADS(sem_post)(&sampler->has_tid);
    await(&sampler->may_read);
    while (sampler->awaited && !sampler->awaited->revents) {
        poll(sampler->awaited, 1 + sampler->rings.count, PATIENCE_MS);
        empty_rings(sampler);
    }
    return NULL;
}

/* Before the events are opened, or it would inherit them. It takes none of the program's signals.
 */
static int start_reader(perflow_sampler *sampler) {
    sigset_t all, before;
    sigfillset(&all);
    OF_THREADS(pthread_sigmask)(SIG_SETMASK, &all, &before);
    const int error = OF_THREADS(pthread_create)(&sampler->reader, NULL, read_samples, sampler);
    OF_THREADS(pthread_sigmask)(SIG_SETMASK, &before, NULL);
    if (!error)
        await(&sampler->has_tid);
    return error;
}

static int open_rings(perflow_sampler *sampler) {
    struct perf_event_attr event, leader;
    sampler->kind = PERFLOW_SAMPLE_LOAD;
    sampler->period = sampler->load_period;
    if (pf_own_load_latency_event(sampler->period, sampler->least_cycles, &event, &leader) &&
        !pf_rings_open(&sampler->rings, event, leader, sampler->reader_tid))
        return 0;
    sampler->kind = PERFLOW_SAMPLE_PAGE_FAULT;
    sampler->period = 1;
    return pf_rings_open(&sampler->rings, pf_page_fault_event(), (struct perf_event_attr){0},
                         sampler->reader_tid);
}

static int list_awaited(perflow_sampler *sampler) {
    struct pollfd *awaited = calloc(1 + sampler->rings.count, sizeof *awaited);
    const int ending = awaited ? eventfd(0, EFD_CLOEXEC) : -1;
    if (ending < 0) {
        const int error = errno;
        free(awaited);
        return error;
    }
    awaited[0] = (struct pollfd){.fd = ending, .events = POLLIN};
    for (size_t i = 0; i < sampler->rings.count; i++)
        awaited[1 + i] = (struct pollfd){.fd = sampler->rings.all[i].event, .events = POLLIN};
    sampler->awaited = awaited;
    return 0;
}

static void release(perflow_sampler *sampler) {
    pf_rings_close(&sampler->rings, sampler->pid != getpid());
    if (sampler->awaited)
        close(sampler->awaited->fd);
    free(sampler->awaited);
    sampler->awaited = NULL;
    sampler->pid = 0;
}

perflow_sampler *perflow_sampler_create(perflow_sample_callback *callback, void *data) {
    perflow_sampler *sampler = callback ? malloc(sizeof *sampler) : NULL;
    if (!sampler) {
        errno = callback ? ENOMEM : EINVAL;
        return NULL;
    }
    *sampler = (perflow_sampler){.callback = callback,
                                 .data = data,
                                 .load_period = PF_DEFAULT_LOAD_PERIOD,
                                 .least_cycles = PF_DEFAULT_LOAD_CYCLES};
    OF_THREADS(sem_init)(&sampler->has_tid, 0, 0);
    OF_THREADS(sem_init)(&sampler->may_read, 0, 0);
    return sampler;
}

int perflow_sampler_set_period(perflow_sampler *sampler, uint64_t loads) {
    if (!sampler || !loads || loads > INT32_MAX)
        return fail(EINVAL);
    sampler->load_period = loads;
    return 0;
}

int perflow_sampler_set_latency(perflow_sampler *sampler, uint64_t least_cycles) {
    if (!sampler || least_cycles > MOST_LATENCY)
        return fail(EINVAL);
    sampler->least_cycles = least_cycles;
    return 0;
}

int perflow_sampler_start(perflow_sampler *sampler) {
    if (!sampler || sampler->pid)
        return fail(sampler ? EBUSY : EINVAL);
    int error = start_reader(sampler);
    if (error)
        return fail(error);
    sampler->pid = getpid();
    error = open_rings(sampler);
    error = error ? error : list_awaited(sampler);
    OF_THREADS(sem_post)(&sampler->may_read);
    if (error) {
        OF_THREADS(pthread_join)(sampler->reader, NULL);
        release(sampler);
        sampler->kind = PERFLOW_SAMPLE_NONE;
        return fail(error);
    }
    pf_rings_enable(&sampler->rings, true);
    return 0;
}

int perflow_sampler_stop(perflow_sampler *sampler) {
    if (!sampler || !sampler->pid)
        return fail(EINVAL);
    /* In a child of fork, the events are the parent's, and there is no reader. */
    if (sampler->pid == getpid()) {
        if (pthread_equal(sampler->reader, pthread_self()))
            return fail(EDEADLK);
        pf_rings_enable(&sampler->rings, false);
        eventfd_write(sampler->awaited->fd, 1);
        OF_THREADS(pthread_join)(sampler->reader, NULL);
        for (size_t i = 0; i < sampler->rings.count; i++)
            sampler->lost += pf_ring_lost(&sampler->rings.all[i], sampler->period);
    }
    release(sampler);
    return 0;
}

enum perflow_sample_kind perflow_sampler_kind(const perflow_sampler *sampler) {
    return sampler ? sampler->kind : PERFLOW_SAMPLE_NONE;
}

uint64_t perflow_sampler_lost(const perflow_sampler *sampler) {
    return sampler ? sampler->lost : 0;
}

void perflow_sampler_destroy(perflow_sampler *sampler) {
    if (sampler && (!sampler->pid || perflow_sampler_stop(sampler) == 0))
        free(sampler);
}
