/*
 * CPU time, waiting and memory, written to the spool as the process runs, since it may never exit.
 * Safe in a signal handler.
 */
#pragma once

#include "base/system.h"
#include "spool/format.h"

#include <stdbool.h>

/* The figures already in a thread's record. It gets only differences, so threads can share one. */
struct pf_thread_usage {
    struct pf_thread_record *record;
    int tid;
    uint64_t user_ns, system_ns, waiting_ns, switches, read_proc_ns;
    uint64_t unreported_ns; /* the weight of the samples since the last update */
};

/* The calling thread's id, once it has begun. It spares a thread's start three system calls. */
extern PF_THREAD_LOCAL int pf_sampled_tid;

void pf_thread_usage_begin(struct pf_thread_usage *usage, struct pf_thread_record *record);
void pf_thread_usage_update(struct pf_thread_usage *usage, uint64_t now, bool is_last);

/* How long a thread of this process has waited for a CPU. */
uint64_t pf_waiting_ns(int tid);

void pf_process_usage_begin(void);
void pf_process_usage_update(uint64_t now, bool is_last);
