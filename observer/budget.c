#include "budget.h"

/* They leave a fifth for the occasional work. */
static double parts[WORK_KINDS] = {
    [WORK_LOOK] = 0.22, [WORK_SWEEP] = 0.18, [WORK_SAMPLE] = 0.35, [WORK_PAGES] = 0.05};

/* Occasional work may borrow this much. The recurring work repays it, by happening less often. */
static double most_debt_ns;

uint64_t budget_occasional_ns;

static double share;      /* of one core */
static double advance_ns; /* the credit that it starts with, and the most that it can save up */
static double credit_ns;
static uint64_t settled_ns, settled_cpu_ns;
static double costs_ns[WORK_KINDS] = {
    [WORK_LOOK] = 30000, [WORK_SWEEP] = 50000, [WORK_SAMPLE] = 10000};

uint64_t own_cpu_ns(void) {
    return pf_clock(CLOCK_THREAD_CPUTIME_ID);
}

void budget_begin(bool is_automatic) {
    share = is_automatic ? 0.0018 : 0.014;
    /* Whoever asks wants samples, and the other kinds of work seldom use all of their parts. */
    parts[WORK_SAMPLE] = is_automatic ? parts[WORK_SAMPLE] : 0.7;
    credit_ns = advance_ns = (double)((is_automatic ? 6 : 20) * PF_MILLISECOND);
    most_debt_ns = (double)((is_automatic ? 12 : 60) * PF_MILLISECOND);
    settled_ns = pf_now();
}

void budget_measure(enum work kind, uint64_t cost_ns, uint64_t count) {
    if (!count)
        return;
    const double weight = (double)count / (double)(count + (kind == WORK_SAMPLE ? 32 : 4));
    costs_ns[kind] += weight * ((double)cost_ns / (double)count - costs_ns[kind]);
}

/* With credit it works up to three times as often, and in debt down to a quarter as often. */
static double pace(void) {
    if (credit_ns >= 0)
        return 1 + 2 * credit_ns / advance_ns;
    const double slower = 1 - credit_ns / (share * (double)PF_SECOND);
    return slower < 4 ? 1 / slower : 0.25;
}

uint64_t budget_interval_for(enum work kind, uint64_t cost_ns) {
    return (uint64_t)((double)cost_ns / (share * parts[kind] * pace()));
}

uint64_t budget_interval(enum work kind) {
    return budget_interval_for(kind, (uint64_t)costs_ns[kind]);
}

bool budget_has_credit(void) {
    return credit_ns - (double)(own_cpu_ns() - settled_cpu_ns) > -most_debt_ns;
}

void budget_settle(void) {
    const uint64_t now = pf_now();
    const uint64_t cpu_ns = own_cpu_ns();
    credit_ns += share * (double)(now - settled_ns) - (double)(cpu_ns - settled_cpu_ns);
    credit_ns = credit_ns < advance_ns ? credit_ns : advance_ns;
    settled_ns = now;
    settled_cpu_ns = cpu_ns;
}
