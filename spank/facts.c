/*
 * Runs as the user, in the node's first task. step.facts is what the collector knows of the step:
 * NUL-terminated key=value entries, which perflow.collect.step reads.
 */
#include "plugin.h"

#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

enum { ARGUMENTS_MAX = 16 * 1024, FACTS_MAX = 128 * 1024 };

static const char *const variables[] = {
    "SLURM_CLUSTER_NAME",
    "SLURM_JOB_ACCOUNT",
    "SLURM_JOB_PARTITION",
    "SLURM_JOB_NAME",
    "SLURM_JOB_CPUS_PER_NODE",
    "SLURM_ARRAY_JOB_ID",
    "SLURM_ARRAY_TASK_ID",
    "SLURM_RESTART_COUNT",
    "SLURM_STEP_NUM_NODES",
    "SLURM_STEP_NUM_TASKS",
    "SLURM_SHARDS_ON_NODE",
    "PMI_RANK",
    "PMIX_RANK",
    "SLURMD_NODENAME",
    "PERFLOW_STORE",
    "PERFLOW_SAMPLING_FREQ",
    "XDG_DATA_HOME",
    "HOME",
    "PATH",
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

/* A pid means something only on its own boot, and in its own namespace. */
static void put_owner(FILE *file) {
    put_number(file, "owner_pid", (uint64_t)step->stepd);
    put_number(file, "pid_namespace", step->pid_namespace);
    struct utsname system;
    if (uname(&system) == 0)
        put_text(file, "system", system.nodename);
    FILE *boot = fopen("/proc/sys/kernel/random/boot_id", "re");
    if (!boot)
        return;
    char id[64];
    if (fgets(id, sizeof id, boot))
        put_text(file, "boot_id", pf_trim(id));
    fclose(boot);
}

size_t facts_compose(spank_t spank, char **text) {
    static char facts[FACTS_MAX];
    *text = facts;
    FILE *file = fmemopen(facts, sizeof facts, "w");
    if (!file)
        return 0;
    const struct pf_config *config = &step->config;
    put_number(file, "format", 1);
    put_owner(file);
    put_number(file, "started_ns", unix_time_ns());
    put_number(file, "job_id", step->job);
    put_text(file, "step_id", step->name);
    put_text(file, "spec", step->spec);
    put_text(file, "PERFLOW_LAUNCH", step->launch);
    put_number(file, "observed", 1);
    put_number(file, "automatic", !step->is_asked);
    put_number(file, "min_seconds", step->is_asked ? 0 : config->min_seconds);
    put_text(file, "site_store", config->store);
    put_text(file, "slurm_bin", config->slurm_bin);
    put_number(file, "binaries_mb", config->binaries_mb);
    put_number(file, "store_user_mb", config->store_user_mb);
    put_number(file, "drop_arguments", config->keep_arguments == PF_KEEP_NO);
    put_number(file, "keep_all_arguments", config->keep_arguments == PF_KEEP_YES);
    put_text(file, "staff_group", config->staff_group);
    put_items(spank, file);
    put_cgroups(file);
    char value[PATH_MAX];
    if (getcwd(value, sizeof value))
        put_text(file, "directory", value);
    for (size_t i = 0; i < sizeof variables / sizeof *variables; i++)
        if (!spank_getenv(spank, variables[i], value, sizeof value))
            put_text(file, variables[i], value);
    const long length = ftell(file);
    return fclose(file) == 0 && length > 0 ? (size_t)length : 0;
}
