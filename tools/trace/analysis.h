/* One pass over a trace. plugin/perflow/trace/native.py mirrors what it shares with Python. */
#pragma once

#include "trace/cache.h"
#include "trace/columns.h"
#include "trace/executions.h"
#include "trace/reuse.h"
#include "trace/scan.h"
#include "trace/schedule.h"
#include "trace/uses.h"

struct pf_options {
    /* A live pass starts with no thread, and may get this many. */
    uint64_t threads, workers;
    uint64_t with_counts, with_reuse, with_cache, with_executions, with_sharing;
    uint64_t line_bits, least_shared_accesses;
    struct pf_geometry l1i, l1d, ll;
    /* 0 if workers take whole threads. */
    uint64_t quantum;
    uint64_t block_threshold_us, block_scale, max_block;
    double max_load_imbalance;
};

/*
 * Sets `bytes` to a thread's next block of records, which stays valid until its next call, and
 * returns its length: 0 at the end, and below 0 to stop. A block may end inside a record.
 */
typedef int64_t (*pf_read_block)(uint64_t worker, uint64_t thread, const char **bytes);

enum pf_fault {
    PF_SOUND,
    PF_NO_MEMORY,
    PF_UNKNOWN_TYPE,
    PF_CUT_RECORD,
    PF_NO_FOOTER,
    PF_AFTER_FOOTER,
    PF_SECOND_THREAD,
    PF_BAD_BUNDLE,
};

struct pf_failure {
    uint64_t fault, thread, offset, value;
};

struct pf_thread_row {
    uint64_t pid, tid, file_type, records;
    uint64_t instructions, unique_instructions, unfetched_instructions, loads, stores, prefetches;
    struct pf_misses misses;
};

/* One thread's file, and how far it has been read. */
struct pf_input {
    _Alignas(128) struct pf_task task;
    struct pf_thread_row row;
    const struct pf_record *next, *end;
    /* What is left of the block beyond those, and a record that lies across blocks. */
    const char *rest;
    size_t rest_size;
    struct pf_record joined;

    struct pf_space space;
    struct pf_map addresses;
    struct pf_flow flow;
    struct pf_uses uses;
    /* Only in a live pass. */
    struct pf_private *own;
    /* The latest instruction, and the address after it. */
    uint64_t pc, next_pc;
    uint64_t flush_start, version, timestamp;
    /* The count of instructions at a call that may block, until its timestamp. */
    uint64_t call_at;
    uint64_t blocks_for;
    bool has_tid, is_in_call, is_closed;
};

struct pf_worker {
    _Alignas(128) struct pf_analysis *analysis;
    uint64_t number, instructions;
    struct pf_map addresses;
    struct pf_reuse reuse;
    struct pf_caches caches;
    struct pf_executions executions;
    /* Of the threads that have ended on it. */
    struct pf_list uses;
    struct pf_columns *columns;
    /* The instructions among the records in hand. */
    uint64_t pcs[PF_PCS_ROOM];
};

struct pf_analysis {
    struct pf_options options;
    pf_read_block read_block;
    pf_take_columns take_columns;
    size_t threads;
    struct pf_input *inputs;
    struct pf_worker *workers;
    struct pf_cache last_level;
    struct pf_balance balance;
    struct pf_schedule schedule;
    atomic_size_t taken;
    atomic_bool is_stopped, has_failed;
    struct pf_failure failure;
};

enum pf_outcome { PF_PAUSED, PF_BLOCKED, PF_ENDED, PF_STOPPED, PF_STARVED };

/* Gives the tools a thread's next `instructions`, with the accesses of the last. */
enum pf_outcome pf_advance(struct pf_worker *worker, struct pf_input *input, uint64_t instructions);
/* Stops every worker, and keeps the first failure. */
void pf_fail(struct pf_analysis *analysis, struct pf_failure failure);
struct pf_input *pf_add_input(struct pf_analysis *analysis);
/* Hands over the worker's columns, if it has any. */
void pf_flush_columns(struct pf_worker *worker);
void pf_private_free(struct pf_private *own);

/* Without `read_block`, the pass is live: see live.c. `take_columns` may be NULL too. */
PF_TRACE_API struct pf_analysis *perflow_trace_create(const struct pf_options *options,
                                                      pf_read_block read_block,
                                                      pf_take_columns take_columns);
/* Each worker calls this on a thread of its own. */
PF_TRACE_API void perflow_trace_work(struct pf_analysis *analysis, uint64_t worker);
PF_TRACE_API void perflow_trace_stop(struct pf_analysis *analysis);
PF_TRACE_API void perflow_trace_free(struct pf_analysis *analysis);
