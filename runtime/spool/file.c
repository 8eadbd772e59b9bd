/* Runs in a signal handler. */
#include "spool/file.h"

#include "base/environment.h"
#include "base/system.h"
#include "spool/step.h"

#include <limits.h>
#include <string.h>
#include <sys/file.h>

const char *pf_spool_suffix = ".spool";

static char path[PATH_MAX + 64];
static size_t name_at;
static char spare[PATH_MAX];

static void place_in(const char *folder) {
    name_at = strnlen(folder, PATH_MAX);
    memcpy(path, folder, name_at);
    path[name_at++] = '/';
}

void pf_spool_file_place(const char *folder) {
    const char *other = pf_getenv("PERFLOW_SPARE_SPOOL_DIR") ?: "";
    memcpy(spare, other, strnlen(other, sizeof spare - 1));
    place_in(folder);
}

static int create_named(void) {
    char *end = pf_put_number(path + name_at, (uint64_t)pf_pid(), 10);
    *end++ = '-';
    memcpy(pf_put_number(end, pf_clock(CLOCK_REALTIME), 16), pf_spool_suffix,
           strlen(pf_spool_suffix) + 1);
    /* Read-only, so that nothing of the user's cuts it short by mistake. */
    return (int)pf_syscall(openat, AT_FDCWD, path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0400);
}

int pf_spool_file_create(uint64_t size) {
    if (pf_limit(RLIMIT_FSIZE).rlim_cur < size)
        return -1; /* growing it would raise SIGXFSZ */
    int fd = create_named();
    if (fd < 0 && errno == ENOENT && spare[0]) { /* the job has emptied its TMPDIR */
        place_in(spare);
        fd = create_named();
    }
    if (fd >= 0 && pf_syscall(ftruncate, fd, size) != 0) {
        pf_close(fd);
        return -1;
    }
    /* The mapping holds this lock while the process lives, which a collector can test for. */
    if (fd >= 0)
        pf_syscall(flock, fd, LOCK_EX | LOCK_NB);
    pf_step_count_files(fd >= 0);
    return fd;
}

void pf_spool_file_remove(void) {
    pf_step_count_files(-(pf_syscall(unlinkat, AT_FDCWD, path, 0) == 0));
}

bool pf_spool_file_withdraw(void) {
    /* With the file's name cut off for a moment, the path is its folder's. */
    const char first = path[name_at];
    path[name_at] = '\0';
    const int folder = pf_open(path, O_RDONLY | O_DIRECTORY);
    path[name_at] = first;
    if (folder < 0)
        return false;
    const bool is_free = pf_syscall(flock, folder, LOCK_SH | LOCK_NB) == 0;
    if (is_free) {
        pf_spool_file_remove();
        pf_syscall(flock, folder, LOCK_UN); /* another thread's child may share the descriptor */
    }
    pf_close(folder);
    return is_free;
}

bool pf_spool_file_is_gone(void) {
    return pf_syscall(faccessat, AT_FDCWD, path, F_OK) != 0 && errno == ENOENT;
}
