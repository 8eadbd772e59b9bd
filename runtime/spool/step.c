/* Runs in a signal handler. */
#include "spool/step.h"

#include "base/libc.h"
#include "base/memory.h"
#include "base/system.h"
#include "grammar/config.h"
#include "spool/spool.h"

#include <elf.h>
#include <stdio.h>
#include <string.h>

enum {
    /* A process is brief below this CPU time, and below WALL_FACTOR times as much wall time. */
    BRIEF_NS = 100 * 1000 * 1000,
    WALL_FACTOR = 10,
    /* Each so many files add BRIEF_NS to that, so files grow with the root of a step's CPU time. */
    FILES_PER_RISE = 256,
};

static struct pf_step *mapped;
static bool is_automatic;

/* NULL too if the file has been cut short. */
static struct pf_step *shared(void) {
    return mapped && !pf_would_fault((uintptr_t)(mapped + 1) - sizeof(uint64_t)) ? mapped : NULL;
}

static void note(enum pf_omission omission) {
    __atomic_fetch_or(&mapped->omissions, omission, __ATOMIC_RELAXED);
}

static void map_shared(const char *folder) {
    static char path[PATH_MAX + 16];
    snprintf(path, sizeof path, "%s/step.shared", folder);
    int fd = pf_open(path, O_RDWR);
    if (fd < 0)
        return;
    void *memory = pf_map(NULL, sizeof *mapped, MAP_SHARED, fd);
    pf_close(fd);
    mapped = memory == MAP_FAILED ? NULL : memory;
    if (shared() && mapped->version != PF_SPOOL_VERSION)
        mapped = NULL;
}

#define TEXT(field) (mapped->field[sizeof mapped->field - 1] ? "" : (const char *)mapped->field)

void pf_step_join(const char *folder, struct pf_spec *spec) {
    map_shared(folder);
    if (!shared())
        return;
    is_automatic = mapped->is_automatic;
    spec->hz = (unsigned)pf_min(spec->hz, pf_max(1, mapped->max_hz));
}

bool pf_step_is_stopped(void) {
    const bool is_stopped = shared() && *TEXT(kill_switch) &&
                            pf_syscall(faccessat, AT_FDCWD, TEXT(kill_switch), F_OK) == 0;
    if (is_stopped)
        note(PF_OMITTED_STOPPED);
    return is_stopped;
}

bool pf_step_excludes(const char *program) {
    const bool is_excluded = shared() && pf_is_listed_program(program, TEXT(exclude_programs));
    if (is_excluded)
        note(PF_OMITTED_EXCLUDED);
    return is_excluded;
}

void pf_step_leave_counters(void) {
    if (shared())
        note(PF_OMITTED_OWN_COUNTERS);
}

bool pf_step_leaves_counters(void) {
    return shared() && PF_LOAD(mapped->omissions) & PF_OMITTED_OWN_COUNTERS;
}

bool pf_step_admits(const char *folder, struct pf_spec *spec) {
    pf_step_join(folder, spec);
    if (!shared())
        return true;
    if (pf_step_is_stopped())
        return false;
    static char exe[PATH_MAX];
    ssize_t length = pf_syscall(readlinkat, AT_FDCWD, "/proc/self/exe", exe, sizeof exe - 1);
    exe[length < 0 ? 0 : length] = '\0';
    /* A script or a link is known by the name that it was started with. */
    const char *started_as = pf_auxv(AT_EXECFN) ? (const char *)pf_auxv(AT_EXECFN) : exe;
    return !pf_step_excludes(exe) && !pf_step_excludes(started_as);
}

bool pf_step_is_automatic(void) {
    return is_automatic;
}

void pf_step_keep(const char *folder) {
    static char path[PATH_MAX + 16];
    snprintf(path, sizeof path, "%s/step.kept", folder);
    const int fd = is_automatic ? pf_open(path, O_WRONLY | O_CREAT) : -1;
    if (fd >= 0)
        pf_close(fd);
}

bool pf_step_meets_container(const char *program) {
    if (!shared())
        return pf_is_listed_program(program, PF_DEFAULT_CONTAINER_LAUNCHERS);
    const bool is_launcher = pf_is_listed_program(program, TEXT(container_launchers));
    if (is_launcher)
        note(PF_OMITTED_CONTAINER);
    return is_launcher;
}

bool pf_step_spend(int64_t bytes) {
    if (!shared() || PF_ADD(mapped->room, -bytes) >= bytes || bytes < 0)
        return true;
    PF_ADD(mapped->room, bytes);
    note(PF_OMITTED_NO_ROOM);
    return false;
}

bool pf_step_has_room(int64_t bytes) {
    return !shared() || PF_LOAD(mapped->room) >= bytes;
}

void pf_step_count_files(int change) {
    if (shared())
        PF_ADD(mapped->files, (uint64_t)change);
}

bool pf_step_is_brief(uint64_t age_ns) {
    if (!is_automatic)
        return false;
    const uint64_t files = shared() ? PF_LOAD(mapped->files) : 0;
    const uint64_t limit_ns = BRIEF_NS + files * (BRIEF_NS / FILES_PER_RISE);
    /* With the time of the images before it, which have no file unless they were long. */
    return age_ns < WALL_FACTOR * limit_ns && pf_clock(CLOCK_PROCESS_CPUTIME_ID) < limit_ns;
}

void pf_step_count_brief(void) {
    if (!shared())
        return;
    PF_ADD(mapped->brief_processes, 1);
    PF_ADD(mapped->brief_cpu_ns, pf_clock(CLOCK_PROCESS_CPUTIME_ID));
}
