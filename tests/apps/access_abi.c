/* The event of `mem` and its ring, against the kernel's own header. */
#include "cases.h"
#include "sources/heap/access_event.h"

static void event(char **arguments) {
    struct perf_event_attr attr;
    struct perf_event_attr leader;
    if (!pf_load_latency_event(arguments[0], 4000, 10, &attr, &leader)) {
        puts("none");
        return;
    }
    REQUIRE(attr.sample_type == pf_page_fault_event().sample_type && attr.exclude_kernel);
    printf("type %u config %llx threshold %llu period %llu precise %u leader %llx\n", attr.type,
           attr.config, attr.config1, attr.sample_period, attr.precise_ip, leader.config);
}

/* A sample that wraps round the ring's end, after a loss and a record of another kind. */
static void ring(char **arguments) {
    (void)arguments;
    enum { WORDS = 16, START = 8 };
    const uint64_t words[] = {PERF_RECORD_LOST | 24ULL << 48,
                              1,
                              5,
                              PERF_RECORD_THROTTLE | 16ULL << 48,
                              0,
                              PERF_RECORD_SAMPLE |
                                  56ULL << 48, /* ip, time, address, cpu, weight, source */
                              0x401000,
                              77,
                              0x7f00,
                              3,
                              250,
                              0x68100142};
    uint64_t data[WORDS];
    for (size_t i = 0; i < sizeof words / sizeof *words; i++)
        data[(START + i) % WORDS] = words[i];
    struct perf_event_mmap_page page = {.data_tail = 8UL * START,
                                        .data_head = 8UL * START + sizeof words};
    struct pf_access_sample sample;
    uint64_t lost = 0;
    REQUIRE(pf_ring_next(&page, (char *)data, sizeof data, &sample, sizeof sample, &lost) &&
            lost == 5);
    REQUIRE(sample.ip == 0x401000 && sample.time_ns == 77 && sample.address == 0x7f00);
    REQUIRE(sample.cpu == 3 && sample.latency == 250 && sample.source == 0x68100142);
    REQUIRE(!pf_ring_next(&page, (char *)data, sizeof data, &sample, sizeof sample, &lost));
    REQUIRE(page.data_tail == page.data_head);
}

#define HIT(level, name) printf("%llu %s\n", PERF_MEM_S(LVL, HIT) | (level), name)

static void sources(char **arguments) {
    (void)arguments;
    HIT(0ULL | PERF_MEM_S(LVL, L1), "L1");
    HIT(0ULL | PERF_MEM_S(LVL, LFB), "LFB");
    HIT(0ULL | PERF_MEM_S(LVL, L3) | PERF_MEM_S(SNOOP, HITM), "L3");
    HIT(0ULL | PERF_MEM_S(LVL, LOC_RAM) | PERF_MEM_S(LVLNUM, NA), "RAM");
    HIT(0ULL | PERF_MEM_S(LVL, REM_CCE1), "remote cache");
    HIT(0ULL | PERF_MEM_S(LVLNUM, L2), "L2");
    HIT(0ULL | PERF_MEM_S(LVLNUM, RAM) | PERF_MEM_S(REMOTE, REMOTE), "remote RAM");
    printf("%llu None\n", 0ULL | PERF_MEM_S(LVL, MISS) | PERF_MEM_S(LVL, L3));
}

MAIN(CASE(event), CASE(ring), CASE(sources))
