#include "sources/openmp/regions.h"

#include "calls/timing.h"
#include "process/modules.h"
#include "sources/openmp/records.h"
#include "spool/spool.h"

enum { SLOT_BITS = 12, DEEPEST = 8 };

PF_THREAD_LOCAL uintptr_t pf_region_passed_on;

struct part {
    struct pf_parallel *row;
    uint64_t since;
    enum pf_openmp_mode mode;
    unsigned team;
};

struct pf_openmp_thread {
    const struct pf_activity *owner; /* rows name their thread, so the next one starts afresh */
    struct part current;
    unsigned depth, used;
    struct part outer[DEEPEST];
    struct slot {
        uintptr_t address;
        struct pf_parallel *row;
        uint32_t module;
    } slots[1 << SLOT_BITS];
};

static struct pf_openmp_thread *this_thread(void) {
    struct pf_timed_thread *timed = pf_timed_thread();
    if (!timed)
        return NULL;
    if (PF_UNLIKELY(!timed->openmp || timed->openmp->owner != timed->record)) {
        if (timed->openmp)
            pf_release(timed->openmp, sizeof *timed->openmp);
        timed->openmp = pf_allocate(sizeof *timed->openmp);
        if (timed->openmp)
            timed->openmp->owner = timed->record;
    }
    return timed->openmp;
}

static void fill(struct pf_openmp_thread *thread, struct slot *slot, uintptr_t address) {
    /* A team's threads all ask at once, and only one can search the mappings. */
    uint32_t number = pf_module_at(address);
    for (int tries = 0; !number && tries < 20; tries++) {
        pf_syscall(nanosleep, &(struct timespec){.tv_nsec = 100 * 1000L}, NULL);
        number = pf_module_at(address);
    }
    thread->used += !slot->address;
    *slot = (struct slot){address, pf_spool_claim(PF_SECTION_PARALLEL), number};
    if (slot->row) {
        slot->row->thread = thread->owner->thread;
        PF_STORE(slot->row->frame,
                 pf_frame(pf_modules[number].record, address - pf_modules[number].bias));
    }
}

static struct pf_parallel *row_for(struct pf_openmp_thread *thread, uintptr_t address) {
    uint64_t place = pf_mix(address) >> (64 - SLOT_BITS);
    while (thread->slots[place].address && thread->slots[place].address != address)
        place = (place + 1) % (1 << SLOT_BITS);
    struct slot *slot = &thread->slots[place];
    if (slot->address ? slot->module && !pf_module_is_loaded(&pf_own_address_space, slot->module)
                      : thread->used < (1 << SLOT_BITS) * 3 / 4)
        fill(thread, slot, address);
    return slot->row;
}

/* As it goes, since one region may last for a whole job that is killed. */
static void book(struct part *part, uint64_t now) {
    uint64_t ticks = pf_ticks_between(part->since, now);
    part->since = now;
    if (!part->row)
        return;
    if (part->mode == PF_WORKING)
        part->row->work_ticks += ticks;
    else if (part->mode == PF_AT_LOCK)
        part->row->lock_ticks += ticks;
    if (part->team) {
        part->row->wall_ticks += ticks;
        part->row->team_ticks += ticks * part->team;
    }
}

void pf_region_enter(uintptr_t address, unsigned team) {
    struct pf_openmp_thread *thread = this_thread();
    if (!thread)
        return;
    if (team && thread->depth++ < DEEPEST)
        thread->outer[thread->depth - 1] = thread->current;
    if (thread->depth > DEEPEST)
        return;
    struct pf_parallel *row = address ? row_for(thread, address) : NULL;
    if (row) {
        row->calls++;
        row->led += team > 0;
        row->largest_team = (uint32_t)pf_max(row->largest_team, team);
    }
    thread->current = (struct part){row, pf_ticks(), PF_WORKING, team};
}

enum pf_openmp_mode pf_region_switch(enum pf_openmp_mode mode) {
    struct pf_openmp_thread *thread = this_thread();
    if (!thread || thread->current.mode == mode)
        return mode;
    enum pf_openmp_mode ended = thread->current.mode;
    book(&thread->current, pf_ticks());
    thread->current.mode = mode;
    return ended;
}

void pf_region_waited_for_lock(uint64_t since) {
    struct pf_openmp_thread *thread = this_thread();
    if (!thread || thread->current.mode != PF_WORKING || since < thread->current.since)
        return;
    book(&thread->current, since);
    thread->current.mode = PF_AT_LOCK;
    pf_region_switch(PF_WORKING);
}

void pf_region_leave(bool led) {
    pf_region_switch(PF_AT_BARRIER);
    struct pf_openmp_thread *thread = this_thread();
    if (!thread || !led || !thread->depth)
        return;
    if (--thread->depth >= DEEPEST)
        return;
    book(&thread->current, pf_ticks());
    /* To the region around it, an inner one is work. */
    thread->current = thread->outer[thread->depth];
}
