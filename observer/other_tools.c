/* Notices a job that uses the hardware counters itself, so that an automatic run leaves them to it.
 */
#include "observer.h"
#include "spool/step.h"

#include <stdio.h>
#include <string.h>

enum { MOST_DESCRIPTORS_READ = 512 };

/* LIKWID and VTune can program the counters past the kernel, so only their names give them away. */
static const char tools[] = "perf perf_* likwid* liblikwid* libpapi* papi_* libpfm* vtune* amplxe* "
                            "aps sep emon pcm* AMDuProf* libittnotify_collector* libhpcrun*";

void other_tools_meet(const char *path) {
    if (observer.is_automatic && pf_is_listed_program(path, tools))
        pf_step_leave_counters();
}

struct search {
    int folder;
    unsigned seen;
};

static void check_descriptor(int fd, void *data) {
    static const char event[] = "anon_inode:[perf_event]";
    struct search *search = data;
    char name[16];
    char target[sizeof event];
    snprintf(name, sizeof name, "%d", fd);
    if (search->seen++ < MOST_DESCRIPTORS_READ &&
        pf_syscall(readlinkat, search->folder, name, target, sizeof target) == sizeof event - 1 &&
        memcmp(target, event, sizeof event - 1) == 0)
        pf_step_leave_counters();
}

bool other_tools_are_absent(struct process *process) {
    if (!observer.is_automatic)
        return true;
    const uint64_t age_ns = observer.now - pf_min(observer.now, process->facts.started_ns);
    /* With the runtime in it, a process has perf events that are not the job's. */
    if (observer.spec.switches[PF_NOPRELOAD] && !pf_step_leaves_counters() &&
        observer.now - process->descriptors_read_ns > pf_min(age_ns / 4, 60 * PF_SECOND)) {
        process->descriptors_read_ns = observer.now;
        struct search search = {(int)pf_syscall(openat, process->folder, "fd", O_RDONLY), 0};
        if (search.folder >= 0) {
            OCCASIONALLY(proc_list(search.folder, 0, check_descriptor, &search));
            pf_close(search.folder);
        }
    }
    return !pf_step_leaves_counters();
}
