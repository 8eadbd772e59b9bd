/* Runs wherever a file call may: in a signal handler too, but never twice at once in a thread. */
#include "sources/io/files.h"

#include "base/system.h"
#include "process/state.h"
#include "spool/spool.h"

#include <limits.h>
#include <string.h>
#include <sys/stat.h>

enum { BUCKET_BITS = 11, CACHED_DESCRIPTORS = 65536, UNKNOWN = 0, NO_FILE = UINT32_MAX };

static struct table {
    bool locked;
    unsigned highest;
    uint32_t others[2];
    char path[2 * PATH_MAX]; /* under the lock, since the caller's stack may be small */
    uint32_t buckets[1 << BUCKET_BITS];
    uint32_t descriptors[CACHED_DESCRIPTORS][2]; /* numbers of records, by interface */
} *shared;

static struct table *table(void) {
    struct table *current = PF_LOAD(shared);
    if (current)
        return current;
    struct table *fresh = pf_allocate(sizeof *fresh);
    if (fresh && !PF_SWAP_IF(shared, current, fresh))
        pf_release(fresh, sizeof *fresh);
    return PF_LOAD(shared);
}

void pf_files_after_fork(void) {
    shared = NULL;
}

static struct pf_file *record(uint32_t number) {
    return number && number != NO_FILE ? pf_spool_record(PF_SECTION_FILE, number - 1) : NULL;
}

static uint32_t claim(bool is_stdio) {
    struct pf_file *file = pf_spool_claim(PF_SECTION_FILE);
    if (!file)
        return NO_FILE;
    file->is_stdio = is_stdio;
    return (uint32_t)pf_spool_index(PF_SECTION_FILE, file) + 1;
}

static bool has_room(bool is_open) {
    const struct pf_section *files = pf_spool_section(PF_SECTION_FILE);
    const struct pf_section *strings = pf_spool_section(PF_SECTION_STRINGS);
    /* Names that were only looked at leave half to the files that are used, and both to modules. */
    return PF_LOAD(files->used) + 3 * sizeof(struct pf_file) <= files->length >> !is_open &&
           PF_LOAD(strings->used) < strings->length / 4 * 3 >> !is_open;
}

static bool starts_with(const char *path, const char *folder) {
    size_t length = strlen(folder);
    return strncmp(path, folder, length) == 0 && (path[length] == '/' || !path[length]);
}

static uint32_t number_of(struct table *files, bool is_stdio, bool is_open) {
    const char *path = files->path;
    if (starts_with(path, "/proc") || starts_with(path, "/sys") ||
        (starts_with(path, "/dev") && !starts_with(path, "/dev/shm")))
        return NO_FILE;
    uint64_t hash = 1 + is_stdio;
    for (const char *c = path; *c; c++)
        hash = pf_mix(hash ^ hash >> 32) + (unsigned char)*c;
    uint32_t *bucket = &files->buckets[pf_mix(hash) >> (64 - BUCKET_BITS)];
    for (uint32_t number = *bucket; number; number = pf_spool_link(number, record(number)->next))
        if (record(number)->hash == hash)
            return number;
    if (!has_room(is_open)) {
        if (!files->others[is_stdio])
            files->others[is_stdio] = claim(is_stdio);
        return files->others[is_stdio];
    }
    uint32_t number = claim(is_stdio);
    if (number != NO_FILE) {
        record(number)->hash = hash;
        record(number)->next = *bucket;
        record(number)->path = pf_spool_text(path, strlen(path));
        *bucket = number;
    }
    return number;
}

/* Returns its length, or 0. */
static size_t read_path(int fd, char *path) {
    char link[32] = "/proc/self/fd/";
    *pf_put_number(link + strlen(link), (unsigned)fd, 10) = '\0';
    long length = pf_syscall(readlinkat, AT_FDCWD, link, path, PATH_MAX - 1);
    path[length > 0 ? length : 0] = '\0';
    return length > 0 ? (size_t)length : 0;
}

static uint32_t identify(struct table *files, int fd, bool is_stdio) {
    struct stat status;
    if (pf_syscall(fstat, fd, &status) != 0)
        return UNKNOWN;
    bool is_file = S_ISREG(status.st_mode) || S_ISDIR(status.st_mode);
    if (!is_file && fd != STDOUT_FILENO && fd != STDERR_FILENO)
        return NO_FILE;
    pf_lock(&files->locked);
    if (is_file)
        read_path(fd, files->path);
    else
        memcpy(files->path, fd == STDOUT_FILENO ? "[stdout]" : "[stderr]", sizeof "[stdout]");
    uint32_t number = files->path[0] ? number_of(files, is_stdio, true) : NO_FILE;
    PF_UNLOCK(files->locked);
    return number;
}

struct pf_file *pf_file_of_descriptor(int fd, bool is_stdio) {
    struct table *files = table();
    if (!files || fd < 0)
        return NULL;
    uint32_t number = fd < CACHED_DESCRIPTORS ? PF_LOAD(files->descriptors[fd][is_stdio]) : UNKNOWN;
    /* A child of vfork has our memory, and descriptors of its own. */
    if (number != UNKNOWN || !pf_is_own_process())
        return record(number);
    number = identify(files, fd, is_stdio);
    if (fd < CACHED_DESCRIPTORS) {
        for (unsigned highest = PF_LOAD(files->highest);
             highest < (unsigned)fd && !PF_SWAP_IF(files->highest, highest, (unsigned)fd);)
            ;
        PF_STORE(files->descriptors[fd][is_stdio], number);
    }
    return record(number);
}

struct pf_file *pf_file_of_path(int folder, const char *path, bool exists, bool is_stdio) {
    struct table *files = table();
    size_t length = strnlen(path, PATH_MAX);
    if (!files || length >= PATH_MAX || !pf_is_own_process())
        return NULL;
    pf_lock(&files->locked);
    size_t start = 0;
    if (path[0] != '/') {
        long found = folder == AT_FDCWD ? pf_syscall(getcwd, files->path, PATH_MAX) - 1
                                        : (long)read_path(folder, files->path);
        start = found > 0 ? (size_t)found : 0;
        if (start != 1)
            files->path[start++] = '/';
    }
    memcpy(files->path + start, path, length + 1);
    char *slash = strrchr(files->path, '/');
    if (!exists && slash)
        slash[slash == files->path] = '\0';
    uint32_t number = number_of(files, is_stdio, false);
    PF_UNLOCK(files->locked);
    return record(number);
}

void pf_files_forget(unsigned first, unsigned last) {
    struct table *files = PF_LOAD(shared);
    for (unsigned fd = first; files && fd <= last && fd <= PF_LOAD(files->highest); fd++) {
        if ((files->descriptors[fd][0] || files->descriptors[fd][1]) && !pf_is_own_process())
            return;
        PF_STORE(files->descriptors[fd][0], UNKNOWN);
        PF_STORE(files->descriptors[fd][1], UNKNOWN);
    }
}
