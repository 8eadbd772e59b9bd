/* The wrappers run in children of vfork, and in signal handlers. */
#include "core/preload.h"

#include "core/environment.h"
#include "core/memory.h"
#include "core/next.h"
#include "core/objects.h"
#include "core/step.h"
#include "core/system.h"
#include "grammar/text.h"

#include <errno.h>
#include <string.h>
#include <sys/auxv.h>

enum { MOST_VARIABLES = 8192, LONGEST_PRELOAD = 16 * 1024 };

static const char variable[] = "LD_PRELOAD=";
static const char *own_path; /* NULL if the user preloaded it by hand, and so decides */

void pf_preload_begin(void) {
    struct pf_object us;
    if (pf_getenv("PERFLOW_SPOOL_DIR") && pf_object_at((uintptr_t)pf_preload_begin, &us))
        own_path = us.path;
}

bool pf_preload_has_strayed(void) {
    struct pf_object us;
    /* The site's copy is under PREFIX/lib/perflow, and the package's own in perflow/lib. */
    return !own_path && !pf_getenv("PERFLOW_OUTPUT_DIR") && !pf_getenv("PERFLOW_SPEC") &&
           pf_object_at((uintptr_t)pf_preload_begin, &us) && strstr(us.path, "/lib/perflow/") &&
           !strstr(us.path, "/perflow/lib/libperflow_");
}

static char *const *find_entry(char *const *environment) {
    for (char *const *entry = environment; own_path && entry && *entry; entry++)
        if (strncmp(*entry, variable, strlen(variable)) == 0)
            return strstr(*entry, "libperflow_") ? entry : NULL;
    return NULL;
}

void pf_preload_leave_if_launcher(void) {
    char *const *entry = find_entry(environ);
    const char *program = (const char *)getauxval(AT_EXECFN);
    /* In place, since Go reads the variables where the kernel put them. */
    if (entry && program && pf_step_meets_container(program))
        pf_remove_own_preloads(*entry + strlen(variable));
}

static bool must_leave(const char *program, char *const *environment) {
    if (!program || !find_entry(environment))
        return false;
    int saved = errno;
    bool leaves = access(own_path, R_OK) != 0 ||
                  (!pf_would_fault((uintptr_t)program) && pf_step_meets_container(program));
    errno = saved;
    return leaves;
}

typedef int exec(const char *, char *const[], char *const[]);

__attribute__((noinline)) static int
exec_without_us(exec *real, const char *program, char *const *arguments, char *const *environment) {
    char *const *entry = find_entry(environment);
    size_t count = 0;
    while (environment[count])
        count++;
    const size_t length = entry ? strlen(*entry) : SIZE_MAX;
    if (count > MOST_VARIABLES || length > LONGEST_PRELOAD)
        return real(program, arguments, environment);
    char *copy[count + 1];
    char preload[length + 1];
    memcpy((void *)copy, (const void *)environment, sizeof copy);
    copy[entry - environment] = memcpy(preload, *entry, sizeof preload);
    pf_remove_own_preloads(preload + strlen(variable));
    return real(program, arguments, copy);
}

PF_EXPORT int execve(const char *path, char *const arguments[], char *const environment[]) {
    if (must_leave(path, environment))
        return exec_without_us(pf_next()->execve, path, arguments, environment);
    return pf_next()->execve(path, arguments, environment);
}

PF_EXPORT int execvpe(const char *file, char *const arguments[], char *const environment[]) {
    if (must_leave(file, environment))
        return exec_without_us(pf_next()->execvpe, file, arguments, environment);
    return pf_next()->execvpe(file, arguments, environment);
}

PF_EXPORT int execv(const char *path, char *const arguments[]) {
    if (must_leave(path, environ))
        return exec_without_us(pf_next()->execve, path, arguments, environ);
    return pf_next()->execv(path, arguments);
}

PF_EXPORT int execvp(const char *file, char *const arguments[]) {
    if (must_leave(file, environ))
        return exec_without_us(pf_next()->execvpe, file, arguments, environ);
    return pf_next()->execvp(file, arguments);
}
