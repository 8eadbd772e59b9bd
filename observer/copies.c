/*
 * Copies the binaries that the collector may not find at the end: those that are deleted or only in
 * a container, and the user's own, which they may rebuild. Holding them open would be cheaper, but
 * on NFS an open file keeps the job from removing its folder, and anywhere from unmounting it.
 */
#include "maps.h"
#include "spool/step.h"

#include <limits.h>
#include <stdio.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

enum {
    MIB = 1 << 20,
    /* A file that can be reached, and is larger, is left to the collector. */
    LARGEST_PRECAUTION = 64 * MIB,
    BYTES_PER_LOOK = 8 * MIB,
};

static unsigned wanted;

void copy_path(const struct binary *binary, const char *suffix, char *path, size_t size) {
    snprintf(path, size, "%s/binary.%u%s", observer.folder, binary->record, suffix);
}

void copies_want(struct binary *binary) {
    const bool is_at_risk =
        !binary->is_reachable || (binary->is_users && binary->bytes <= LARGEST_PRECAUTION);
    if (binary->copy == COPY_NONE && binary->path[0] == '/' && !binary->is_jitdump && is_at_risk) {
        binary->copy = COPY_WANTED;
        wanted++;
    }
}

static const struct process *user_of(const struct binary *binary) {
    for (const struct process *process = processes; process; process = process->next)
        for (size_t i = 0; !process->is_gone && process->maps && i < process->maps->count; i++)
            if (process->maps->mappings[i].binary == binary)
                return process;
    return NULL;
}

enum progress { FAILED, GOING_ON, WHOLE };

static enum progress copy_part(struct binary *binary, int from, int to, uint64_t most) {
    struct stat status;
    if (pf_syscall(fstat, from, &status) != 0)
        return FAILED;
    const uint64_t size = (uint64_t)status.st_size;
    const uint64_t part = pf_min(most, size - pf_min(size, binary->copied_bytes));
    off_t offset = (off_t)binary->copied_bytes;
    /* The samples come first: a copy starts only if it leaves as much room as it takes. */
    const int64_t room = offset ? 0 : 2 * (int64_t)size;
    if (size > pf_limit(RLIMIT_FSIZE).rlim_cur || !pf_step_has_room(room) ||
        !pf_step_spend((int64_t)part) || pf_syscall(lseek, to, offset, SEEK_SET) < 0 ||
        sendfile(to, from, &offset, part) != (ssize_t)part)
        return FAILED;
    binary->copied_bytes += part;
    return binary->copied_bytes >= size ? WHOLE : GOING_ON;
}

static void copy(struct binary *binary, uint64_t most) {
    char partial[PATH_MAX + 64];
    char whole[PATH_MAX + 64];
    copy_path(binary, ".partial", partial, sizeof partial);
    copy_path(binary, "", whole, sizeof whole);
    const struct process *process = user_of(binary);
    const int from = binary_open(binary, process);
    const int to = pf_open(partial, O_WRONLY | O_CREAT | O_NOFOLLOW | O_NONBLOCK);
    enum progress progress = FAILED;
    if (from >= 0 && to >= 0)
        progress = copy_part(binary, from, to, most);
    else if (to >= 0 && process && !binary->copied_bytes)
        progress = memory_image_write(process, binary, to) ? WHOLE : FAILED;
    if (from >= 0)
        pf_close(from);
    if (to >= 0)
        pf_close(to);
    if (progress == GOING_ON)
        return;
    if (progress == FAILED || rename(partial, whole) != 0)
        unlink(partial);
    binary->copy = COPY_OVER;
    wanted--;
}

/* One that cannot be reached is lost with its process, so it does not wait for credit. */
void copies_continue(bool is_last) {
    for (struct binary *binary = binaries; wanted && binary; binary = binary->next) {
        const uint64_t most = observer.is_automatic && binary->is_reachable ? MIB : BYTES_PER_LOOK;
        if (binary->copy == COPY_WANTED &&
            (!binary->is_reachable || (!is_last && budget_has_credit())))
            OCCASIONALLY(copy(binary, most));
    }
}
