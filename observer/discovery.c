/*
 * Finds the step's new processes and threads. Pids are given out in order, so only the end of the
 * list in /proc is read, and only after the kernel has given one out.
 */
#include "observer.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

enum {
    NEW_NS = 100 * 1000 * 1000,
    /* A process's position in the list is its pid plus this, or a little more. */
    FIRST_POSITION = 256,
};

static int proc;

static int open_process(int pid, struct proc_stat *stat) {
    char name[16];
    snprintf(name, sizeof name, "%d", pid);
    const int folder = (int)pf_syscall(openat, proc, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    const char *text = folder < 0 ? NULL : proc_read(NULL, folder, 0, "stat");
    if (text && proc_parse_stat(text, stat))
        return folder;
    if (folder >= 0)
        pf_close(folder);
    return -1;
}

/* One whose parent ended before it was seen. Slurm knows it by its session or its cgroup. */
static bool is_orphan(int pid, int folder, const struct proc_stat *stat) {
    struct stat status;
    return observer.session && stat->parent != observer.session && pid != observer.session &&
           pf_syscall(fstat, folder, &status) == 0 && status.st_uid == getuid() &&
           (stat->session == observer.session || cgroup_holds(folder));
}

static void consider(int pid, void *unused) {
    (void)unused;
    struct proc_stat stat;
    const int folder = pid == pf_pid() || process_find(pid) ? -1 : open_process(pid, &stat);
    if (folder < 0)
        return;
    struct process *parent = process_find(stat.parent);
    const bool is_ours = parent || (processes && is_orphan(pid, folder, &stat));
    if (stat.state == 'Z' || !is_ours ||
        !process_add(pid, folder, &stat, parent, (parent ?: processes)->facts.task))
        pf_close(folder);
}

static int earlier_pid, last_pid;

void discovery_begin(int count, char **tasks) {
    proc = pf_open("/proc", O_RDONLY | O_DIRECTORY);
    earlier_pid = INT32_MAX;
    for (int i = 0; i < count; i++) {
        uint64_t task = 0;
        uint64_t pid = 0;
        const char *rest = pf_digits(tasks[i], 10, &task);
        struct proc_stat stat;
        if (!rest || *rest != ':' || !pf_number(rest + 1, 1, INT32_MAX, &pid))
            continue;
        earlier_pid = (int)pf_min((uint64_t)earlier_pid, pid);
        const int folder = open_process((int)pid, &stat);
        struct process *process =
            folder < 0 ? NULL : process_add((int)pid, folder, &stat, NULL, (int)task);
        if (process)
            process->is_task = true;
    }
    last_pid = earlier_pid;
}

static void list_from(int pid) {
    proc_list(proc, FIRST_POSITION + (int64_t)pid, consider, NULL);
}

static uint64_t thread_count(const struct process *process) {
    struct stat status;
    const bool is_there = pf_syscall(newfstatat, process->folder, "task", &status, 0) == 0;
    return is_there && status.st_nlink > 2 ? status.st_nlink - 2 : 0;
}

void discover(void) {
    static struct held_file load;
    static uint64_t changed_ns;
    const char *text = proc_read(&load, proc, 0, "loadavg");
    const int newest = text && strrchr(text, ' ') ? (int)proc_field(strrchr(text, ' '), " ") : 0;
    /* A pid is given out a moment before its process is listed, so each stretch is read twice. */
    if (newest != earlier_pid) {
        list_from(earlier_pid);
        if (newest < earlier_pid) /* the pids have wrapped around */
            list_from(0);
        for (struct process *process = processes; process; process = process->next)
            if (process->is_described && thread_count(process) != process->thread_count)
                threads_list(process);
        earlier_pid = last_pid;
        last_pid = newest;
        changed_ns = observer.now;
    }
    /* A brief thread would be over before the next sweep. */
    const bool has_new = observer.now - changed_ns < NEW_NS && budget_has_credit();
    for (struct process *process = processes; process; process = process->next) {
        if (!process->is_described)
            process_check(process);
        if (has_new || observer.now - observer.started_ns < NEW_NS)
            threads_read(process, true);
    }
}
