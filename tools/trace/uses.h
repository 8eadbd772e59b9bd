/* Which bytes of each cache line a thread's instructions use. For the tool sharing. */
#pragma once

#include "trace/list.h"
#include "trace/map.h"
#include "trace/record.h"

/* The loads, or the stores, of one instruction in one thread on one line. */
struct pf_use {
    uint64_t pid, tid, line, pc, is_store, count;
    /* A bit for each byte, or in a line of over 64, for each 64th of it. */
    uint64_t bytes;
    /* When it was used, and when the thread lived, by the trace's timestamps. */
    uint64_t first_us, last_us, thread_start_us, thread_end_us;
};

/* One thread's. All zeros is an empty one. */
struct pf_uses {
    /* From a hash of a use to 1 more than its index. */
    struct pf_map numbers;
    struct pf_list rows;
    uint64_t start_us, timestamp_us, instructions_since;
};

void pf_uses_set_time(struct pf_uses *uses, uint64_t timestamp_us);
/* These two return false without memory. */
bool pf_uses_feed(struct pf_uses *uses, const struct pf_record *records, size_t count,
                  const struct pf_origin *origin, unsigned line_bits);
/* At the thread's end: adds the uses of the lines that it accessed `least` times to `kept`. */
bool pf_uses_keep(const struct pf_uses *uses, uint64_t least, struct pf_list *kept);
void pf_uses_free(struct pf_uses *uses);
