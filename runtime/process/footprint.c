/* Runs in a signal handler. */
#include "process/footprint.h"

#include "base/libc.h"
#include "base/system.h"
#include "base/text.h"
#include "spool/spool.h"

#include <string.h>

enum {
    /* A record covers this part of the age of its process, so a month takes under 2,000. */
    RECORDS_PER_AGE = 128,
};

static struct pf_footprint *newest;
static uint64_t began_ns, newest_until_ns, page_bytes;

void pf_footprint_begin(void) {
    newest = NULL;
    newest_until_ns = 0;
    began_ns = pf_now();
    page_bytes = pf_page_bytes();
}

void pf_footprint_update(uint64_t now, bool is_last) {
    struct pf_process *process = pf_spool_process();
    if (is_last && !newest && !process->heap_mode) /* a brief process has only its peak */
        return;
    char text[128];
    pf_read_file("/proc/self/statm", text, sizeof text);
    const char *second = strchr(text, ' ');
    uint64_t mapped = 0;
    uint64_t resident = 0;
    if (!second || !pf_digits(text, 10, &mapped) || !pf_digits(second + 1, 10, &resident) ||
        !mapped)
        return;
    if (now >= newest_until_ns) {
        struct pf_footprint *next = pf_spool_claim(PF_SECTION_FOOTPRINT);
        newest = next ? next : newest;
        newest_until_ns = now + (now - began_ns) / RECORDS_PER_AGE;
    }
    if (!newest)
        return;
    newest->resident_bytes = resident * page_bytes;
    newest->most_resident_bytes = pf_max(newest->most_resident_bytes, resident * page_bytes);
    process->max_rss_bytes = pf_max(process->max_rss_bytes, resident * page_bytes);
    newest->virtual_bytes = mapped * page_bytes;
    newest->heap_bytes = process->heap_bytes;
    newest->most_heap_bytes = pf_max(newest->most_heap_bytes, process->heap_recent_bytes);
    process->heap_recent_bytes = process->heap_bytes;
    PF_STORE(newest->time_ns, now);
}
