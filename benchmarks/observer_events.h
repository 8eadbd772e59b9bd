/* The perf events with which the observer samples this task's step, controlled from inside it. */
#pragma once

#include <glob.h>
#include <linux/perf_event.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Its arguments are the step's folder, and TASK:PID for each task. */
static inline bool observes_us(const char *path) {
    char text[8192] = "";
    char own[32];
    FILE *file = fopen(path, "r");
    if (!file)
        return false;
    const size_t length = fread(text, 1, sizeof text - 1, file);
    fclose(file);
    const int own_length = snprintf(own, sizeof own, ":%d", getpid());
    return strstr(text, "/perflow-observer") && memmem(text, length, own, (size_t)own_length + 1);
}

/* 0 if there is none. */
static inline int find_observer(void) {
    glob_t found = {0};
    int pid = 0;
    glob("/proc/[0-9]*/cmdline", 0, NULL, &found);
    for (size_t i = 0; !pid && i < found.gl_pathc; i++)
        if (observes_us(found.gl_pathv[i]))
            pid = (int)strtol(found.gl_pathv[i] + strlen("/proc/"), NULL, 10);
    globfree(&found);
    return pid;
}

/* Starts or stops them all, and returns how many they are. It may reopen one at any time. */
static inline int allow_observer_events(int pid, bool allowed) {
    char pattern[32];
    snprintf(pattern, sizeof pattern, "/proc/%d/fd/*", pid);
    glob_t found = {0};
    glob(pattern, GLOB_NOSORT, NULL, &found);
    const int process = (int)syscall(SYS_pidfd_open, pid, 0);
    int count = 0;
    for (size_t i = 0; i < found.gl_pathc; i++) {
        char target[32] = "";
        if (readlink(found.gl_pathv[i], target, sizeof target - 1) < 0 ||
            strcmp(target, "anon_inode:[perf_event]") != 0)
            continue;
        const long number = strtol(strrchr(found.gl_pathv[i], '/') + 1, NULL, 10);
        const int event = (int)syscall(SYS_pidfd_getfd, process, number, 0);
        count += ioctl(event, allowed ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0) == 0;
        close(event);
    }
    close(process);
    globfree(&found);
    return count;
}
