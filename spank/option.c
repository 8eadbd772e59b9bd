/* --perflow[=SPEC]. On a node this runs as root, and only keeps the text. */
#include "plugin.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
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

void option_pass_on(void) {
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
