/* Loops that are never run. Only those named waits_* wait for another thread. */
#include <stdatomic.h>
#include <stddef.h>

#ifdef __x86_64__
#define RELAX() __asm__ volatile("pause")
#else
#define RELAX() __asm__ volatile("yield")
#endif

struct link {
    struct link *next;
};

void waits_with_a_hint(atomic_int *flag, int tries) {
    while (!atomic_load(flag) && tries--)
        RELAX();
}

void waits_for_a_flag(const volatile long *flag) {
    while (!*flag)
        ;
}

void waits_for_a_count(atomic_int *count, int wanted) {
    while (atomic_load(count) < wanted)
        ;
}

struct link *walks_a_list(struct link *link) {
    while (link->next)
        link = link->next;
    return link;
}

size_t searches(const int *values, int wanted) {
    size_t place = 0;
    while (values[place] != wanted)
        place++;
    return place;
}

void counts(atomic_long *count, long limit) {
    while (atomic_fetch_add(count, 1) < limit)
        ;
}

double sums(const double *values, size_t count) {
    double total = 0;
    for (size_t i = 0; i < count; i++)
        total += values[i] * values[i];
    return total;
}
