/*
 * Which of a node's GPUs are the step's. They are those that CUDA_VISIBLE_DEVICES and its like
 * name. Under Slurm, the plugin sets those for the observer, with the node's own numbers.
 */
#include "base/text.h"
#include "gpus.h"

#include <stdlib.h>
#include <string.h>

struct choice {
    const struct gpu_driver *driver;
    unsigned count;
    unsigned devices[MOST_GPUS];
};

/* An entry is a place in the list, or the start of a UUID. Returns -1 if it names nothing. */
static int device_named(const struct choice *choice, const char *entry) {
    uint64_t place;
    if (pf_number(entry, 0, UINT32_MAX, &place))
        return place < choice->count ? (int)choice->devices[place] : -1;
    char uuid[GPU_TEXT];
    for (unsigned i = 0; *entry && i < choice->count; i++)
        if (choice->driver->uuid(choice->devices[i], uuid) && pf_after(uuid, entry))
            return (int)choice->devices[i];
    return -1;
}

/* As in CUDA, an entry that names nothing ends the list. */
static void narrow(struct choice *choice, const char *list) {
    struct choice narrower = {.driver = choice->driver};
    uint64_t taken = 0;
    for (const char *end = list; *list && *end; list = end + (*end != '\0')) {
        char entry[GPU_TEXT] = {0};
        end = strchrnul(list, ',');
        memcpy(entry, list, pf_min((size_t)(end - list), sizeof entry - 1));
        const int device = device_named(choice, pf_trim(entry));
        if (device < 0)
            break;
        if (!(taken >> device & 1))
            narrower.devices[narrower.count++] = (unsigned)device;
        taken |= UINT64_C(1) << device;
    }
    *choice = narrower;
}

static struct choice with_minors(const struct choice *choice, uint64_t minors) {
    struct choice kept = {.driver = choice->driver};
    for (unsigned i = 0; i < choice->count; i++) {
        const int minor = choice->driver->minor(choice->devices[i]);
        if (minor < 0 || (minor < 64 && minors >> minor & 1))
            kept.devices[kept.count++] = choice->devices[i];
    }
    return kept;
}

unsigned gpus_choose(const struct gpu_driver *driver, unsigned devices[MOST_GPUS]) {
    const char *first = getenv(driver->variables[0]);
    if (first && !*first)
        return 0; /* and its library is not even loaded */
    struct choice all = {.driver = driver, .count = driver->count()};
    for (unsigned i = 0; i < all.count; i++)
        all.devices[i] = i;
    struct choice choice = all;
    for (const char *const *name = driver->variables; *name; name++) {
        const char *list = getenv(*name);
        if (list)
            narrow(&choice, list);
    }
    /*
     * Slurm numbers GPUs as gres.conf lists their files, which need not be the driver's order.
     * Where a cgroup confines the tasks, the files that they may open settle it.
     */
    const char *text = getenv("PERFLOW_GPU_MINORS");
    uint64_t minors = 0;
    if (text && pf_digits(text, 16, &minors) && minors) {
        const struct choice allowed = with_minors(&all, minors);
        choice = allowed.count == choice.count ? allowed : with_minors(&choice, minors);
    }
    memcpy(devices, choice.devices, sizeof choice.devices);
    return choice.count;
}
