/* Runs in a signal handler. */
#include "sources/heap/access_event.h"

#include "base/system.h"
#include "base/text.h"

#include <stdio.h>
#include <string.h>

static struct perf_event_attr sampling(uint32_t type, uint64_t config, uint64_t period) {
    return (struct perf_event_attr){
        .size = sizeof(struct perf_event_attr),
        .type = type,
        .config = config,
        .sample_period = period,
        .sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR | PERF_SAMPLE_CPU |
                       PERF_SAMPLE_WEIGHT | PERF_SAMPLE_DATA_SRC,
        .exclude_kernel = 1,
        .exclude_hv = 1,
        .use_clockid = 1,
        .clockid = CLOCK_MONOTONIC,
    };
}

struct perf_event_attr pf_page_fault_event(void) {
    return sampling(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS, 1);
}

static bool read_in(const char *pmu, const char *name, char text[128]) {
    char path[512];
    snprintf(path, sizeof path, "%s/%s", pmu, name);
    return pf_read_file(path, text, 128) > 0;
}

/* From a text such as event=0xcd,umask=0x1,ldlat=3. */
static bool read_code(const char *text, uint64_t *code) {
    const char *event = strstr(text, "event=0x");
    const char *umask = strstr(text, "umask=0x");
    uint64_t high = 0;
    if (!event || !umask || !pf_digits(event + strlen("event=0x"), 16, code) ||
        !pf_digits(umask + strlen("umask=0x"), 16, &high))
        return false;
    *code |= high << 8;
    return true;
}

bool pf_load_latency_event(const char *pmu, uint64_t period, uint64_t least_cycles,
                           struct perf_event_attr *attr, struct perf_event_attr *leader) {
    char text[128];
    uint64_t type = 0;
    uint64_t code = 0;
    if (!read_in(pmu, "type", text) || !pf_digits(text, 10, &type) ||
        !read_in(pmu, "events/mem-loads", text) || !strstr(text, "ldlat") ||
        !read_code(text, &code))
        return false;
    *attr = sampling((uint32_t)type, code, period);
    attr->config1 = least_cycles;
    attr->precise_ip = 2;
    *leader = (struct perf_event_attr){0};
    if (read_in(pmu, "events/mem-loads-aux", text) && read_code(text, &code)) {
        *leader = sampling((uint32_t)type, code, 0);
        leader->sample_type = 0;
    }
    return true;
}

bool pf_own_load_latency_event(uint64_t period, uint64_t least_cycles, struct perf_event_attr *attr,
                               struct perf_event_attr *leader) {
    return pf_load_latency_event("/sys/bus/event_source/devices/cpu", period, least_cycles, attr,
                                 leader) ||
           pf_load_latency_event("/sys/bus/event_source/devices/cpu_core", period, least_cycles,
                                 attr, leader);
}

static void copy_out(void *to, const char *data, size_t bytes, uint64_t at, size_t length) {
    const size_t first = pf_min(length, bytes - at % bytes);
    memcpy(to, data + at % bytes, first);
    memcpy((char *)to + first, data, length - first);
}

bool pf_ring_next(struct perf_event_mmap_page *page, const char *data, size_t bytes, void *sample,
                  size_t sample_bytes, uint64_t *lost) {
    const uint64_t head = PF_LOAD(page->data_head);
    uint64_t tail = page->data_tail;
    bool is_sample = false;
    while (tail < head && !is_sample) {
        struct perf_event_header header;
        copy_out(&header, data, bytes, tail, sizeof header);
        is_sample =
            header.type == PERF_RECORD_SAMPLE && header.size >= sizeof header + sample_bytes;
        if (is_sample) {
            copy_out(sample, data, bytes, tail + sizeof header, sample_bytes);
        } else if (header.type == PERF_RECORD_LOST) {
            uint64_t id_and_count[2];
            copy_out(id_and_count, data, bytes, tail + sizeof header, sizeof id_and_count);
            *lost += id_and_count[1];
        }
        tail = header.size ? tail + header.size : head;
    }
    PF_STORE(page->data_tail, tail);
    return is_sample;
}
