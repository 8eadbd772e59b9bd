/* Runs in a signal handler. */
#include "spool/file.h"

#include "core/step.h"
#include "core/system.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>

static char path[PATH_MAX + 64];
static size_t name_at;

void pf_spool_file_place(const char *folder) {
    name_at = (size_t)snprintf(path, sizeof path, "%.*s/", PATH_MAX, folder);
}

int pf_spool_file_create(uint64_t size) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur < size)
        return -1; /* growing it would raise SIGXFSZ */
    char *end = pf_put_number(path + name_at, (uint64_t)getpid(), 10);
    *end++ = '-';
    memcpy(pf_put_number(end, pf_clock(CLOCK_REALTIME), 16), ".spool", sizeof ".spool");
    /* Read-only, so that nothing of the user's cuts it short by mistake. */
    int fd = (int)syscall(SYS_openat, AT_FDCWD, path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0400);
    if (fd >= 0 && syscall(SYS_ftruncate, fd, size) != 0) {
        pf_close(fd);
        return -1;
    }
    pf_step_count_files(fd >= 0);
    return fd;
}

void pf_spool_file_remove(void) {
    pf_step_count_files(-(syscall(SYS_unlinkat, AT_FDCWD, path, 0) == 0));
}
