/*
 * A seccomp filter outlives exec, and a process cannot read its own. So a variable says how many of
 * its filters are known to let the runtime work. The plugin and `perflow run` set it to the number
 * that the job starts under, and the runtime raises it for each filter that it has checked.
 */
#pragma once

#include "base/system.h"
#include "base/text.h"

#include <string.h>

/* Its value has five digits, so that it can be changed in place. */
#define PF_SECCOMP_VARIABLE "PERFLOW_SECCOMP_FILTERS"
#define PF_SECCOMP_FORMAT "%05u"

/* It makes only system calls that the loader has just made too. One caller at a time. */
static inline unsigned pf_seccomp_filters(void) {
    static char status[16 * 1024];
    pf_read_file("/proc/self/status", status, sizeof status);
    /* Before Linux 5.9 there is only the mode, which is 2 under any number of filters. */
    const char *line = strstr(status, "\nSeccomp_filters:") ?: strstr(status, "\nSeccomp:");
    uint64_t count = 0;
    return line && pf_digits(line + strcspn(line, "0123456789"), 10, &count) ? (unsigned)count : 0;
}
