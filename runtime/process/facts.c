#include "process/facts.h"

#include "base/environment.h"
#include "base/system.h"
#include "grammar/config.h"
#include "grammar/launchers.h"
#include "process/usage.h"
#include "spool/spool.h"

#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>

enum { TEXT_MAX = 16 * 1024 };

static const char *const rank_variables[] = {PF_RANK_VARIABLES, NULL};
static const char *const size_variables[] = {PF_SIZE_VARIABLES, NULL};

static const char interpreters[] = "python* pypy* julia R java ruby* perl* lua* octave* MATLAB";
static const char display_variables[] =
    "PERFLOW_MEMORY_UNITS PERFLOW_TIMING_UNITS PERFLOW_PRECISION";

static uint32_t text(const char *value) {
    return value ? pf_spool_text(value, strlen(value)) : 0;
}

/*
 * An mpirun's ranks are one run, though Slurm spreads them over steps. They all inherit this name
 * for it, on every node.
 */
static void note_launcher(struct pf_process *process, const char *exe, const char *host) {
    if (pf_is_listed_program(exe, PF_MPIRUNS)) {
        process->flags |= PF_PROCESS_LAUNCHER;
        if (!pf_getenv("PERFLOW_LAUNCH")) {
            char launch[128];
            snprintf(launch, sizeof launch, "%.64s-%d-%llu", host, process->pid,
                     (unsigned long long)pf_clock(CLOCK_REALTIME));
            pf_setenv("PERFLOW_LAUNCH", launch);
            process->flags |= PF_PROCESS_MPIRUN;
        }
    } else if (pf_is_listed_program(exe, PF_OTHER_LAUNCHERS)) {
        process->flags |= PF_PROCESS_LAUNCHER;
    }
    process->launch = text(pf_getenv("PERFLOW_LAUNCH"));
}

void pf_facts_record(const struct pf_spec *spec, const char *spec_text) {
    static char buffer[TEXT_MAX];
    struct pf_process *process = pf_spool_process();
    pf_process_usage_begin();
    process->pid = pf_pid();
    process->parent_pid = (int)pf_syscall(getppid);
    process->mpi_rank = pf_getenv_number(rank_variables);
    process->mpi_size = pf_getenv_number(size_variables);
    if (pf_getenv(PF_PARENT_VARIABLE) ||
        pf_getenv_number((const char *const[]){PF_SPAWNED_VARIABLE, NULL}) > 0)
        process->flags |= PF_PROCESS_SPAWNED;
    process->task = pf_getenv_number((const char *const[]){"SLURM_PROCID", NULL});
    process->world_rank = process->world_size = -1;
    process->hz = spec->hz;
    process->spec = text(spec_text);

    struct utsname system;
    pf_syscall(uname, &system);
    process->host = text(system.nodename);
    process->kernel = text(system.release);

    ssize_t length = pf_syscall(readlinkat, AT_FDCWD, "/proc/self/exe", buffer, sizeof buffer - 1);
    buffer[length < 0 ? 0 : length] = '\0';
    process->exe = text(buffer);
    note_launcher(process, buffer, system.nodename);

    process->arguments =
        pf_spool_text(buffer, pf_read_file("/proc/self/cmdline", buffer, sizeof buffer));
    const char *patterns = pf_getenv("PERFLOW_KEEP_ENVIRONMENT");
    process->environment =
        pf_spool_text(buffer, pf_kept_environment(patterns ? patterns : PF_DEFAULT_KEPT_ENVIRONMENT,
                                                  buffer, sizeof buffer));

    process->display =
        pf_spool_text(buffer, pf_kept_environment(display_variables, buffer, sizeof buffer));
}

bool pf_is_interpreter(void) {
    uint32_t length = 0;
    const char *exe = pf_spool_string(pf_spool_process()->exe, &length);
    const char *slash = memrchr(exe, '/', length);
    return slash && pf_is_listed(slash + 1, length - (size_t)(slash + 1 - exe), interpreters);
}

bool pf_may_load_mpi(bool strongly) {
    const struct pf_process *process = pf_spool_process();
    const bool interprets = pf_is_interpreter();
    const bool has_peers =
        process->mpi_size > 1 ||
        pf_getenv_number((const char *const[]){"SLURM_STEP_NUM_TASKS", NULL}) > 1;
    return strongly ? interprets && has_peers : interprets || has_peers;
}

void pf_facts_after_fork(int parent_pid) {
    struct pf_process *process = pf_spool_process();
    pf_process_usage_begin();
    process->pid = pf_pid();
    process->parent_pid = parent_pid;
    process->flags =
        (process->flags & (PF_PROCESS_LAUNCHER | PF_PROCESS_IO_WRAPPED)) | PF_PROCESS_FORKED;
    process->untracked_requests = 0;
    process->slowdown = 0;
}
