#include "process/output.h"

#include "base/environment.h"
#include "base/objects.h"
#include "base/text.h"
#include "process/modules.h"
#include "process/pflw.h"
#include "process/usage.h"
#include "spool/spool.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Set when the runtime was preloaded by hand, not by the plugin or `perflow run`. */
static struct {
    char folder[PATH_MAX];
    uint64_t since_ns;
} by_hand;

static void make_folders(const char *path) {
    char partial[PATH_MAX];
    snprintf(partial, sizeof partial, "%s", path);
    for (char *slash = partial; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        pf_syscall(mkdirat, AT_FDCWD, partial, 0777);
    }
    pf_syscall(mkdirat, AT_FDCWD, partial, 0777);
}

const char *pf_output_folder(void) {
    const char *folder = pf_getenv("PERFLOW_LAUNCH_SPOOL_DIR");
    folder = folder ? folder : pf_getenv("PERFLOW_SPOOL_DIR");
    if (folder)
        return folder;
    folder = pf_getenv("PERFLOW_OUTPUT_DIR");
    folder = folder ? folder : "/tmp";
    make_folders(folder);
    __typeof__(realpath) *resolve = PF_IN_LIBC("realpath");
    if (!resolve(folder, by_hand.folder))
        return folder;
    if (folder[0] != '/') /* a child may start in another directory */
        pf_setenv("PERFLOW_OUTPUT_DIR", by_hand.folder);

    const char *since = pf_getenv("PERFLOW_SINCE");
    if (!since || !pf_number(since, 0, UINT64_MAX, &by_hand.since_ns)) {
        char now[24];
        by_hand.since_ns = pf_clock(CLOCK_REALTIME_COARSE); /* the clock of file times */
        snprintf(now, sizeof now, "%llu", (unsigned long long)by_hand.since_ns);
        pf_setenv("PERFLOW_SINCE", now);
    }
    return by_hand.folder;
}

void pf_record_last_figures(void) {
    pf_spool_keep();
    pf_modules_refresh(2 * PF_MILLISECOND);
    pf_process_usage_update(pf_now(), true);
    if (by_hand.folder[0] && !(pf_spool_process()->flags & PF_PROCESS_LAUNCHER))
        pf_pflw_write(by_hand.folder, by_hand.since_ns);
}
