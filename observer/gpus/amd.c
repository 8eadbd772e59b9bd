/* AMD's GPUs, through the files that the kernel's amdgpu driver has in sysfs. */
#include "../proc.h"
#include "gpus.h"

#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define KFD "/sys/class/kfd/kfd"

enum { AMD_VENDOR = 0x1002, MOST_CARDS = 256, MOST_NODES = 256, SHORT_PATH = 128 };

static struct device {
    char folder[SHORT_PATH];
    char sensors[SHORT_PATH + NAME_MAX + 16];
    uint64_t kfd_id; /* by which each process's memory is listed, or 0 */
} devices[MOST_GPUS];

static const char *read_text(const char *folder, const char *name) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    return proc_read(NULL, AT_FDCWD, 0, path);
}

static bool read_number(const char *folder, const char *name, uint64_t *number) {
    const char *text = read_text(folder, name);
    return text && proc_numbers(text, number, 1);
}

static bool read_line(const char *folder, const char *name, const char *prefix,
                      char line[GPU_TEXT]) {
    const char *text = read_text(folder, name);
    const int length = text ? (int)strcspn(text, "\n") : 0;
    return length && snprintf(line, GPU_TEXT, "%s%.*s", prefix, length, text) > 0;
}

static void find_sensors(struct device *device) {
    char path[SHORT_PATH + 8];
    snprintf(path, sizeof path, "%s/hwmon", device->folder);
    DIR *folder = opendir(path);
    for (const struct dirent *entry; folder && (entry = readdir(folder));)
        if (pf_after(entry->d_name, "hwmon"))
            snprintf(device->sensors, sizeof device->sensors, "%s/%s", path, entry->d_name);
    if (folder)
        closedir(folder);
}

/* KFD, the driver's side for compute, knows a card by the number of its render node. */
static void find_kfd_id(struct device *device) {
    for (unsigned number = 0; number < MOST_NODES; number++) {
        char node[SHORT_PATH];
        char render[2 * SHORT_PATH];
        snprintf(node, sizeof node, KFD "/topology/nodes/%u", number);
        if (access(node, F_OK) != 0)
            return;
        const char *properties = read_text(node, "properties") ?: "";
        snprintf(render, sizeof render, "%s/drm/renderD%u", device->folder,
                 (unsigned)proc_field(properties, "drm_render_minor"));
        if (access(render, F_OK) == 0 && read_number(node, "gpu_id", &device->kfd_id))
            return;
    }
}

/* The driver numbers cards as it finds them, which is ROCm's order too. */
static unsigned count_devices(void) {
    unsigned count = 0;
    const bool has_any = access("/sys/class/drm", F_OK) == 0;
    for (unsigned card = 0; has_any && card < MOST_CARDS && count < MOST_GPUS; card++) {
        struct device *device = &devices[count];
        uint64_t vendor = 0;
        snprintf(device->folder, sizeof device->folder, "/sys/class/drm/card%u/device", card);
        if (read_number(device->folder, "vendor", &vendor) && vendor == AMD_VENDOR) {
            find_sensors(device);
            find_kfd_id(device);
            count++;
        }
    }
    return count;
}

/* As ROCm spells it. A card without a serial number goes by its place on the bus. */
static bool uuid_of(unsigned device, char uuid[GPU_TEXT]) {
    char path[PATH_MAX];
    const char *folder = devices[device].folder;
    return read_line(folder, "unique_id", "GPU-", uuid) ||
           (realpath(folder, path) && snprintf(uuid, GPU_TEXT, "PCI-%.80s", basename(path)) > 0);
}

static int minor_of(unsigned device) {
    (void)device;
    return -1;
}

static bool is_slice(unsigned device) {
    (void)device;
    return false;
}

struct listing {
    char name[32];
    struct gpu_reading *reading;
};

static void add_process(int pid, void *data) {
    const struct listing *listing = data;
    struct gpu_reading *reading = listing->reading;
    char folder[SHORT_PATH];
    uint64_t bytes = 0;
    snprintf(folder, sizeof folder, KFD "/proc/%d", pid);
    if (read_number(folder, listing->name, &bytes) && bytes &&
        reading->process_count < MOST_GPU_PROCESSES)
        reading->processes[reading->process_count++] = (struct gpu_process){pid, bytes};
}

static bool read_processes(const struct device *device, struct gpu_reading *reading) {
    const int folder = device->kfd_id ? pf_open(KFD "/proc", O_RDONLY | O_DIRECTORY) : -1;
    if (folder < 0)
        return false;
    struct listing listing = {.reading = reading};
    snprintf(listing.name, sizeof listing.name, "vram_%u", (unsigned)device->kfd_id);
    proc_list(folder, 0, add_process, &listing);
    pf_close(folder);
    return true;
}

static bool answer(unsigned number, enum gpu_query query, struct gpu_reading *reading) {
    const struct device *device = &devices[number];
    uint64_t value = 0;
    bool is_known = false;
    switch (query) {
    case QUERY_MODEL:
        return read_line(device->folder, "product_name", "", reading->model) ||
               read_line(device->folder, "device", "AMD ", reading->model);
    case QUERY_BUSY:
        is_known = read_number(device->folder, "gpu_busy_percent", &value) && value <= 100;
        reading->busy = (double)value / 100;
        return is_known;
    case QUERY_MEMORY:
        return read_number(device->folder, "mem_info_vram_total", &reading->total_bytes) &&
               read_number(device->folder, "mem_info_vram_used", &reading->used_bytes);
    case QUERY_POWER:
        is_known = *device->sensors && (read_number(device->sensors, "power1_average", &value) ||
                                        read_number(device->sensors, "power1_input", &value));
        reading->power_w = (double)value / 1e6;
        return is_known;
    case QUERY_PROCESSES:
        return read_processes(device, reading);
    default:
        return false;
    }
}

const struct gpu_driver amd_driver = {
    .variables = (const char *const[]){"ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", NULL},
    .count = count_devices,
    .uuid = uuid_of,
    .minor = minor_of,
    .is_slice = is_slice,
    .answer = answer,
};
