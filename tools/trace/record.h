/* The records of DynamoRIO's drmemtrace files. */
#pragma once

#include <stdint.h>

#define PF_TRACE_API __attribute__((visibility("default")))

struct __attribute__((packed)) pf_record {
    uint16_t type, size;
    uint64_t address;
};

enum pf_type {
    PF_TYPE_LOAD = 0,
    PF_TYPE_STORE = 1,
    PF_TYPE_INSTRUCTION = 10,
    PF_TYPE_BUNDLE = 17,
    PF_TYPE_CODE_FLUSH = 18,
    PF_TYPE_CODE_FLUSH_END = 19,
    PF_TYPE_DATA_FLUSH = 20,
    PF_TYPE_DATA_FLUSH_END = 21,
    PF_TYPE_THREAD = 22,
    PF_TYPE_THREAD_EXIT = 23,
    PF_TYPE_PID = 24,
    PF_TYPE_HEADER = 25,
    PF_TYPE_FOOTER = 26,
    PF_TYPE_MARKER = 28,
    PF_TYPE_UNFETCHED = 29,
    PF_TYPE_MAYBE_FETCHED = 30,
    PF_TYPE_ENCODING = 47,
    PF_TYPE_TAKEN = 48,
    PF_TYPE_NOT_TAKEN = 49,
    PF_TYPES = 64,
};

/* A marker has its kind in `size`. */
enum pf_marker {
    PF_MARKER_KERNEL_EVENT = 0,
    PF_MARKER_KERNEL_TRANSFER = 1,
    PF_MARKER_TIMESTAMP = 2,
    PF_MARKER_FILE_TYPE = 9,
    PF_MARKER_WINDOW = 14,
    PF_MARKER_MAY_BLOCK = 26,
};

/*
 * What a type of record adds to five counters that share one word, so that counting takes no
 * branch. They hold the sums of PF_MOST_RECORDS. A type that needs more than counting has 0.
 */
enum { PF_COUNTER_BITS = 12, PF_MOST_RECORDS = (1 << PF_COUNTER_BITS) - 1 };
#define PF_FETCH 1ULL
#define PF_LOAD (PF_FETCH << PF_COUNTER_BITS)
#define PF_STORE (PF_LOAD << PF_COUNTER_BITS)
#define PF_PREFETCH (PF_STORE << PF_COUNTER_BITS)
#define PF_UNFETCHED (PF_PREFETCH << PF_COUNTER_BITS)
/* Flags, above the counters. */
#define PF_OF_CODE (1ULL << 62)
#define PF_IGNORED (1ULL << 63)
#define PF_ACCESS (PF_FETCH | PF_LOAD | PF_STORE | PF_PREFETCH)

extern const uint64_t pf_weights[PF_TYPES];

/* How a thread's addresses become names of lines and of instructions. */
struct pf_space {
    /* Clears the tag that aarch64 allows in a pointer's top byte. */
    uint64_t mask;
    /* Keeps processes apart. Its top bit is set, so that no line's name is 0. */
    uint64_t salt;
};

/* The thread that some records come from. `pc` is its latest instruction before them. */
struct pf_origin {
    struct pf_space space;
    uint64_t pid, tid, pc;
};
