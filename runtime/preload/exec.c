/* The wrappers run in children of vfork, and in signal handlers. */
#include "preload/exec.h"

#include "base/environment.h"
#include "base/libc.h"
#include "base/memory.h"
#include "base/objects.h"
#include "base/real_libc.h"
#include "base/system.h"
#include "base/text.h"
#include "spool/step.h"

#include <elf.h>
#include <errno.h>
#include <stdarg.h>
#include <string.h>

enum { MOST_VARIABLES = 8192, LONGEST_PRELOAD = 16 * 1024 };

static const char variable[] = "LD_PRELOAD=";
static const char *own_path; /* NULL if the user preloaded it by hand, and so decides */

void pf_preload_begin(void) {
    struct pf_object us;
    if (pf_getenv("PERFLOW_SPOOL_DIR") && pf_object_at((uintptr_t)pf_preload_begin, &us))
        own_path = us.path;
}

bool pf_preloaded_without_settings(void) {
    struct pf_object us;
    /* The site's copy is under PREFIX/lib/perflow, and the package's own in perflow/lib. */
    return !own_path && !pf_getenv("PERFLOW_OUTPUT_DIR") && !pf_getenv("PERFLOW_SPEC") &&
           pf_object_at((uintptr_t)pf_preload_begin, &us) && strstr(us.path, "/lib/perflow/") &&
           !strstr(us.path, "/perflow/lib/libperflow_");
}

static char *const *find_entry(char *const *environment) {
    for (char *const *entry = environment; (own_path || pf_has_stepped_aside) && entry && *entry;
         entry++)
        if (strncmp(*entry, variable, strlen(variable)) == 0)
            return strstr(*entry, "libperflow_") ? entry : NULL;
    return NULL;
}

void pf_preload_leave_if_launcher(void) {
    char *const *entry = find_entry(__environ);
    const char *program = (const char *)pf_auxv(AT_EXECFN);
    /* In place, since Go reads the variables where the kernel put them. */
    if (entry && program && pf_step_meets_container(program))
        pf_remove_own_preloads(*entry + strlen(variable));
}

static bool must_leave(const char *program, char *const *environment) {
    if (!program || (environment != __environ && pf_would_fault((uintptr_t)environment)) ||
        !find_entry(environment))
        return false;
    if (pf_has_stepped_aside) /* what made it do so outlives an exec */
        return true;
    int saved = errno;
    bool leaves = pf_syscall(faccessat, AT_FDCWD, own_path, R_OK) != 0 ||
                  (!pf_would_fault((uintptr_t)program) && pf_step_meets_container(program));
    errno = saved;
    return leaves;
}

typedef uintptr_t word;

/* A call that starts a program, with the environment as its argument number `place`. */
struct start {
    int (*function)(word, word, word, word, word, word);
    word arguments[6];
    unsigned place;
};

static int call(const struct start *start, char *const *environment) {
    word a[6];
    memcpy(a, start->arguments, sizeof a);
    a[start->place] = (word)environment;
    return start->function(a[0], a[1], a[2], a[3], a[4], a[5]);
}

__attribute__((noinline)) static int call_without_us(const struct start *start,
                                                     char *const *environment) {
    char *const *entry = find_entry(environment);
    size_t count = 0;
    while (environment[count])
        count++;
    const size_t length = entry ? strlen(*entry) : SIZE_MAX;
    if (count > MOST_VARIABLES || length > LONGEST_PRELOAD)
        return call(start, environment);
    char *copy[count + 1];
    char preload[length + 1];
    memcpy((void *)copy, (const void *)environment, sizeof copy);
    copy[entry - environment] = memcpy(preload, *entry, sizeof preload);
    pf_remove_own_preloads(preload + strlen(variable));
    return call(start, copy);
}

static int start_program(const char *program, char *const *environment, struct start start) {
    return must_leave(program, environment) ? call_without_us(&start, environment)
                                            : call(&start, environment);
}

static int execute(void *real, const char *program, char *const *arguments,
                   char *const *environment) {
    return start_program(program, environment,
                         (struct start){real, {(word)program, (word)arguments}, 2});
}

PF_EXPORT int execve(const char *path, char *const arguments[], char *const environment[]) {
    return execute(pf_real_libc()->execve, path, arguments, environment);
}

PF_EXPORT int execvpe(const char *file, char *const arguments[], char *const environment[]) {
    return execute(pf_real_libc()->execvpe, file, arguments, environment);
}

PF_EXPORT int execv(const char *path, char *const arguments[]) {
    if (must_leave(path, __environ))
        return execute(pf_real_libc()->execve, path, arguments, __environ);
    return pf_real_libc()->execv(path, arguments);
}

PF_EXPORT int execvp(const char *file, char *const arguments[]) {
    if (must_leave(file, __environ))
        return execute(pf_real_libc()->execvpe, file, arguments, __environ);
    return pf_real_libc()->execvp(file, arguments);
}

PF_EXPORT int fexecve(int fd, char *const arguments[], char *const environment[]) {
    return start_program("", environment,
                         (struct start){PF_NEXT("fexecve"), {(word)fd, (word)arguments}, 2});
}

#define WRAP_SPAWN(name)                                                                           \
    PF_EXPORT int pf_wrapped_##name(word pid, const char *program, word actions, word attributes,  \
                                    word arguments, char *const environment[]) {                   \
        const struct start start = {                                                               \
            PF_NEXT(#name), {pid, (word)program, actions, attributes, arguments}, 5};              \
        return start_program(program, environment, start);                                         \
    }                                                                                              \
    PF_EXPORT_AS(pf_wrapped_##name, name, PF_OLD("2.15"));
WRAP_SPAWN(posix_spawn)
WRAP_SPAWN(posix_spawnp)

/*
 * For execl and its like. `takes_environment` says that one follows the NULL after the arguments.
 */
static int execute_list(void *real, const char *program, const char *first, va_list rest,
                        bool takes_environment) {
    va_list counted;
    va_copy(counted, rest);
    size_t count = 1;
    for (const char *next = first; next; next = va_arg(counted, const char *))
        count++;
    va_end(counted);
    char *arguments[count];
    for (size_t i = 0; i < count; i++)
        arguments[i] = i == 0 ? (char *)first : va_arg(rest, char *);
    return execute(real, program, arguments, takes_environment ? va_arg(rest, char **) : __environ);
}

#define WRAP_LIST(name, real, takes_environment)                                                   \
    PF_EXPORT int pf_wrapped_##name(const char *program, const char *first, ...) {                 \
        va_list rest;                                                                              \
        va_start(rest, first);                                                                     \
        const int result =                                                                         \
            execute_list(pf_real_libc()->real, program, first, rest, takes_environment);           \
        va_end(rest);                                                                              \
        return result;                                                                             \
    }                                                                                              \
    PF_EXPORT_AS(pf_wrapped_##name, name, PF_OLDEST);
WRAP_LIST(execl, execve, false)
WRAP_LIST(execle, execve, true)
WRAP_LIST(execlp, execvpe, false)

/* These two take no environment, so the preload leaves the process's own. */
static void leave_before_shell(void) {
    if (must_leave("/bin/sh", __environ))
        pf_remove_own_preloads(*find_entry(__environ) + strlen(variable));
}

PF_EXPORT int pf_wrapped_system(const char *command) {
    int (*real)(const char *) = PF_NEXT("system");
    leave_before_shell();
    return real(command);
}
PF_EXPORT_AS(pf_wrapped_system, system, PF_OLDEST);

PF_EXPORT void *pf_wrapped_popen(const char *command, const char *mode) {
    void *(*real)(const char *, const char *) = PF_NEXT("popen");
    leave_before_shell();
    return real(command, mode);
}
PF_EXPORT_AS(pf_wrapped_popen, popen, PF_OLDEST);
