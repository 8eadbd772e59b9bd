/* perflow.conf: lines of `key = value`. site-config/perflow.conf explains each key. */
#pragma once

#include "base/text.h"

#include <limits.h>

enum { PF_CONFIG_MAX = 64 * 1024, PF_DEFAULT_SPOOL_MB = 64 };

/* Variables that change how fast a program runs and hold no secret. A final * matches any rest. */
#define PF_DEFAULT_KEPT_ENVIRONMENT                                                                \
    "OMP_* GOMP_* KMP_* MKL_* OPENBLAS_* BLIS_* OMPI_MCA_pml OMPI_MCA_btl OMPI_MCA_mtl UCX_TLS "   \
    "FI_PROVIDER I_MPI_FABRICS MALLOC_* GLIBC_TUNABLES CUDA_VISIBLE_DEVICES LOADEDMODULES"

/* What these start may not see PerFlow's libraries, and its loader would complain. */
#define PF_DEFAULT_CONTAINER_LAUNCHERS                                                             \
    "apptainer singularity podman podman-hpc docker enroot ch-run shifter sarus runc crun bwrap "  \
    "udocker"

enum pf_mode { PF_MODE_OFF, PF_MODE_REQUEST, PF_MODE_AUTO };
enum pf_keep_arguments { PF_KEEP_NO, PF_KEEP_YES, PF_KEEP_REQUESTED };

struct pf_config {
    uint64_t mode;
    char kill_switch[PATH_MAX];
    char auto_spec[PATH_MAX];
    char auto_partitions[PATH_MAX];
    char auto_accounts[PATH_MAX];
    char auto_users[PATH_MAX];
    uint64_t auto_percent;
    uint64_t min_seconds;
    uint64_t epilogue;
    char exclude_programs[PATH_MAX];
    char container_launchers[PATH_MAX];
    char staff_group[PATH_MAX];
    uint64_t keep_arguments;
    uint64_t max_freq;
    uint64_t spool_user_mb;
    uint64_t store_user_mb;
    uint64_t keep_samples_days;
    uint64_t keep_summaries_days;
    char store[PATH_MAX];
    char spool[PATH_MAX];
    char runtime[PATH_MAX];
    char python[PATH_MAX];
    char slurm_bin[PATH_MAX];
    char keep_environment[PATH_MAX];
    uint64_t spool_mb;
    uint64_t collect_seconds;
    uint64_t collectors;
    uint64_t collector_mb;
    uint64_t process_users;
    uint64_t process_on;
    uint64_t binaries_mb;
};

enum pf_config_type {
    PF_CONFIG_PATH,
    PF_CONFIG_TEXT,
    PF_CONFIG_SPEC,
    PF_CONFIG_NUMBER,
    PF_CONFIG_CHOICE
};

struct pf_config_key {
    const char *name;
    size_t offset; /* of its field in pf_config */
    enum pf_config_type type;
    const char *preset;
    uint64_t least, most;
    const char *const *choices; /* the field is the place of one */
};

extern const struct pf_config_key pf_config_keys[];
extern const size_t pf_config_key_count;

/* Reads the file at `path`; NULL gives the defaults. `error` names the line and the remedy. */
bool pf_config_load(const char *path, struct pf_config *config, char error[PF_MESSAGE_MAX]);
