/* Runs as root, in the collector and the observer before their exec. It makes them the user's. */
#include "plugin.h"

#include <fcntl.h>
#include <grp.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

struct groups job_groups(spank_t spank) {
    struct groups groups = {0};
    spank_get_item(spank, S_JOB_SUPPLEMENTARY_GIDS, &groups.ids, &groups.count);
    return groups;
}

/* slurmstepd is shielded from the OOM killer, and carries the job's limits. */
void leave_slurmstepd(void) {
    cgroup_leave_step();
    int fd = open("/proc/self/oom_score_adj", O_WRONLY);
    if (fd >= 0) {
        dprintf(fd, "0");
        close(fd);
    }
    static const int resources[] = {RLIMIT_AS, RLIMIT_DATA, RLIMIT_FSIZE, RLIMIT_CPU};
    for (size_t i = 0; i < sizeof resources / sizeof *resources; i++) {
        struct rlimit limit;
        if (getrlimit(resources[i], &limit) == 0)
            setrlimit(resources[i], &(struct rlimit){limit.rlim_max, limit.rlim_max});
    }
}

/* The only place where privileges change. */
bool become_user(struct groups groups) {
    if (geteuid() != 0)
        return getuid() == step->uid; /* a private cluster that its one user runs */
    return setgroups((size_t)groups.count, groups.ids) == 0 &&
           setresgid(step->gid, step->gid, step->gid) == 0 &&
           setresuid(step->uid, step->uid, step->uid) == 0;
}
