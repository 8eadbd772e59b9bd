/* A thread's perf ring: what its events write into it, and reading that. */
#include "events.h"
#include "maps.h"
#include "spool/walls.h"
#include "stacks.h"
#include "unwind/machine.h"

#include <string.h>
#include <sys/ioctl.h>

enum {
    ALL_RINGS_BYTES = 20 << 20,
    /* The most that a page fault is taken to cost. Its share is cut down to the thread's system
       time. */
    FAULT_NS = 4000,
};

#ifdef __x86_64__
#define REGISTER_MASK 0xff01ffUL
/* The DWARF number of each register of the mask. The last of the first nine is the pc. */
static const unsigned char register_numbers[] = {0, 3, 2,  1,  4,  5,  6,  7, 16,
                                                 8, 9, 10, 11, 12, 13, 14, 15};
enum { REGISTERS = sizeof register_numbers };
#else
#define REGISTER_MASK ((1UL << 33) - 1)
enum { REGISTERS = 33 };
#endif

static size_t mapped_bytes;

static size_t page_bytes(void) {
    return (size_t)sysconf(_SC_PAGESIZE);
}

size_t ring_total_bytes(void) {
    return mapped_bytes;
}

size_t ring_sample_bytes(const struct events *events) {
    return events->stack_bytes + (REGISTERS + PF_MAX_COUNTERS + 12UL) * sizeof(uint64_t);
}

bool ring_open_event(struct thread *thread, unsigned slot, struct perf_event_attr attr, int group) {
    struct events *events = thread->events;
    attr.size = sizeof attr;
    attr.use_clockid = 1;
    attr.clockid = CLOCK_MONOTONIC;
    attr.read_format =
        PERF_FORMAT_GROUP | PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
    if (attr.sample_period) {
        attr.sample_type = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU |
                           PERF_SAMPLE_PERIOD | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER |
                           (slot < PF_MAX_COUNTERS ? PERF_SAMPLE_READ : 0);
        attr.sample_regs_user = REGISTER_MASK;
        attr.sample_stack_user = events->stack_bytes;
        /* Each wake-up is another interrupt for the thread. The two counts share one field. */
        attr.watermark = !events->wakes_observer;
        attr.wakeup_events = events->wakes_observer ? 1 : UINT32_MAX;
    }
    errno = EMFILE;
    if (!descriptors_take(1))
        return false;
    const int fd = (int)pf_syscall(perf_event_open, &attr, thread->tid, -1, group, 0);
    if (fd < 0) {
        descriptors_return(1);
        return false;
    }
    events->fds[slot] = fd;
    pf_syscall(ioctl, fd, PERF_EVENT_IOC_ID, &events->ids[slot]);
    if (attr.sample_period && slot != EVENT_CLOCK)
        pf_syscall(ioctl, fd, PERF_EVENT_IOC_SET_OUTPUT, events->fds[EVENT_CLOCK]);
    return true;
}

void ring_close_event(struct events *events, unsigned slot) {
    if (events->fds[slot]) {
        pf_close(events->fds[slot]);
        descriptors_return(1);
    }
    events->fds[slot] = 0;
}

/* Rings are locked memory, of which the kernel allows a user only so much. */
bool ring_map(struct events *events, size_t wanted_bytes, size_t least_bytes) {
    size_t bytes = page_bytes();
    while (bytes < wanted_bytes || bytes < least_bytes)
        bytes *= 2;
    /* Each takes only a part of what is left, so that there is some for the threads to come. */
    while (bytes / 2 >= pf_max(least_bytes, page_bytes()) &&
           bytes > (ALL_RINGS_BYTES - mapped_bytes) / 32)
        bytes /= 2;
    for (; bytes >= pf_max(least_bytes, page_bytes()); bytes /= 2) {
        if (mapped_bytes + bytes + page_bytes() > ALL_RINGS_BYTES)
            continue;
        void *ring = pf_map(NULL, bytes + page_bytes(), MAP_SHARED, events->fds[EVENT_CLOCK]);
        if (ring != MAP_FAILED) {
            events->ring = ring;
            events->ring_bytes = bytes;
            mapped_bytes += bytes + page_bytes();
            return true;
        }
    }
    return false;
}

void ring_unmap(struct events *events) {
    if (events->ring) {
        pf_release(events->ring, events->ring_bytes + page_bytes());
        mapped_bytes -= events->ring_bytes + page_bytes();
    }
    events->ring = NULL;
}

/* A PERF_RECORD_SAMPLE, in the order of its fields. */
struct sample {
    unsigned slot;
    bool is_in_kernel;
    uint64_t time_ns, cpu, period;
    const uint64_t *counts; /* of the group that `slot` leads */
    uint64_t count;
    uint64_t abi;
    const uint64_t *registers;
    const void *stack;
    uint64_t stack_bytes;
};

static bool parse(const struct events *events, const struct perf_event_header *header,
                  struct sample *sample) {
    const uint64_t *word = (const uint64_t *)(header + 1);
    *sample = (struct sample){.time_ns = word[1], .cpu = word[2], .period = word[3]};
    sample->is_in_kernel =
        (header->misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL;
    while (sample->slot < EVENT_SLOTS &&
           (!events->fds[sample->slot] || events->ids[sample->slot] != word[0]))
        sample->slot++;
    if (sample->slot == EVENT_SLOTS)
        return false;
    word += 4;
    if (sample->slot < PF_MAX_COUNTERS) {
        sample->count = word[0];
        sample->counts = word + 3;
        word += 3 + sample->count;
    }
    sample->abi = *word++;
    if (sample->abi == PERF_SAMPLE_REGS_ABI_NONE)
        return false;
    sample->registers = word;
    word += REGISTERS;
    sample->stack = word + 1;
    sample->stack_bytes = word[0] ? pf_min(word[0], word[1 + word[0] / sizeof *word]) : 0;
    return true;
}

static struct stack unwind(struct thread *thread, const struct sample *sample) {
    static ucontext_t context;
    for (unsigned i = 0; i < REGISTERS; i++) {
#ifdef __x86_64__
        const size_t offset = pf_context_offset(register_numbers[i]);
#else
        const size_t offset = pf_context_offset(i);
#endif
        memcpy((char *)&context + offset, &sample->registers[i], sizeof(uint64_t));
    }
    if (thread->events->wakes_observer)
        wakeups_join(sample->cpu, sample->time_ns);
    thread->events->samples++;
    thread->events->deep_samples +=
        stack_unwind_sample(thread, &context, sample->stack, sample->stack_bytes, sample->time_ns);
    return stack_store();
}

static void add_kernel_time(const struct thread *thread, struct stack stack, enum pf_wall_kind kind,
                            uint64_t weight_ns) {
    struct pf_wall *total = pf_wall_total((struct pf_wall){.leaf = stack.leaf,
                                                           .caller = stack.caller,
                                                           .status = (uint16_t)stack.status,
                                                           .thread = thread->number,
                                                           .kind = (uint16_t)kind});
    if (total)
        total->wall_ns += weight_ns;
}

/* A counter's own samples say where its group's events happen. They stand for no time. */
static void add_counts(struct events *events, const struct sample *sample, uint64_t *counts) {
    uint64_t member = 0;
    for (unsigned column = sample->slot; column < pf_plan.columns && member < sample->count;
         column++) {
        if (pf_plan.leader[column] != sample->slot || !events->fds[column])
            continue;
        counts[column] = sample->counts[member] - events->sampled[column];
        events->sampled[column] = sample->counts[member++];
    }
}

static void record(struct thread *thread, const struct sample *sample) {
    struct events *events = thread->events;
    uint64_t weight_ns = 0;
    if (sample->slot == EVENT_CLOCK) {
        /* The sample's own period field keeps the clock's first period. */
        weight_ns = events->pending_ns + (events->is_intermittent ? 0 : events->period_ns);
        events->pending_ns = 0;
        events->is_armed = false;
        *(sample->is_in_kernel ? &events->unread_system_ns : &events->unread_user_ns) +=
            sample->time_ns > thread->read_ns ? pf_min(weight_ns, sample->time_ns - thread->read_ns)
                                              : 0;
    }
    events->last_ns = sample->time_ns;
    if (sample->abi != PERF_SAMPLE_REGS_ABI_64)
        process_note_gap(thread->process, PF_GAP_32_BIT);
    if (thread->process->facts.gaps & (PF_GAP_32_BIT | PF_GAP_EXCLUDED) || !thread_record(thread))
        return;
    const struct stack stack = unwind(thread, sample);
    thread->record->trigger = PF_TRIGGER_TASK_CLOCK;
    if (sample->slot == EVENT_FAULTS) {
        add_kernel_time(thread, stack, PF_WALL_FAULT, sample->period * FAULT_NS);
        return;
    }
    if (sample->slot == EVENT_CLOCK && sample->is_in_kernel) {
        add_kernel_time(thread, stack, PF_WALL_SYSTEM, weight_ns);
        return;
    }
    struct pf_sample *stored = pf_spool_claim(PF_SECTION_SAMPLES);
    if (!stored)
        return;
    *stored = (struct pf_sample){
        .time_ns = sample->time_ns,
        .leaf = stack.leaf,
        .caller = stack.caller,
        .weight_us = (uint32_t)pf_min(weight_ns / 1000, INT32_MAX),
        .thread = thread->number,
        .cpu = (uint16_t)sample->cpu,
    };
    thread->record->sampled_ns += weight_ns;
    if (sample->slot < PF_MAX_COUNTERS)
        add_counts(events, sample, (uint64_t *)(stored + 1));
    PF_STORE(stored->status, (uint16_t)stack.status);
}

/* Returns whether it was a sample. */
static bool handle(struct thread *thread, const struct perf_event_header *header) {
    struct process *process = thread->process;
    struct sample sample;
    if (header->type == PERF_RECORD_SAMPLE && parse(thread->events, header, &sample)) {
        record(thread, &sample);
    } else if (header->type == PERF_RECORD_MMAP && process->maps) {
        /* Its pid and tid, and then the address. Code in a new place is found when it is sampled.
         */
        const uint64_t address = ((const uint64_t *)(header + 1))[1];
        process->maps->is_stale |= maps_find(process, address) != NULL;
    } else if (header->type == PERF_RECORD_COMM && header->misc & PERF_RECORD_MISC_COMM_EXEC) {
        process->checked_ns -= process->checked_ns == observer.now;
        process_check(process);
    } else if (header->type == PERF_RECORD_EXIT) {
        thread->events->last_ns = ((const uint64_t *)(header + 1))[2]; /* after four ids */
    }
    return header->type == PERF_RECORD_SAMPLE;
}

uint64_t ring_drain(struct thread *thread) {
    static uint64_t joined[(UINT16_MAX + 1) / sizeof(uint64_t)];
    struct events *events = thread->events;
    const uint64_t head = PF_LOAD(events->ring->data_head);
    uint64_t tail = events->ring->data_tail;
    uint64_t samples = 0;
    while (tail < head) {
        const char *data = (const char *)events->ring + page_bytes();
        const size_t at = tail % events->ring_bytes;
        const struct perf_event_header *header = (const struct perf_event_header *)(data + at);
        const size_t size = pf_max(header->size, sizeof *header);
        if (at + size > events->ring_bytes) { /* it goes on at the ring's start */
            memcpy(joined, header, events->ring_bytes - at);
            memcpy((char *)joined + (events->ring_bytes - at), data,
                   size - (events->ring_bytes - at));
            header = (const struct perf_event_header *)joined;
        }
        samples += handle(thread, header);
        tail += size;
    }
    PF_STORE(events->ring->data_tail, tail);
    return samples;
}
