/* Turns the poller's readings into the spool's records: each GPU, and its use over time. */
#include "../observer.h"
#include "gpus.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

enum {
    /* An interval is this part of the step's age, so a week has some 1,800 for each GPU. */
    INTERVALS_PER_AGE = 200,
    /* A reading says nothing of a gap that is longer. */
    LONGEST_GAP_S = 20,
};

/* The job can scribble on the spool, so these are the truth. */
static struct gpu {
    struct pf_gpu facts, *record;
    struct pf_gpu_usage usage, *usage_record;
    uint64_t read_ns;
    double energy_j; /* the card's counter at the last reading, or 0 */
    /* The driver lists a process for a moment after its end. */
    int own_pids[MOST_GPU_PROCESSES];
} gpus[MOST_GPUS];

static uint32_t text_of(const char text[GPU_TEXT]) {
    return pf_spool_text(text, strnlen(text, GPU_TEXT));
}

static bool was_own(const struct gpu *gpu, int pid) {
    for (unsigned i = 0; i < MOST_GPU_PROCESSES && gpu->own_pids[i]; i++)
        if (gpu->own_pids[i] == pid)
            return true;
    return false;
}

/* Where /proc hides other users' processes, one that is not there is theirs too. */
static bool is_of_other_user(int pid) {
    char path[32];
    struct stat status;
    snprintf(path, sizeof path, "/proc/%d", pid);
    return pf_syscall(newfstatat, AT_FDCWD, path, &status, 0) != 0 || status.st_uid != getuid();
}

/* Returns the memory of those that are the step's. Of the others, only their presence is kept. */
static uint64_t note_processes(struct gpu *gpu, const struct gpu_reading *reading) {
    int own_pids[MOST_GPU_PROCESSES] = {0};
    unsigned own = 0;
    uint64_t bytes = 0;
    for (const struct gpu_process *each = reading->processes;
         each < reading->processes + reading->process_count; each++) {
        struct process *process = process_find(each->pid);
        if (process || was_own(gpu, each->pid)) {
            own_pids[own++] = each->pid;
            bytes += each->bytes;
        } else {
            gpu->facts.flags |= PF_GPU_HAD_OTHERS | (gpu->read_ns ? 0 : PF_GPU_BEGAN_WITH_OTHERS) |
                                (is_of_other_user(each->pid) ? PF_GPU_HAD_OTHER_USERS : 0);
        }
        if (process && !(process->facts.gpus >> reading->gpu & 1) && image_record(process)) {
            process->facts.gpus |= UINT64_C(1) << reading->gpu;
            image_store(process);
        }
    }
    memcpy(gpu->own_pids, own_pids, sizeof own_pids);
    gpu->facts.flags |= PF_GPU_LISTS_PROCESSES | (own ? PF_GPU_HAD_OWN : 0);
    return bytes;
}

/* Once the section is full, the last interval goes on. */
static void choose_interval(struct gpu *gpu, unsigned number) {
    const uint64_t age_ns = gpu->read_ns - pf_min(gpu->read_ns, observer.started_ns);
    const struct pf_gpu_usage *usage = &gpu->usage;
    if (gpu->usage_record && usage->ended_ns == gpu->read_ns &&
        usage->ended_ns - usage->began_ns < age_ns / INTERVALS_PER_AGE)
        return;
    struct pf_gpu_usage *next = pf_spool_try_claim(PF_SECTION_GPU_USAGE, 1);
    if (next) {
        gpu->usage_record = next;
        gpu->usage = (struct pf_gpu_usage){.began_ns = gpu->read_ns, .gpu = number};
    }
}

/* The reading stands for the time since the one before. */
static void add_interval(struct gpu *gpu, const struct gpu_reading *reading, uint64_t own_bytes) {
    choose_interval(gpu, reading->gpu);
    struct pf_gpu_usage *usage = &gpu->usage;
    const double seconds = (double)(reading->time_ns - gpu->read_ns) / PF_SECOND;
    usage->ended_ns = reading->time_ns;
    /* A MIG instance has no busy share but the one that comes with its activity. */
    if (reading_has(reading, QUERY_BUSY_HISTORY) || reading_has(reading, QUERY_BUSY) ||
        reading_has(reading, QUERY_ACTIVITY)) {
        usage->busy_s += reading->busy * seconds;
        usage->busy_known_s += seconds;
    }
    if (reading_has(reading, QUERY_ACTIVITY)) {
        usage->sm_s += reading->sm * seconds;
        usage->tensor_s += reading->tensor * seconds;
        usage->activity_known_s += seconds;
    }
    const bool is_counted = gpu->energy_j > 0 && reading->energy_j >= gpu->energy_j;
    if (is_counted || reading_has(reading, QUERY_POWER)) {
        usage->energy_j +=
            is_counted ? reading->energy_j - gpu->energy_j : reading->power_w * seconds;
        usage->energy_known_s += seconds;
    }
    if (reading_has(reading, QUERY_THROTTLING)) {
        usage->throttled_s += reading->is_throttled * seconds;
        usage->overheated_s += reading->is_overheated * seconds;
        usage->throttling_known_s += seconds;
    }
    usage->has_memory |= reading_has(reading, QUERY_MEMORY);
    usage->used_bytes = pf_max(usage->used_bytes, reading->used_bytes);
    usage->own_bytes = pf_max(usage->own_bytes, own_bytes);
    if (gpu->usage_record)
        *gpu->usage_record = *usage;
}

void gpus_record(const struct gpu_entry *entry, const struct gpu_reading *reading) {
    struct gpu *gpu = &gpus[reading->gpu];
    if (!gpu->record) {
        gpu->record = pf_spool_claim(PF_SECTION_GPU);
        if (!gpu->record)
            return;
        gpu->facts = (struct pf_gpu){.gpu = reading->gpu,
                                     .uuid = text_of(entry->uuid),
                                     .flags = entry->is_slice ? PF_GPU_IS_SLICE : 0};
    }
    if (!gpu->facts.model && reading_has(reading, QUERY_MODEL))
        gpu->facts.model = text_of(reading->model);
    gpu->facts.memory_bytes = pf_max(gpu->facts.memory_bytes, reading->total_bytes);
    const uint64_t own_bytes =
        reading_has(reading, QUERY_PROCESSES) ? note_processes(gpu, reading) : 0;
    /* The first reading is of the time before the step. */
    if (gpu->read_ns && reading->time_ns - gpu->read_ns <= LONGEST_GAP_S * PF_SECOND &&
        !usage_is_suspended())
        add_interval(gpu, reading, own_bytes);
    gpu->read_ns = reading->time_ns;
    gpu->energy_j = reading->energy_j;
    *gpu->record = gpu->facts;
}
