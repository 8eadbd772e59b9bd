/* The poller's loop. A timer kills it in any call that hangs, and the observer starts another. */
#include "gpus.h"

#include <signal.h>
#include <string.h>

enum {
    /* A driver that is not kept loaded takes seconds to start each card. */
    LONGEST_START_S = 60,
    LONGEST_QUERY_S = 2,
    SHORTEST_PAUSE_MS = 250,
    LONGEST_PAUSE_S = 10,
    /* A call can hold a lock of the driver's that the job needs. */
    PAUSE_PER_CALL_TIME = 100,
};

static int watchdog;

static bool make_watchdog(void) {
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
    return syscall(SYS_timer_create, CLOCK_MONOTONIC, &event, &watchdog) == 0;
}

static void die_after(time_t seconds) {
    syscall(SYS_timer_settime, watchdog, 0, &(struct itimerspec){.it_value = {seconds, 0}}, NULL);
}

static bool is_wanted(const struct gpu_board *board, const struct gpu_reading *reading,
                      enum gpu_query query, bool is_first) {
    switch (query) {
    case QUERY_MODEL:
        return is_first;
    case QUERY_BUSY:
        return !reading_has(reading, QUERY_BUSY_HISTORY);
    case QUERY_ACTIVITY:
        return !PF_LOAD(board->leaves_counters);
    default:
        return true;
    }
}

static void read_gpu(struct gpu_board *board, const struct gpu_driver *driver, unsigned device,
                     unsigned gpu, bool is_first) {
    struct gpu_entry *entry = &board->gpus[gpu];
    struct gpu_reading reading = {.gpu = gpu, .time_ns = pf_now()};
    for (enum gpu_query query = 0; query < QUERIES; query++) {
        if (reading.time_ns < entry->rests_until_ns[query] ||
            !is_wanted(board, &reading, query, is_first))
            continue;
        board->query = query;
        PF_STORE(board->asked, entry);
        die_after(LONGEST_QUERY_S);
        reading.known |= (unsigned)driver->answer(device, query, &reading) << query;
    }
    die_after(0);
    PF_STORE(board->asked, NULL);
    board->readings[board->written % READINGS] = reading;
    PF_STORE(board->written, board->written + 1);
}

/* Once a second, or every two in an automatic run. More often at first, and less if it is dear. */
static void pause_after(const struct gpu_board *board, uint64_t cpu_ns, uint64_t wall_ns) {
    const uint64_t age_ns = pf_now() - board->started_ns;
    const uint64_t usual_ns = pf_min(age_ns / 16, (board->is_automatic ? 2 : 1) * PF_SECOND);
    const uint64_t affordable_ns =
        pf_max(cpu_ns * (board->is_automatic ? 2000 : 500), wall_ns * PAUSE_PER_CALL_TIME);
    const uint64_t latest_ns = pf_min(age_ns / 2, LONGEST_PAUSE_S * PF_SECOND);
    uint64_t pause_ns = pf_min(latest_ns, pf_max(usual_ns, affordable_ns));
    pause_ns = pf_max(pause_ns, SHORTEST_PAUSE_MS * PF_MILLISECOND);
    /* It varies, so as not to keep step with the job. */
    pause_ns += (pf_mix(pf_now()) >> 16) % (pause_ns / 4);
    nanosleep(&(struct timespec){(time_t)(pause_ns / PF_SECOND), (long)(pause_ns % PF_SECOND)},
              NULL);
}

/* A later poller must find the same GPUs. One without a UUID has fallen off the bus. */
static unsigned enter(struct gpu_board *board, const struct gpu_driver *driver,
                      unsigned devices[MOST_GPUS]) {
    const unsigned chosen = gpus_choose(driver, devices);
    unsigned count = 0;
    for (unsigned i = 0; i < chosen; i++) {
        char uuid[GPU_TEXT] = {0};
        struct gpu_entry *entry = &board->gpus[count];
        if (!driver->uuid(devices[i], uuid) || (board->count && strcmp(uuid, entry->uuid) != 0))
            continue;
        memcpy(entry->uuid, uuid, sizeof uuid);
        entry->is_slice = driver->is_slice(devices[i]);
        devices[count++] = devices[i];
    }
    board->count = board->count ?: count;
    return count;
}

void gpus_poll(struct gpu_board *board) {
    if (!make_watchdog())
        return;
    die_after(LONGEST_START_S);
    unsigned devices[MOST_GPUS];
    const struct gpu_driver *driver = &nvidia_driver;
    unsigned count = enter(board, driver, devices);
    if (!count) /* beside NVIDIA's, an AMD one is only the display's */
        count = enter(board, driver = &amd_driver, devices);
    if (!count)
        return;
    const uint64_t earlier_cpu_ns = board->cpu_ns;
    for (bool is_first = true;; is_first = false) {
        const uint64_t began_ns = pf_now();
        const uint64_t began_cpu_ns = pf_clock(CLOCK_PROCESS_CPUTIME_ID);
        for (unsigned gpu = 0; gpu < count; gpu++)
            read_gpu(board, driver, devices[gpu], gpu, is_first);
        const uint64_t cpu_ns = pf_clock(CLOCK_PROCESS_CPUTIME_ID);
        struct rusage usage;
        getrusage(RUSAGE_SELF, &usage);
        PF_STORE(board->cpu_ns, earlier_cpu_ns + cpu_ns);
        PF_STORE(board->memory_bytes, (uint64_t)usage.ru_maxrss * 1024);
        pause_after(board, cpu_ns - began_cpu_ns, pf_now() - began_ns);
    }
}
