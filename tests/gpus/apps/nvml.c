/*
 * An NVML for the cards of cards.h, compiled against NVIDIA's header. With OLD, it has only the
 * calls of a driver from before Volta.
 */
#include "cards.h"

#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <nvml.h>
#include <signal.h>
#include <stdlib.h>

#define GIB (1ULL << 30)
#define RESERVED (GIB / 2)
#define WATTS 250

/* Each function starts with it. */
#define ENTER()                                                                                    \
    do {                                                                                           \
        if (misbehave(__func__))                                                                   \
            return NVML_ERROR_UNKNOWN;                                                             \
    } while (0)
/* And one that a MIG instance lacks with this. */
#define ENTER_CARD(device)                                                                         \
    do {                                                                                           \
        ENTER();                                                                                   \
        (device)->polls++;                                                                         \
        if (number(device) >= CARDS || is_divided(device))                                         \
            return NVML_ERROR_NOT_SUPPORTED;                                                       \
    } while (0)

static bool misbehave(const char *function) {
    while (is_set("hang", function))
        pause();
    if (is_set("crash", function))
        abort();
    return is_set("fail", function);
}

static int number(nvmlDevice_t device) {
    return (int)(device - devices());
}

static bool is_divided(nvmlDevice_t device) {
    return number(device) == 0 && is_set("mig", "");
}

struct nvmlGpmSample_st {
    uint64_t time_ns, busy_ns;
};

static struct nvmlGpmSample_st sample_of(nvmlDevice_t device) {
    const uint64_t now = now_ns();
    const uint64_t left_ns = device->idle_from_ns > now ? device->idle_from_ns - now : 0;
    return (struct nvmlGpmSample_st){now, device->queued_ns - left_ns};
}

static double percent_between(struct nvmlGpmSample_st a, struct nvmlGpmSample_st b) {
    const double percent =
        100.0 * (double)(int64_t)(b.busy_ns - a.busy_ns) / (double)(b.time_ns - a.time_ns);
    return percent < 0 ? 0 : percent > 100 ? 100 : percent;
}

/* Since this process last asked. */
static unsigned busy_percent(nvmlDevice_t device) {
    static struct nvmlGpmSample_st last[DEVICES];
    const struct nvmlGpmSample_st before = last[number(device)];
    last[number(device)] = sample_of(device);
    return (unsigned)(percent_between(before, last[number(device)]) + 0.5);
}

/* With `stranger`, another job holds 10 GiB of each. */
static unsigned contexts_of(nvmlDevice_t device, struct context *found) {
    unsigned count = 0;
    if (is_set("stranger", ""))
        found[count++] = (struct context){1, 10 * GIB};
    for (const struct context *each = device->contexts; each < device->contexts + CONTEXTS; each++)
        if (each->pid && kill(each->pid, 0) == 0)
            found[count++] =
                (struct context){each->pid + is_set("host_pids", "") * 5000000, each->bytes};
    return count;
}

static nvmlMemory_t memory_of(nvmlDevice_t device) {
    struct context contexts[CONTEXTS + 1];
    nvmlMemory_t memory = {.total = (number(device) < CARDS ? 40 : 10) * GIB};
    for (unsigned i = contexts_of(device, contexts); i > 0; i--)
        memory.used += contexts[i - 1].bytes;
    device->polls++;
    return memory;
}

nvmlReturn_t nvmlInit_v2(void) {
    ENTER();
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned *deviceCount) {
    *deviceCount = CARDS;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t *device) {
    *device = &devices()[index];
    return index == 0 && is_set("lost", "") ? NVML_ERROR_GPU_IS_LOST : NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char *uuid, unsigned length) {
    snprintf(uuid, length, "%s-%d-fake", number(device) < CARDS ? "GPU" : "MIG", number(device));
    return NVML_SUCCESS;
}

/* Their files are in the opposite order. */
nvmlReturn_t nvmlDeviceGetMinorNumber(nvmlDevice_t device, unsigned *minorNumber) {
    *minorNumber = CARDS - 1 - number(device);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char *name, unsigned length) {
    ENTER();
    snprintf(name, length, "Fake 40GB%s", number(device) < CARDS ? "" : " MIG 1g.10gb");
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t *utilization) {
    ENTER_CARD(device);
    *utilization = (nvmlUtilization_t){.gpu = busy_percent(device), .memory = 7};
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t *memory) {
    ENTER();
    *memory = memory_of(device);
    memory->used += RESERVED;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetPowerUsage(nvmlDevice_t device, unsigned *power) {
    ENTER_CARD(device);
    *power = WATTS * 1000;
    return NVML_SUCCESS;
}

#ifdef OLD
nvmlReturn_t nvmlDeviceGetCurrentClocksThrottleReasons(nvmlDevice_t device,
                                                       unsigned long long *clocksThrottleReasons) {
    ENTER_CARD(device);
    *clocksThrottleReasons = is_set("hot", "") ? nvmlClocksThrottleReasonHwThermalSlowdown : 0;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses(nvmlDevice_t device, unsigned *infoCount,
                                                  nvmlProcessInfo_v1_t *infos) {
    struct context contexts[CONTEXTS + 1];
    *infoCount = contexts_of(device, contexts);
    for (unsigned i = 0; i < *infoCount; i++)
        infos[i] =
            (nvmlProcessInfo_v1_t){.pid = contexts[i].pid, .usedGpuMemory = contexts[i].bytes};
    return NVML_SUCCESS;
}
#else
nvmlReturn_t nvmlDeviceGetCurrentClocksEventReasons(nvmlDevice_t device,
                                                    unsigned long long *clocksEventReasons) {
    ENTER();
    (void)device;
    *clocksEventReasons = is_set("hot", "")      ? nvmlClocksEventReasonSwThermalSlowdown
                          : is_set("capped", "") ? nvmlClocksEventReasonSwPowerCap
                                                 : nvmlClocksEventReasonGpuIdle;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v3(nvmlDevice_t device, unsigned *infoCount,
                                                     nvmlProcessInfo_t *infos) {
    ENTER();
    struct context contexts[CONTEXTS + 1];
    *infoCount = contexts_of(device, contexts);
    for (unsigned i = 0; i < *infoCount; i++)
        infos[i] = (nvmlProcessInfo_t){.pid = contexts[i].pid, .usedGpuMemory = contexts[i].bytes};
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t *memory) {
    ENTER();
    if (memory->version != nvmlMemory_v2)
        return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
    const nvmlMemory_t own = memory_of(device);
    *memory = (nvmlMemory_v2_t){nvmlMemory_v2, .total = own.total, .reserved = RESERVED,
                                .used = own.used};
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetTotalEnergyConsumption(nvmlDevice_t device, unsigned long long *energy) {
    ENTER_CARD(device);
    *energy = now_ns() / 1000000 * WATTS;
    return NVML_SUCCESS;
}

/* The first is an old one, which the caller has seen. */
nvmlReturn_t nvmlDeviceGetSamples(nvmlDevice_t device, nvmlSamplingType_t type,
                                  unsigned long long lastSeenTimeStamp,
                                  nvmlValueType_t *sampleValType, unsigned *sampleCount,
                                  nvmlSample_t *samples) {
    ENTER_CARD(device);
    if (type != NVML_GPU_UTILIZATION_SAMPLES || *sampleCount < 2)
        return NVML_ERROR_INVALID_ARGUMENT;
    *sampleValType = NVML_VALUE_TYPE_UNSIGNED_INT;
    *sampleCount = 2;
    samples[0] = (nvmlSample_t){lastSeenTimeStamp, {.uiVal = 100}};
    samples[1] = (nvmlSample_t){now_ns() / 1000, {.uiVal = busy_percent(device)}};
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMigMode(nvmlDevice_t device, unsigned *currentMode,
                                  unsigned *pendingMode) {
    *currentMode = *pendingMode =
        is_divided(device) ? NVML_DEVICE_MIG_ENABLE : NVML_DEVICE_MIG_DISABLE;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMaxMigDeviceCount(nvmlDevice_t device, unsigned *count) {
    (void)device;
    *count = 7;
    return NVML_SUCCESS;
}

/* Its instances are in the places 1 and 3. */
nvmlReturn_t nvmlDeviceGetMigDeviceHandleByIndex(nvmlDevice_t device, unsigned index,
                                                 nvmlDevice_t *migDevice) {
    if (!is_divided(device) || (index != 1 && index != 3))
        return NVML_ERROR_NOT_FOUND;
    *migDevice = &devices()[CARDS + index / 2];
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetGpuInstanceId(nvmlDevice_t device, unsigned *id) {
    *id = number(device);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlGpmQueryDeviceSupport(nvmlDevice_t device, nvmlGpmSupport_t *gpmSupport) {
    gpmSupport->isSupportedDevice = !is_set("ampere", "") && number(device) < CARDS;
    return gpmSupport->version == NVML_GPM_SUPPORT_VERSION ? NVML_SUCCESS : NVML_ERROR_UNKNOWN;
}

nvmlReturn_t nvmlGpmSampleAlloc(nvmlGpmSample_t *gpmSample) {
    *gpmSample = calloc(1, sizeof **gpmSample);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlGpmSampleGet(nvmlDevice_t device, nvmlGpmSample_t gpmSample) {
    ENTER_CARD(device);
    *gpmSample = sample_of(device);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlGpmMigSampleGet(nvmlDevice_t device, unsigned gpuInstanceId,
                                 nvmlGpmSample_t gpmSample) {
    *gpmSample = sample_of(&devices()[gpuInstanceId]);
    return is_divided(device) ? NVML_SUCCESS : NVML_ERROR_INVALID_ARGUMENT;
}

/* Half of the SMs work while it is busy, and a quarter of the tensor cores. */
nvmlReturn_t nvmlGpmMetricsGet(nvmlGpmMetricsGet_t *metricsGet) {
    if (metricsGet->version != NVML_GPM_METRICS_GET_VERSION ||
        metricsGet->sample2->time_ns < metricsGet->sample1->time_ns + 100000000)
        return NVML_ERROR_INVALID_ARGUMENT;
    const double busy = percent_between(*metricsGet->sample1, *metricsGet->sample2);
    for (unsigned i = 0; i < metricsGet->numMetrics; i++) {
        nvmlGpmMetric_t *metric = &metricsGet->metrics[i];
        const double share = metric->metricId == NVML_GPM_METRIC_GRAPHICS_UTIL     ? 1
                             : metric->metricId == NVML_GPM_METRIC_SM_UTIL         ? 0.5
                             : metric->metricId == NVML_GPM_METRIC_ANY_TENSOR_UTIL ? 0.25
                                                                                   : 0;
        metric->value = busy * share;
        metric->nvmlReturn = share ? NVML_SUCCESS : NVML_ERROR_NOT_SUPPORTED;
    }
    return NVML_SUCCESS;
}
#endif
