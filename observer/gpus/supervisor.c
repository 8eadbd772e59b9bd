/* The observer's side: it starts the poller, takes its readings, and replaces one that has died. */
#include "../observer.h"
#include "gpus.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>

enum { FIRST_REST_S = 15, MOST_STRIKES = 8, INHERITED_FDS = 16384 };

/* They need the counters from which a card's activity is read. */
#define GPU_PROFILERS "ncu nsys nv-nsight-cu-c* nvprof dcgmi"

static struct gpu_board *board;
static int poller;

static void become_poller(int parent) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    prctl(PR_SET_NAME, "perflow-gpus");
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    /* One that is stuck in the driver must not hold the spool's lock, or the step's pipes. */
    pf_spool_abandon();
    const int nothing = open("/dev/null", O_RDWR);
    for (int fd = 0; fd <= STDERR_FILENO && nothing >= 0; fd++)
        dup2(nothing, fd);
#ifdef SYS_close_range
    if (syscall(SYS_close_range, STDERR_FILENO + 1, ~0U, 0) != 0)
#endif
        for (int fd = STDERR_FILENO + 1; fd < INHERITED_FDS; fd++)
            close(fd);
    if (getppid() == parent)
        gpus_poll(board);
    _exit(0);
}

static void start_poller(void) {
    const int parent = pf_pid();
    poller = fork();
    if (poller == 0)
        become_poller(parent);
}

/* Under Slurm, the plugin sets this for a step that has GPUs. */
static bool was_given_gpus(void) {
    return getenv("CUDA_VISIBLE_DEVICES") && observer.session;
}

void gpus_begin(void) {
    if (observer.session && !was_given_gpus())
        return;
    board = pf_map(NULL, sizeof *board, MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1);
    if (board == MAP_FAILED) {
        board = NULL;
        return;
    }
    board->started_ns = observer.started_ns;
    board->is_automatic = observer.is_automatic;
    start_poller();
}

/* A poller that cannot be killed is never replaced, so they do not pile up on a broken driver. */
static void replace_if_dead(void) {
    if (poller <= 0 || waitpid(poller, NULL, WNOHANG) == 0)
        return;
    poller = 0;
    struct gpu_entry *entry = board->asked;
    if (!entry) {
        observer.record->gaps |= was_given_gpus() ? PF_GAP_GPUS_UNREAD : 0;
        return;
    }
    /* A driver can be slow for a while, as when the job starts on it. */
    const unsigned strikes = (unsigned)pf_min(entry->strikes[board->query]++, MOST_STRIKES);
    entry->rests_until_ns[board->query] = observer.now + (FIRST_REST_S * PF_SECOND << 2 * strikes);
    board->asked = NULL;
    start_poller();
}

void gpus_look(void) {
    static uint64_t taken;
    if (!board)
        return;
    const uint64_t written = PF_LOAD(board->written);
    for (const struct process *each = processes; each && taken < written; each = each->next)
        if (pf_is_listed_program(each->stat.name, GPU_PROFILERS))
            PF_STORE(board->leaves_counters, true);
    /* The oldest ones are about to be written over. */
    for (taken = pf_max(taken, written - pf_min(written, READINGS - MOST_GPUS)); taken < written;
         taken++) {
        const struct gpu_reading reading = board->readings[taken % READINGS];
        if (reading.gpu < MOST_GPUS && reading.process_count <= MOST_GPU_PROCESSES)
            gpus_record(&board->gpus[reading.gpu], &reading);
    }
    replace_if_dead();
}

void gpus_follow_cpus(void) {
    if (poller > 0)
        syscall(SYS_sched_setaffinity, poller, sizeof observer.cpus, &observer.cpus);
}

void gpus_end(void) {
    if (poller > 0)
        kill(poller, SIGKILL);
    if (was_given_gpus() && !(board && board->written) &&
        observer.now - observer.started_ns > 2 * PF_SECOND)
        observer.record->gaps |= PF_GAP_GPUS_UNREAD;
}

uint64_t gpus_cpu_ns(void) {
    return board ? PF_LOAD(board->cpu_ns) : 0;
}

uint64_t gpus_memory_bytes(void) {
    return board ? PF_LOAD(board->memory_bytes) : 0;
}
