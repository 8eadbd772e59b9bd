/*
 * The step's GPUs. A vendor's library can hang or crash, so a child of the observer, the poller,
 * makes every call to it. The poller leaves readings on a board, and the observer records them.
 */
#pragma once

#include "base/system.h"

/* Eight cards have up to 56 MIG instances. A process's GPUs are the bits of one word. */
enum { MOST_GPUS = 64, MOST_GPU_PROCESSES = 64, GPU_TEXT = 96, READINGS = 256 };

/* What a driver is asked for. Each is one or two of its calls, which can fail without the rest. */
enum gpu_query {
    QUERY_MODEL,
    QUERY_BUSY_HISTORY, /* all of the driver's own samples since the last poll */
    QUERY_BUSY,         /* its latest, where it has no history */
    QUERY_MEMORY,
    QUERY_ENERGY,
    QUERY_POWER,
    QUERY_THROTTLING,
    QUERY_PROCESSES,
    QUERY_ACTIVITY, /* of the SMs and tensor cores */
    QUERIES
};

struct gpu_reading {
    unsigned gpu;
    unsigned known; /* a bit for each query that was answered */
    uint64_t time_ns;
    char model[GPU_TEXT];
    double busy, sm, tensor; /* from 0 to 1 */
    uint64_t used_bytes, total_bytes;
    double energy_j, power_w;
    bool is_throttled;  /* for any reason but being idle, such as its power cap */
    bool is_overheated; /* or its power supply has failed */
    unsigned process_count;
    struct gpu_process {
        int pid;
        uint64_t bytes; /* 0 where that is not known */
    } processes[MOST_GPU_PROCESSES];
};

static inline bool reading_has(const struct gpu_reading *reading, enum gpu_query query) {
    return reading->known >> query & 1;
}

/* Devices are numbered in the vendor's order, with a MIG card's instances in its place. */
struct gpu_driver {
    const char *const *variables; /* each narrows the devices that the one before left */
    unsigned (*count)(void);
    bool (*uuid)(unsigned device, char uuid[GPU_TEXT]);
    int (*minor)(unsigned device); /* of its card's file in /dev, or -1 */
    bool (*is_slice)(unsigned device);
    bool (*answer)(unsigned device, enum gpu_query query, struct gpu_reading *reading);
};

extern const struct gpu_driver nvidia_driver, amd_driver;

/* choice.c. Fills `devices` with those that are the step's, and returns how many they are. */
unsigned gpus_choose(const struct gpu_driver *driver, unsigned devices[MOST_GPUS]);

/* Shared between the two processes. It outlasts each poller. */
struct gpu_board {
    uint64_t started_ns;
    bool is_automatic;
    bool leaves_counters; /* the job runs a GPU profiler of its own */
    unsigned count;
    struct gpu_entry {
        char uuid[GPU_TEXT];
        bool is_slice;
        /* A query that ended a poller rests for a while, and for longer each time. */
        unsigned strikes[QUERIES];
        uint64_t rests_until_ns[QUERIES];
    } gpus[MOST_GPUS];
    struct gpu_entry *asked; /* NULL between queries */
    enum gpu_query query;
    uint64_t cpu_ns, memory_bytes; /* the pollers' own */
    uint64_t written;
    struct gpu_reading readings[READINGS]; /* a ring */
};

/* poller.c. It runs until it is killed, unless the step has no GPU. */
void gpus_poll(struct gpu_board *board);

/* supervisor.c, for the observer's main loop. */
void gpus_begin(void);
void gpus_look(void);
void gpus_follow_cpus(void);
void gpus_end(void);
uint64_t gpus_cpu_ns(void);
uint64_t gpus_memory_bytes(void);

/* records.c */
void gpus_record(const struct gpu_entry *entry, const struct gpu_reading *reading);
