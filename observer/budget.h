/*
 * Keeps the observer to its share of one core. Each recurring kind of work has a part of that
 * share, and happens as often as its measured cost allows. The rest waits until there is credit.
 */
#pragma once

#include "base/system.h"

enum work {
    WORK_LOOK,   /* waking, finding new threads, and seeing where ranks sleep */
    WORK_SWEEP,  /* reading every process's and thread's counters */
    WORK_SAMPLE, /* unwinding one stack of a running thread */
    WORK_PAGES,  /* walking page tables, to count shared memory once */
    WORK_KINDS
};

void budget_begin(bool is_automatic);

uint64_t own_cpu_ns(void);

/* Takes note that `count` pieces of some work took `cost_ns` together. */
void budget_measure(enum work kind, uint64_t cost_ns, uint64_t count);

/* The least time between two pieces of that work. */
uint64_t budget_interval(enum work kind);

/* The same for a piece that is expected to cost `cost_ns`. */
uint64_t budget_interval_for(enum work kind, uint64_t cost_ns);

/* Whether work that can wait, such as opening a thread's events, may be done now. */
bool budget_has_credit(void);

/* What all such work has cost so far. It is taken out of the cost of the work that it is inside. */
extern uint64_t budget_occasional_ns;

/* Runs a statement as such work. */
#define OCCASIONALLY(statement)                                                                    \
    do {                                                                                           \
        const uint64_t before_ns = own_cpu_ns() - budget_occasional_ns;                            \
        statement;                                                                                 \
        budget_occasional_ns = own_cpu_ns() - before_ns;                                           \
    } while (0)

/* Once in each look. */
void budget_settle(void);
