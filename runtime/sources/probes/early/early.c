/*
 * What an instrumented program needs before its libraries start. This one is the last that it names
 * and needs the runtime, so the loader starts the runtime before those, and their constructors are
 * counted. libgomp and libc read their variables as they load, so this one starts before all
 * others, and starts the program again with those of `perflow instrument --env` set.
 */
#include "base/libc.h"
#include "base/system.h"
#include "sources/probes/plan.h"

#include <elf.h>
#include <string.h>
#include <sys/stat.h>

static bool is_in(char *const *environment, const char *entry) {
    for (; *environment; environment++)
        if (strncmp(*environment, entry, strcspn(entry, "=") + 1) == 0)
            return true;
    return false;
}

/* Not if the loader was run by hand, whose options would be lost. */
static bool is_running(const char *path) {
    struct stat named;
    struct stat running;
    return pf_syscall(newfstatat, AT_FDCWD, path, &named, 0) == 0 &&
           pf_syscall(newfstatat, AT_FDCWD, "/proc/self/exe", &running, 0) == 0 &&
           named.st_dev == running.st_dev && named.st_ino == running.st_ino;
}

static void start_again(const struct pf_probe_plan *plan, char **arguments, char **environment) {
    size_t given = 0;
    while (environment[given])
        given++;
    const size_t bytes = (given + plan->length - plan->defaults) * sizeof(char *);
    char **whole = pf_allocate(bytes);
    if (!whole)
        return;
    memcpy((void *)whole, (const void *)environment, given * sizeof *whole);
    size_t count = given;
    for (char *entry = pf_probe_plan_at(plan, plan->defaults); *entry; entry += strlen(entry) + 1)
        if (!is_in(environment, entry))
            whole[count++] = entry;
    const char *path = (const char *)pf_auxv(AT_EXECFN);
    if (count > given && is_running(path))
        pf_syscall(execve, path, arguments, whole);
    pf_release((void *)whole, bytes);
}

/* Only glibc passes these. Where the program cannot start again, the runtime sets the variables. */
__attribute__((constructor)) static void set_defaults(int count, char **arguments,
                                                      char **environment) {
    (void)count;
#ifdef __GLIBC__
    const char *problem;
    const struct pf_probe_plan *plan = pf_auxv(AT_SECURE) ? NULL : pf_probe_plan_read(&problem);
    if (plan) {
        start_again(plan, arguments, environment);
        pf_release(pf_probe_plan_at(plan, 0), plan->length);
    }
#endif
}
