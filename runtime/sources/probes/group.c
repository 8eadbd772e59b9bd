#include "sources/probes/group.h"

#include "base/environment.h"
#include "base/libc.h"
#include "base/system.h"
#include "sources/probes/launch.h"
#include "spool/file.h"
#include "spool/spool.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/utsname.h>

enum { MOST_TRIES = 200, NAME_BYTES = 128 };

static char folder[PATH_MAX + NAME_BYTES];
static char facts[sizeof folder + NAME_BYTES];
static struct pf_launch launch;
static const char *spec;
static void *lock; /* a mapping keeps a lock, and the program cannot close it */

static void put(int fd, const char *key, const char *value) {
    if (value)
        pf_print(fd, "%s=%s%c", key, value, '\0');
}

static void describe(int fd) {
    static const char *const variables[] = {
        "SLURM_CLUSTER_NAME",
        "SLURM_JOB_ACCOUNT",
        "SLURM_JOB_PARTITION",
        "SLURM_JOB_NAME",
        "SLURM_ARRAY_JOB_ID",
        "SLURM_JOB_CPUS_PER_NODE",
        "SLURM_ARRAY_TASK_ID",
        "SLURM_RESTART_COUNT",
        "PERFLOW_STORE",
        "XDG_DATA_HOME",
        "HOME",
    };
    static char directory[PATH_MAX];
    pf_print(fd, "format=1%cinstrumented=%llx%cstarted_ns=%llu%c", '\0',
             (unsigned long long)launch.name, '\0', (unsigned long long)pf_clock(CLOCK_REALTIME),
             '\0');
    struct utsname system;
    pf_syscall(uname, &system);
    put(fd, "system", system.nodename);
    put(fd, "spec", spec);
    put(fd, "directory", pf_syscall(getcwd, directory, sizeof directory) > 0 ? directory : NULL);
    put(fd, "SLURMD_NODENAME", launch.node);
    for (size_t i = 0; i < sizeof variables / sizeof *variables; i++)
        put(fd, variables[i], pf_getenv(variables[i]));
    if (!pf_getenv("SLURM_JOB_ID"))
        return;
    put(fd, "job_id", pf_getenv("SLURM_JOB_ID"));
    put(fd, "node_index", pf_getenv("SLURM_NODEID"));
    put(fd, "cpus", pf_getenv("SLURM_CPUS_ON_NODE"));
    if (launch.kind == PF_BY_MPIRUN) {
        put(fd, "step_id", "mpirun");
        put(fd, "tasks", pf_getenv("OMPI_COMM_WORLD_SIZE") ?: pf_getenv("PMI_SIZE"));
    } else {
        put(fd, "step_id", pf_getenv("SLURM_STEP_ID") ?: "batch");
        put(fd, "tasks", pf_getenv("SLURM_STEP_NUM_TASKS"));
        put(fd, "nodes", pf_getenv("SLURM_STEP_NUM_NODES"));
    }
}

static bool status_of(int fd, const char *path, struct stat *status) {
    return pf_syscall(newfstatat, fd, path, status, AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW) == 0;
}

/* Of several that do this at once, the first to link its file wins. */
static void create_facts(void) {
    static char partial[sizeof facts];
    snprintf(partial, sizeof partial, "%s/%d.partial", folder, pf_pid());
    pf_syscall(mkdirat, AT_FDCWD, folder, 0700);
    const int fd = pf_open(partial, O_WRONLY | O_CREAT | O_TRUNC);
    if (fd < 0)
        return;
    errno = 0;
    describe(fd);
    struct stat status;
    /* BeeGFS can be set to make a symbolic link instead, which the file must then replace. */
    if (errno != ENOSPC && errno != EDQUOT &&
        pf_syscall(linkat, AT_FDCWD, partial, AT_FDCWD, facts, 0) == 0 &&
        status_of(AT_FDCWD, facts, &status) && S_ISLNK(status.st_mode))
        pf_syscall(renameat, AT_FDCWD, partial, AT_FDCWD, facts);
    pf_close(fd);
    pf_syscall(unlinkat, AT_FDCWD, partial);
}

/* Returns a descriptor, unless the lock is refused or the folder was renamed meanwhile. */
static int lock_facts(int kind) {
    struct stat locked;
    struct stat named;
    const int fd = pf_open(facts, O_RDWR);
    if (fd < 0 || (pf_syscall(flock, fd, kind | LOCK_NB) == 0 && status_of(fd, "", &locked) &&
                   status_of(AT_FDCWD, facts, &named) && locked.st_ino == named.st_ino))
        return fd;
    pf_close(fd);
    return -1;
}

static bool name_folder(void) {
    const char *temporary = pf_getenv("TMPDIR");
    if (!temporary || *temporary != '/' || pf_syscall(faccessat, AT_FDCWD, temporary, W_OK) != 0)
        temporary = "/tmp";
    struct stat status;
    const int length = snprintf(folder, sizeof folder, "%.*s/perflow-%u", PATH_MAX, temporary,
                                (uid_t)pf_syscall(geteuid));
    pf_syscall(mkdirat, AT_FDCWD, folder, 0700);
    if (!status_of(AT_FDCWD, folder, &status) || !S_ISDIR(status.st_mode) ||
        status.st_uid != (uid_t)pf_syscall(geteuid))
        return false;
    struct utsname system; /* nodes may share the folder */
    pf_syscall(uname, &system);
    const uint64_t name = pf_hash_text(pf_hash_text(launch.name, launch.node), system.nodename);
    snprintf(folder + length, sizeof folder - (size_t)length, "/group-%llx",
             (unsigned long long)name);
    snprintf(facts, sizeof facts, "%s/step.facts", folder);
    return true;
}

static bool may_write_files(void) {
    return pf_limit(RLIMIT_FSIZE).rlim_cur >= 128 * 1024UL; /* past it, a write raises SIGXFSZ */
}

static const char *join(void) {
    if (!may_write_files() || !name_folder())
        return NULL;
    for (int tries = 0; tries < MOST_TRIES; tries++) {
        if (pf_syscall(faccessat, AT_FDCWD, facts, F_OK) != 0)
            create_facts();
        const int fd = lock_facts(LOCK_SH);
        if (fd >= 0) {
            void *mapping = pf_map(NULL, 1, MAP_SHARED, fd);
            pf_close(fd);
            lock = mapping == MAP_FAILED ? NULL : mapping;
            return lock ? folder : NULL;
        }
        /* Whoever locks it alone is about to rename it. */
        pf_syscall(nanosleep, &(struct timespec){.tv_nsec = 5 * PF_MILLISECOND});
    }
    return NULL;
}

const char *pf_group_join(const char *spec_text) {
    launch = pf_launch_find();
    spec = spec_text;
    return join();
}

const char *pf_group_leave(void) {
    static char closed[sizeof facts];
    if (!lock)
        return NULL;
    if (pf_spool_file_is_gone()) { /* the program has emptied its TMPDIR */
        pf_release(lock, 1);
        lock = NULL;
        if (!join())
            return NULL;
        pf_spool_move(folder);
    }
    pf_release(lock, 1);
    lock = NULL;
    const int fd = lock_facts(LOCK_EX);
    if (fd < 0)
        return NULL;
    snprintf(closed, sizeof closed, "%s.%llx", folder,
             (unsigned long long)pf_clock(CLOCK_REALTIME));
    const bool is_closed = pf_syscall(renameat, AT_FDCWD, folder, AT_FDCWD, closed) == 0;
    pf_close(fd);
    return is_closed ? closed : NULL;
}
