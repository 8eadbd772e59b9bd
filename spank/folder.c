/*
 * Runs as the user. The step's folder in the spool: made by its first task, ended after its last.
 */
#include "plugin.h"

#include "grammar/libraries.h"
#include "spool/format.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

enum { MIB = 1 << 20, DISK_BLOCK = 4096, ENDING_MAX = 192, LEAST_ROOM = 256 * 1024 };

static struct {
    char *facts;
    size_t facts_length;
    struct pf_step shared;
} work;

struct folder {
    int fd;
    DIR *entries; /* NULL if it cannot be opened */
};

static struct folder open_folder(int parent, const char *name) {
    int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return (struct folder){fd, fd < 0 ? NULL : fdopendir(fd)};
}

/*
 * With a block more for each file. The file system may need one to list a sparse file's pieces, and
 * st_blocks has it only once the file is on the disk.
 */
static int64_t bytes_in(int parent, const char *name) {
    const struct folder folder = open_folder(parent, name);
    if (!folder.entries)
        return 0;
    int64_t bytes = 0;
    struct stat status;
    for (const struct dirent *file; (file = readdir(folder.entries));)
        if (fstatat(folder.fd, file->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0)
            bytes += status.st_blocks * 512 + DISK_BLOCK;
    closedir(folder.entries);
    return bytes;
}

/* Of the user's cap, what their other steps leave, and no more than half of what the disk has. */
static int64_t room_in(const char *user_folder) {
    int64_t room = (int64_t)step->config.spool_user_mb * MIB;
    const struct folder steps = open_folder(AT_FDCWD, user_folder);
    if (!steps.entries)
        return room;
    for (const struct dirent *entry; room > 0 && (entry = readdir(steps.entries));)
        room -= entry->d_name[0] == '.' ? 0 : bytes_in(steps.fd, entry->d_name);
    struct statvfs disk;
    const int64_t half =
        fstatvfs(steps.fd, &disk) ? room : (int64_t)(disk.f_bavail * disk.f_frsize / 2);
    closedir(steps.entries);
    return half < room ? half : room;
}

/* With no `content`, it only holds room. SIGXFSZ is ignored, so `ulimit -f` is an error. */
static bool write_file(int folder, const char *name, const void *content, size_t length) {
    int fd = openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return false;
    errno = posix_fallocate(fd, 0, (off_t)length);
    const bool whole = !errno && (!content || write(fd, content, length) == (ssize_t)length);
    const int error = errno;
    close(fd);
    errno = error;
    return whole;
}

static size_t ending_bytes(void) {
    return (step->task_count + 1UL) * ENDING_MAX;
}

/* What fill_folder writes, with a block for the rounding of each file, and one for step.job. */
static int64_t own_bytes(void) {
    return (int64_t)(sizeof work.shared + ending_bytes() + work.facts_length) + 4L * DISK_BLOCK;
}

static bool fill_folder(void) {
    if (mkdir(step->folder, 0700) != 0)
        return false;
    const struct folder folder = open_folder(AT_FDCWD, step->folder);
    if (!folder.entries)
        return false;
    /* The ending's room is held now, should the samples fill the disk. */
    const int fd = folder.fd;
    const bool whole = write_file(fd, "step.shared", &work.shared, sizeof work.shared) &&
                       write_file(fd, "step.ending", NULL, ending_bytes()) &&
                       write_file(fd, "step.facts", work.facts, work.facts_length);
    const int error = errno;
    closedir(folder.entries);
    if (!whole)
        folder_remove();
    errno = error;
    return whole;
}

/*
 * The loader puts the CPU's kind for $PLATFORM, so a 32-bit program finds an empty library of its
 * own kind, and not an error to print. `perflow site install` makes those folders.
 */
static bool name_libraries(void) {
    const char *runtime = step->config.runtime;
    const int folder = (int)(strrchr(runtime, '/') - runtime);
    char path[PATH_MAX + 32];
    snprintf(path, sizeof path, "%.*s/$PLATFORM%s", folder, runtime, runtime + folder);
    const char *platform = access(path, R_OK) == 0 ? "/$PLATFORM" : "";
    snprintf(step->preload, sizeof step->preload, "%.*s%s%s", folder, runtime, platform,
             runtime + folder);
    struct pf_spec spec;
    char error[PF_MESSAGE_MAX];
    pf_spec_parse(step->spec, NULL, "", &spec, error); /* the policy has accepted it */
    for (const struct pf_source_library *each = NULL; (each = pf_next_library(&spec, each));) {
        snprintf(path, sizeof path, "%.*s%s/%s", folder, runtime, platform, each->file);
        if (access(path, R_OK) != 0)
            continue;
        char *list = each->comes_first ? step->first_preload : step->preload;
        const size_t used = strlen(list);
        snprintf(list + used, sizeof step->preload - used, each->comes_first ? "%s:" : ":%s", path);
    }
    return access(runtime, R_OK) == 0;
}

static void prepare(void *unused) {
    (void)unused;
    umask(077);
    char parent[PATH_MAX];
    snprintf(parent, sizeof parent, "%.*s", (int)(strrchr(step->folder, '/') - step->folder),
             step->folder);
    work.shared.room = room_in(parent) - own_bytes();
    const char *needed = step->preloads ? step->config.runtime : observer_path();
    const bool is_installed = step->preloads ? name_libraries() : access(needed, X_OK) == 0;
    if (work.shared.room < LEAST_ROOM) {
        step->outcome = OUTCOME_SPOOL_FULL;
        snprintf(
            step->problem, sizeof step->problem,
            "there is no room in %.300s. `perflow collect` on that node delivers what waits there.",
            parent);
    } else if (!is_installed || !fill_folder()) {
        step->outcome = OUTCOME_FAILED;
        snprintf(step->problem, sizeof step->problem,
                 "cannot use %.300s: %s. Tell your administrator.",
                 is_installed ? step->folder : needed, strerror(errno));
    }
    answer_done();
}

static bool is_in_container(spank_t spank) {
    static const char *const marks[] = {"SLURM_CONTAINER",
                                        "SLURM_SPANK__SLURM_SPANK_OPTION_pyxis_container_image",
                                        "SLURM_SPANK__SLURM_SPANK_OPTION_pyxis_container_name"};
    char value[PATH_MAX];
    for (size_t i = 0; i < sizeof marks / sizeof *marks; i++)
        if (!spank_getenv(spank, marks[i], value, sizeof value))
            return true;
    int argc = 0;
    char **argv = NULL;
    spank_get_item(spank, S_JOB_ARGV, &argc, &argv);
    return argc > 0 && pf_is_listed_program(argv[0], step->config.container_launchers);
}

static bool advance(enum preparation from, enum preparation to) {
    return __atomic_compare_exchange_n(&step->preparation, &from, to, false, __ATOMIC_ACQ_REL,
                                       __ATOMIC_ACQUIRE);
}

static void give_up(void) {
    step->outcome = OUTCOME_FAILED;
    snprintf(step->problem, sizeof step->problem, "the spool or the runtime does not answer.");
    advance(BEING_PREPARED, NOT_TO_BE_PREPARED);
}

void folder_prepare(spank_t spank) {
    if (!advance(NOT_PREPARED, BEING_PREPARED)) {
        for (int ms = 0; ms < 1000 * (DEADLINE_S + 1); ms++) {
            if (__atomic_load_n(&step->preparation, __ATOMIC_ACQUIRE) != BEING_PREPARED)
                return;
            usleep(1000);
        }
        give_up();
        return;
    }
    step->is_in_container = step->preloads && is_in_container(spank);
    work.facts_length = facts_compose(spank, &work.facts);
    work.shared = (struct pf_step){
        .version = PF_SPOOL_VERSION,
        .is_automatic = !step->is_asked,
        .max_hz = (uint32_t)step->config.max_freq,
        .omissions = step->is_in_container ? PF_OMITTED_CONTAINER : 0,
    };
#define COPY(field) memcpy(work.shared.field, step->config.field, sizeof work.shared.field)
    COPY(kill_switch);
    COPY(exclude_programs);
    COPY(container_launchers);
    if (run_briefly(prepare, NULL))
        advance(BEING_PREPARED, step->problem[0] ? NOT_TO_BE_PREPARED : PREPARED);
    else
        give_up();
}

static bool write_task(int fd, const struct task_record *task) {
    const struct usage *usage = &task->usage;
    return dprintf(fd, "task=%u %d %d %" PRIu64 " %" PRIu64 "%c", task->id, task->pid, task->status,
                   task->started_ns, task->ended_ns, '\0') > 0 &&
           (!task->has_usage ||
            dprintf(fd, "usage=%u %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 "%c", task->id,
                    usage->user_us, usage->system_us, usage->bytes_read, usage->bytes_written,
                    '\0') > 0) &&
           (!usage->max_rss_bytes ||
            dprintf(fd, "peak=%u %" PRIu64 "%c", task->id, usage->max_rss_bytes, '\0') > 0);
}

/*
 * step.ended has the form of step.facts. Its name tells any later collector that the step is over.
 */
void folder_end(void) {
    int fd = open("step.ending", O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    bool whole = fd >= 0 && dprintf(fd, "format=1%c", '\0') > 0;
    for (const struct task_record *task = step->tasks;
         whole && task < step->tasks + step->task_count; task++)
        whole = write_task(fd, task);
    if (whole && ftruncate(fd, lseek(fd, 0, SEEK_CUR)) == 0)
        rename("step.ending", "step.ended");
    if (fd >= 0)
        close(fd);
}

/* An instrumented program has run in it. */
bool folder_is_kept(void) {
    char path[sizeof step->folder + 16];
    snprintf(path, sizeof path, "%s/step.kept", step->folder);
    return access(path, F_OK) == 0;
}

void folder_remove(void) {
    const struct folder folder = open_folder(AT_FDCWD, step->folder);
    if (!folder.entries)
        return;
    unlinkat(folder.fd, "step.facts", 0); /* first, so that nobody delivers half of it */
    for (const struct dirent *file; (file = readdir(folder.entries));)
        unlinkat(folder.fd, file->d_name, 0);
    closedir(folder.entries);
    rmdir(step->folder);
}
