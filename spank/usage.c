/* Runs as root. What the kernel has counted for the processes that slurmstepd has waited for. */
#include "plugin.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

static void add_bytes(const char *path, int sign, struct usage *usage) {
    char text[512] = "";
    const int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return;
    uint64_t in = 0;
    uint64_t out = 0;
    const char *rest = read(fd, text, sizeof text - 1) > 0 ? pf_after(text, "rchar: ") : NULL;
    rest = rest ? pf_digits(rest, 10, &in) : NULL;
    rest = rest ? pf_after(rest, "\nwchar: ") : NULL;
    if (rest && pf_digits(rest, 10, &out)) {
        usage->bytes_read += (uint64_t)sign * in;
        usage->bytes_written += (uint64_t)sign * out;
    }
    close(fd);
}

static uint64_t microseconds(struct timeval time) {
    return (uint64_t)time.tv_sec * 1000000 + (uint64_t)time.tv_usec;
}

/* A task is a fork of slurmstepd until its exec, and the kernel counts that size as the task's. */
static uint64_t peak_beyond_own(const struct rusage *children) {
    enum { MOST_GROWTH_BEFORE_EXEC_KIB = 16 * 1024 };
    struct rusage own;
    const bool is_beyond = getrusage(RUSAGE_SELF, &own) == 0 &&
                           children->ru_maxrss > own.ru_maxrss + MOST_GROWTH_BEFORE_EXEC_KIB;
    return is_beyond ? (uint64_t)children->ru_maxrss * 1024 : 0;
}

/* False in a copy of slurmstepd, where `contain_spank` runs the hooks. */
bool usage_of_reaped(struct usage *usage) {
    struct rusage times;
    if (getpid() != step->stepd || getrusage(RUSAGE_CHILDREN, &times) != 0)
        return false;
    *usage = (struct usage){.user_us = microseconds(times.ru_utime),
                            .system_us = microseconds(times.ru_stime),
                            .max_rss_bytes = peak_beyond_own(&times)};
    /* A process's bytes are its threads' and its children's. These threads pass on the job's
     * output. */
    DIR *threads = opendir("/proc/self/task");
    if (!threads)
        return true;
    for (const struct dirent *thread; (thread = readdir(threads));) {
        char path[64];
        snprintf(path, sizeof path, "/proc/self/task/%.16s/io", thread->d_name);
        if (thread->d_name[0] != '.')
            add_bytes(path, -1, usage);
    }
    closedir(threads);
    add_bytes("/proc/self/io", 1, usage);
    return true;
}
