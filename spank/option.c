/* --perflow[=SPEC]. On a node this runs as root, and only keeps the text. */
#include "plugin.h"

#include "grammar/launchers.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <time.h>
#include <unistd.h>

static char text[PF_SPEC_MAX + 2];
static bool given;

const char *option_text(void) {
    return given ? text : NULL;
}

static int accept_option(int value, const char *argument, int remote) {
    (void)value;
    /* A bare --perflow takes each of these forms somewhere on its way. */
    if (!argument || strcmp(argument, "(null)") == 0)
        argument = "";
    snprintf(text, sizeof text, "%s", argument);
    given = true;
    struct pf_spec spec;
    char error[PF_MESSAGE_MAX];
    if (remote || pf_spec_parse(text, getenv("PERFLOW_SAMPLING_FREQ"), "--perflow=", &spec, error))
        return 0;
    fprintf(stderr, "perflow: %s\n", error);
    return -1;
}

void option_register(spank_t spank) {
    static struct spank_option option = {
        .name = "perflow",
        .arginfo = "SPEC",
        .usage = "Profile the job with PerFlow. SPEC lists events and settings, such as "
                 "cycles,l1dcm,freq=500. Then see `perflow report`.",
        .has_arg = 2,
        .cb = accept_option,
    };
    spank_option_register(spank, &option);
}

uint64_t unix_time_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

/* Returns the parent of a process, and sets when that process started. 0 if it cannot be read. */
static pid_t read_stat(pid_t pid, unsigned long long *start_ticks) {
    enum { PARENT_FIELD = 4, START_FIELD = 22 };
    char line[1024];
    snprintf(line, sizeof line, "/proc/%d/stat", pid);
    FILE *file = fopen(line, "re");
    if (!file)
        return 0;
    const char *field = fgets(line, sizeof line, file) ? strrchr(line, ')') : NULL;
    fclose(file);
    uint64_t values[START_FIELD + 1] = {0};
    for (int number = 3; field && number <= START_FIELD && (field = strchr(field, ' ')); number++)
        pf_digits(++field, 10, &values[number]);
    *start_ticks = values[START_FIELD];
    return (pid_t)values[PARENT_FIELD];
}

/* An mpirun starts its daemons on other nodes with srun. Their steps are parts of its run. */
static void name_launch(void) {
    enum { MOST_ANCESTORS = 3 };
    unsetenv(LAUNCH_VARIABLE);
    struct utsname system;
    pid_t pid = spank_context() == S_CTX_LOCAL && uname(&system) == 0 ? getppid() : 0;
    for (int i = 0; i < MOST_ANCESTORS && pid > 1; i++) {
        char name[128];
        char exe[PATH_MAX] = "";
        unsigned long long start_ticks = 0;
        const pid_t parent = read_stat(pid, &start_ticks);
        snprintf(name, sizeof name, "/proc/%d/exe", pid);
        if (readlink(name, exe, sizeof exe - 1) > 0 && pf_is_listed_program(exe, PF_MPIRUNS)) {
            snprintf(name, sizeof name, PF_LAUNCH_FORMAT, system.nodename, pid, start_ticks);
            setenv(LAUNCH_VARIABLE, name, 1);
            return;
        }
        pid = parent;
    }
}

void option_pass_on(void) {
    name_launch();

    /* On Slurm 22.05, `sbatch --export=NONE` hides the option from the batch step. */
    if (given)
        setenv(SPEC_VARIABLE, text, 1);

    const char *store = getenv("PERFLOW_STORE");
    char here[PATH_MAX] = "";
    char path[2 * PATH_MAX];
    if (store && *store) {
        bool relative = *store != '/' && *store != '~' && getcwd(here, sizeof here);
        snprintf(path, sizeof path, "%s%s%s", here, relative ? "/" : "", store);
        setenv(STORE_VARIABLE, path, 1);
    }

    /* Slurm reuses job ids, and gives a step's nodes nothing else that all of them share. */
    char nonce[48];
    snprintf(nonce, sizeof nonce, "%llx-%x", (unsigned long long)unix_time_ns(), getpid());
    setenv(NONCE_VARIABLE, nonce, 1);
}
