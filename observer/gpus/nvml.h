/*
 * The little of NVML's interface that PerFlow uses. The tests check it with a library that is
 * compiled against NVIDIA's own header. Each function returns 0 for success.
 */
#pragma once

#include <stdint.h>

typedef void *nvml_handle;

struct nvml_rates {
    unsigned kernels_percent, memory_percent;
};

enum { NVML_BUSY_SAMPLES = 1 };

struct nvml_sample {
    uint64_t time_us;
    unsigned percent, rest_of_union;
};

/* Here the driver's own reserve counts as used. */
struct nvml_memory {
    uint64_t total, free, used;
};

struct nvml_memory_2 {
    unsigned version;
    uint64_t total, reserved, free, used;
};

enum { NVML_MEMORY_2 = 2 << 24 | sizeof(struct nvml_memory_2) };

struct nvml_process {
    unsigned pid;
    uint64_t bytes; /* all ones where it is not known */
};

struct nvml_process_2 {
    struct nvml_process process;
    unsigned gpu_instance, compute_instance;
};

enum nvml_throttling {
    NVML_POWER_CAP = 0x4,
    NVML_HOT = 0x8 | 0x20 | 0x40 | 0x80, /* by the hardware or the driver, or a failing supply */
};

enum { NVML_GPM_VERSION = 1, NVML_GPM_BUSY = 1, NVML_GPM_SM = 2, NVML_GPM_TENSOR = 5 };

struct nvml_gpm_support {
    unsigned version, is_supported;
};

struct nvml_gpm_request {
    unsigned version, count;
    nvml_handle earlier, later;
    /* Each release has a longer array here, of 477 in CUDA 13. */
    struct nvml_gpm_metric {
        unsigned id;
        int status;
        double percent;
        char *texts[3];
    } metrics[4096];
};
