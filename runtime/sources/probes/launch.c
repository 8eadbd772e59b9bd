#include "sources/probes/launch.h"

#include "base/environment.h"
#include "base/system.h"
#include "base/text.h"

#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>

enum { MOST_WRAPPERS = 16, DAY_S = 24 * 60 * 60 };

static const char inherited[] = "PERFLOW_INSTRUMENTED_RUN";

uint64_t pf_hash_text(uint64_t hash, const char *text) {
    for (; text && *text; text++)
        hash = pf_mix(hash ^ hash >> 32 ^ (unsigned char)*text);
    return pf_mix(hash + 1);
}

static uint64_t hash_variables(uint64_t hash, const char *const *names) {
    for (; *names; names++)
        hash = pf_hash_text(hash, pf_getenv(*names));
    return hash;
}

static int number_in(const char *name) {
    return pf_getenv_number((const char *const[]){name, NULL});
}

static size_t read_of(uint64_t pid, const char *name, char *text, size_t size) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%llu/%s", (unsigned long long)pid, name);
    return pf_read_file(path, text, size);
}

/* MPICH's mpirun names no launch, but tells its proxy on each node where it listens. */
static bool hash_hydra(uint64_t *hash) {
    static const char option[] = "--control-port";
    static char text[4096];
    uint64_t pid = (uint64_t)(int)pf_syscall(getppid);
    for (int level = 0; level < MOST_WRAPPERS && pid > 1; level++) {
        const char *found =
            memmem(text, read_of(pid, "cmdline", text, sizeof text), option, sizeof option);
        if (found) {
            /* Ports are used again. */
            if (number_in("MPI_LOCALNRANKS") == number_in("PMI_SIZE"))
                *hash ^= pid;
            else if (!pf_getenv("SLURM_JOB_ID"))
                *hash ^= pf_clock(CLOCK_REALTIME) / PF_SECOND / DAY_S;
            *hash = pf_hash_text(*hash, found + sizeof option);
            return true;
        }
        read_of(pid, "stat", text, sizeof text); /* PID (NAME) STATE PARENT */
        const char *name_end = strrchr(text, ')');
        if (!name_end || strlen(name_end) < 5 || !pf_digits(name_end + 4, 10, &pid))
            break;
    }
    return false;
}

/* The instrumented programs that this one starts are part of its run. */
static uint64_t own_name(const char *host) {
    uint64_t name;
    const char *given = pf_getenv(inherited);
    if (given && pf_digits(given, 16, &name))
        return name;
    name = pf_hash_text(pf_mix(pf_clock(CLOCK_REALTIME)) ^ (uint64_t)pf_pid(), host) >> 4;
    char text[24];
    *pf_put_number(text, name, 16) = '\0';
    pf_setenv(inherited, text);
    return name;
}

struct pf_launch pf_launch_find(void) {
    static const char *const job[] = {"SLURM_CLUSTER_NAME", "SLURM_JOB_ID", "SLURM_RESTART_COUNT",
                                      NULL};
    static const char *const step[] = {"SLURM_STEP_ID", "SLURM_SRUN_COMM_PORT", NULL};
    static const char *const open_mpi[] = {
        "PMIX_NAMESPACE", "OMPI_MCA_orte_precondition_transports", "OMPI_MCA_orte_hnp_uri", NULL};
    static struct utsname system;
    pf_syscall(uname, &system);
    const char *node = pf_getenv("SLURMD_NODENAME") ?: system.nodename;
    uint64_t hash = hash_variables(0, job);
    if (pf_getenv("OMPI_COMM_WORLD_RANK"))
        return (struct pf_launch){hash_variables(hash, open_mpi), PF_BY_MPIRUN, node};
    /* Its ranks have the variables of the node that mpirun is on. */
    if (pf_getenv("MPI_LOCALRANKID") && hash_hydra(&hash))
        return (struct pf_launch){hash, PF_BY_MPIRUN, system.nodename};
    /* A step of one task may be a shell, in which each command is a run. */
    if (number_in("SLURM_STEP_NUM_TASKS") > 1)
        return (struct pf_launch){hash_variables(hash, step), PF_BY_SRUN, node};
    return (struct pf_launch){own_name(system.nodename), PF_BY_ITSELF, node};
}
