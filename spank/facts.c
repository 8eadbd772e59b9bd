/*
 * Runs as the user, in the node's first task. step.facts is what the collector knows of the step:
 * NUL-terminated key=value entries, which perflow.collect.step reads.
 */
#include "plugin.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

enum { ARGUMENTS_MAX = 16 * 1024, FACTS_MAX = 128 * 1024, ENDING_MAX = 80 };

static const char *const variables[] = {
    "SLURM_CLUSTER_NAME",
    "SLURM_JOB_ACCOUNT",
    "SLURM_JOB_PARTITION",
    "SLURM_JOB_NAME",
    "SLURM_JOB_CPUS_PER_NODE",
    "SLURM_ARRAY_JOB_ID",
    "SLURM_ARRAY_TASK_ID",
    "SLURM_RESTART_COUNT",
    "SLURMD_NODENAME",
    "PERFLOW_STORE",
    "PERFLOW_LAUNCH",
    "PERFLOW_SAMPLING_FREQ",
    "XDG_DATA_HOME",
    "HOME",
    STORE_VARIABLE,
    NONCE_VARIABLE,
};

static void put_text(FILE *file, const char *key, const char *value) {
    fprintf(file, "%s=%s%c", key, value, '\0');
}

static void put_number(FILE *file, const char *key, uint64_t value) {
    fprintf(file, "%s=%llu%c", key, (unsigned long long)value, '\0');
}

static void put_items(spank_t spank, FILE *file) {
    static const struct {
        const char *key;
        spank_item_t item;
    } items[] = {
        {"restart", S_SLURM_RESTART_COUNT},
        {"nodes", S_JOB_NNODES},
        {"node_index", S_JOB_NODEID},
        {"tasks", S_JOB_TOTAL_TASK_COUNT},
        {"cpus", S_JOB_NCPUS},
        {"memory_mb", S_STEP_ALLOC_MEM},
        {"job_memory_mb", S_JOB_ALLOC_MEM},
    };
    for (size_t i = 0; i < sizeof items / sizeof *items; i++) {
        uint64_t value = 0; /* little-endian, so it takes each of their widths */
        if (!spank_get_item(spank, items[i].item, &value))
            put_number(file, items[i].key, value);
    }
    int argc = 0;
    char **argv = NULL;
    size_t length = 0;
    spank_get_item(spank, S_JOB_ARGV, &argc, &argv);
    for (int i = 0; i < argc && argv[i] && (length += strlen(argv[i]) + 10) <= ARGUMENTS_MAX; i++)
        put_text(file, "argument", argv[i]);
}

static void put_cgroups(FILE *file) {
    FILE *cgroups = fopen("/proc/self/cgroup", "re");
    if (!cgroups)
        return;
    for (char line[PATH_MAX]; fgets(line, sizeof line, cgroups);)
        if (pf_after(line, "0::") || strstr(line, ":memory:"))
            put_text(file, "cgroup", pf_trim(line));
    fclose(cgroups);
}

/* Holds room for the tasks' endings, should the samples fill the disk. */
static void reserve_ending(void) {
    char path[PATH_MAX + 16];
    snprintf(path, sizeof path, "%s/step.ending", step->folder);
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return;
    off_t bytes = (off_t)(step->task_count + 1) * ENDING_MAX;
    posix_fallocate(fd, 0, bytes < FACTS_MAX ? bytes : FACTS_MAX);
    close(fd);
}

bool facts_write(spank_t spank) {
    char path[PATH_MAX + 16];
    snprintf(path, sizeof path, "%s/step.facts", step->folder);
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < FACTS_MAX) {
        errno = EFBIG; /* writing would raise SIGXFSZ, and kill the task */
        return false;
    }
    FILE *file = fopen(path, "wxe");
    if (!file)
        return false;
    reserve_ending();
    put_number(file, "format", 1);
    put_number(file, "owner_pid", (uint64_t)step->stepd);
    put_number(file, "started_ns", unix_time_ns());
    put_number(file, "job_id", step->job);
    put_text(file, "step_id", step->name);
    put_text(file, "spec", step->spec);
    put_text(file, "site_store", step->config.store);
    put_text(file, "slurm_bin", step->config.slurm_bin);
    put_number(file, "binaries_mb", step->config.binaries_mb);
    put_items(spank, file);
    put_cgroups(file);
    char value[PATH_MAX];
    for (size_t i = 0; i < sizeof variables / sizeof *variables; i++)
        if (!spank_getenv(spank, variables[i], value, sizeof value))
            put_text(file, variables[i], value);
    return fclose(file) == 0;
}
