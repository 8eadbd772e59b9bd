/* NVIDIA's GPUs, through the NVML of whatever driver the node has. Any call may be missing. */
#include "gpus.h"
#include "nvml.h"

#include <dlfcn.h>
#include <stdio.h>

/* Or the observer would not start under a glibc before 2.34. */
__asm__(".symver dlopen,dlopen@GLIBC_" PF_OLDEST);
__asm__(".symver dlsym,dlsym@GLIBC_" PF_OLDEST);

enum { MOST_SAMPLES = 512, MOST_LISTED = 1024 };

static void *library;

static struct device {
    nvml_handle handle, card; /* they differ for a MIG instance, and are NULL for a lost card */
    uint64_t sampled_us;
    bool was_asked_for_gpm, has_earlier_gpm;
    nvml_handle gpm[2]; /* the earlier sample, and room for the next */
} devices[MOST_GPUS];

/* Calls a function by its name, with pointers and unsigned numbers. True if it succeeds. */
#define NVML(name, ...) call("nvml" name, (const uintptr_t[6]){__VA_ARGS__})
#define P(pointer) (uintptr_t)(pointer)

static bool call(const char *name, const uintptr_t words[6]) {
    int (*function)(uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t) =
        dlsym(library, name);
    return function && function(words[0], words[1], words[2], words[3], words[4], words[5]) == 0;
}

static unsigned add_card(unsigned index, unsigned count) {
    nvml_handle card = NULL;
    if (!NVML("DeviceGetHandleByIndex_v2", index, P(&card)) &&
        !NVML("DeviceGetHandleByIndex", index, P(&card)))
        return count + 1; /* it keeps its number */
    unsigned is_divided = 0;
    unsigned pending = 0;
    unsigned places = 0;
    if (!NVML("DeviceGetMigMode", P(card), P(&is_divided), P(&pending)) || !is_divided) {
        devices[count] = (struct device){.handle = card, .card = card};
        return count + 1;
    }
    NVML("DeviceGetMaxMigDeviceCount", P(card), P(&places));
    for (unsigned place = 0; place < places && count < MOST_GPUS; place++) {
        nvml_handle instance = NULL;
        if (NVML("DeviceGetMigDeviceHandleByIndex", P(card), place, P(&instance)))
            devices[count++] = (struct device){.handle = instance, .card = card};
    }
    return count;
}

static unsigned count_devices(void) {
    unsigned cards = 0;
    unsigned count = 0;
    library = dlopen("libnvidia-ml.so.1", RTLD_LAZY);
    if (!library || !(NVML("Init_v2", 0) || NVML("Init", 0)) ||
        !(NVML("DeviceGetCount_v2", P(&cards)) || NVML("DeviceGetCount", P(&cards))))
        return 0;
    for (unsigned index = 0; index < cards && count < MOST_GPUS; index++)
        count = add_card(index, count);
    return count;
}

static bool uuid_of(unsigned device, char uuid[GPU_TEXT]) {
    return devices[device].handle &&
           NVML("DeviceGetUUID", P(devices[device].handle), P(uuid), GPU_TEXT);
}

static int minor_of(unsigned device) {
    unsigned minor = 0;
    nvml_handle card = devices[device].card;
    return card && NVML("DeviceGetMinorNumber", P(card), P(&minor)) ? (int)minor : -1;
}

static bool is_slice(unsigned device) {
    return devices[device].handle != devices[device].card;
}

/* The driver samples up to six times a second, so slow polls miss nothing. */
static bool read_busy_history(struct device *device, struct gpu_reading *reading) {
    static struct nvml_sample samples[MOST_SAMPLES];
    const uint64_t since_us = device->sampled_us;
    unsigned type = 0;
    unsigned count = MOST_SAMPLES;
    if (!NVML("DeviceGetSamples", P(device->handle), NVML_BUSY_SAMPLES, since_us, P(&type),
              P(&count), P(samples)))
        return false;
    unsigned newer = 0;
    unsigned sum = 0;
    for (unsigned i = 0; i < pf_min(count, MOST_SAMPLES); i++) {
        if (samples[i].time_us > since_us && samples[i].percent <= 100) {
            device->sampled_us = pf_max(device->sampled_us, samples[i].time_us);
            sum += samples[i].percent;
            newer++;
        }
    }
    reading->busy = newer ? sum / 100.0 / newer : 0;
    return newer && since_us; /* the first answer goes back to before the step */
}

static bool read_busy(const struct device *device, struct gpu_reading *reading) {
    struct nvml_rates rates = {0};
    const bool is_known = NVML("DeviceGetUtilizationRates", P(device->handle), P(&rates));
    reading->busy = rates.kernels_percent / 100.0;
    return is_known && rates.kernels_percent <= 100;
}

static bool read_memory(const struct device *device, struct gpu_reading *reading) {
    struct nvml_memory_2 newer = {.version = NVML_MEMORY_2};
    struct nvml_memory memory = {0};
    if (NVML("DeviceGetMemoryInfo_v2", P(device->handle), P(&newer)))
        memory = (struct nvml_memory){.total = newer.total, .used = newer.used};
    else if (!NVML("DeviceGetMemoryInfo", P(device->handle), P(&memory)))
        return false;
    reading->total_bytes = memory.total;
    reading->used_bytes = memory.used;
    return true;
}

static bool read_throttling(const struct device *device, struct gpu_reading *reading) {
    uint64_t reasons = 0;
    if (!NVML("DeviceGetCurrentClocksEventReasons", P(device->card), P(&reasons)) &&
        !NVML("DeviceGetCurrentClocksThrottleReasons", P(device->card), P(&reasons)))
        return false;
    reading->is_throttled = reasons & (NVML_POWER_CAP | NVML_HOT);
    reading->is_overheated = reasons & NVML_HOT;
    return true;
}

static bool read_processes(const struct device *device, struct gpu_reading *reading) {
    static struct nvml_process_2 newer[MOST_LISTED];
    static struct nvml_process older[MOST_LISTED];
    unsigned counts[] = {MOST_LISTED, MOST_LISTED, MOST_LISTED};
    const uintptr_t handle = P(device->handle);
    const bool is_third = NVML("DeviceGetComputeRunningProcesses_v3", handle, P(counts), P(newer));
    const bool is_newer =
        is_third || NVML("DeviceGetComputeRunningProcesses_v2", handle, P(counts + 1), P(newer));
    if (!is_newer && !NVML("DeviceGetComputeRunningProcesses", handle, P(counts + 2), P(older)))
        return false;
    const unsigned count = counts[is_third ? 0 : is_newer ? 1 : 2];
    reading->process_count = (unsigned)pf_min(count, MOST_GPU_PROCESSES);
    for (unsigned i = 0; i < reading->process_count; i++) {
        const struct nvml_process *each = is_newer ? &newer[i].process : &older[i];
        reading->processes[i] =
            (struct gpu_process){(int)each->pid, each->bytes == UINT64_MAX ? 0 : each->bytes};
    }
    return true;
}

static bool take_gpm_sample(struct device *device) {
    struct nvml_gpm_support support = {.version = NVML_GPM_VERSION};
    if (!device->was_asked_for_gpm && NVML("GpmQueryDeviceSupport", P(device->card), P(&support)) &&
        support.is_supported && NVML("GpmSampleAlloc", P(&device->gpm[0])))
        NVML("GpmSampleAlloc", P(&device->gpm[1]));
    device->was_asked_for_gpm = true;
    unsigned instance = 0;
    if (!device->gpm[1])
        return false;
    if (device->handle == device->card)
        return NVML("GpmSampleGet", P(device->card), P(device->gpm[1]));
    return NVML("DeviceGetGpuInstanceId", P(device->handle), P(&instance)) &&
           NVML("GpmMigSampleGet", P(device->card), instance, P(device->gpm[1]));
}

/* From Hopper on, the difference between two samples of the card's counters. */
static bool read_activity(struct device *device, struct gpu_reading *reading) {
    static struct nvml_gpm_request request;
    static const unsigned ids[] = {NVML_GPM_BUSY, NVML_GPM_SM, NVML_GPM_TENSOR};
    const bool has_earlier = device->has_earlier_gpm;
    device->has_earlier_gpm = take_gpm_sample(device);
    if (!device->has_earlier_gpm)
        return false;
    request.version = NVML_GPM_VERSION;
    request.count = sizeof ids / sizeof *ids;
    request.earlier = device->gpm[0];
    request.later = device->gpm[0] = device->gpm[1];
    device->gpm[1] = request.earlier;
    for (unsigned i = 0; i < request.count; i++)
        request.metrics[i] = (struct nvml_gpm_metric){.id = ids[i]};
    bool is_known = has_earlier && NVML("GpmMetricsGet", P(&request));
    for (unsigned i = 0; i < sizeof ids / sizeof *ids; i++)
        is_known &= request.metrics[i].status == 0 && request.metrics[i].percent >= 0;
    if (is_known && !reading_has(reading, QUERY_BUSY_HISTORY) && !reading_has(reading, QUERY_BUSY))
        reading->busy = request.metrics[0].percent / 100;
    reading->sm = request.metrics[1].percent / 100;
    reading->tensor = request.metrics[2].percent / 100;
    return is_known;
}

/* An instance has no figure for power. The card's has other jobs' use in it, so it is not read. */
static bool answer(unsigned number, enum gpu_query query, struct gpu_reading *reading) {
    struct device *device = &devices[number];
    const bool is_whole = !is_slice(number);
    uint64_t millijoules = 0;
    unsigned milliwatts = 0;
    switch (query) {
    case QUERY_MODEL:
        return NVML("DeviceGetName", P(device->handle), P(reading->model), GPU_TEXT);
    case QUERY_BUSY_HISTORY:
        return is_whole && read_busy_history(device, reading);
    case QUERY_BUSY:
        return is_whole && read_busy(device, reading);
    case QUERY_MEMORY:
        return read_memory(device, reading);
    case QUERY_ENERGY:
        if (!is_whole || !NVML("DeviceGetTotalEnergyConsumption", P(device->card), P(&millijoules)))
            return false;
        reading->energy_j = (double)millijoules / 1000;
        return true;
    case QUERY_POWER:
        if (!is_whole || !NVML("DeviceGetPowerUsage", P(device->card), P(&milliwatts)))
            return false;
        reading->power_w = milliwatts / 1000.0;
        return true;
    case QUERY_THROTTLING:
        return read_throttling(device, reading);
    case QUERY_PROCESSES:
        return read_processes(device, reading);
    default:
        return read_activity(device, reading);
    }
}

const struct gpu_driver nvidia_driver = {
    .variables = (const char *const[]){"CUDA_VISIBLE_DEVICES", NULL},
    .count = count_devices,
    .uuid = uuid_of,
    .minor = minor_of,
    .is_slice = is_slice,
    .answer = answer,
};
