/*
 * spank_host CONFIG SPEC COMMAND...: calls the plugin's hooks as slurmstepd does, for a step of two
 * tasks. slurmstepd itself cannot load a plugin that is built with AddressSanitizer.
 * With HOST_CONTAINS set, task_exit runs in a pid namespace that then ends, as under Slurm's
 * namespace/linux with contain_spank.
 */
#include <sched.h>
#include <slurm/spank.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { TASKS = 2 };

static struct spank_option *option;
static char **command;
static int command_length, task, status;
static pid_t pids[TASKS];

// NOLINTBEGIN(clang-analyzer-optin.core.EnumCastOutOfRange): Slurm's success is not in its enum
spank_err_t spank_option_register(spank_t spank, struct spank_option *registered) {
    (void)spank;
    option = registered;
    return ESPANK_SUCCESS;
}

enum spank_context spank_context(void) {
    return S_CTX_REMOTE;
}

int spank_remote(spank_t spank) {
    return spank == NULL;
}

spank_err_t spank_getenv(spank_t spank, const char *name, char *value, int size) {
    (void)spank;
    const char *found = getenv(name);
    return found && snprintf(value, (size_t)size, "%s", found) < size ? ESPANK_SUCCESS
                                                                      : ESPANK_ERROR;
}

spank_err_t spank_setenv(spank_t spank, const char *name, const char *value, int overwrite) {
    (void)spank;
    return setenv(name, value, overwrite) ? ESPANK_ERROR : ESPANK_SUCCESS;
}

spank_err_t spank_unsetenv(spank_t spank, const char *name) {
    (void)spank;
    return unsetenv(name) ? ESPANK_ERROR : ESPANK_SUCCESS;
}

spank_err_t spank_get_item(spank_t spank, spank_item_t item, ...) {
    (void)spank;
    const struct {
        spank_item_t item;
        int value;
    } numbers[] = {
        {S_JOB_UID, (int)getuid()},  {S_JOB_GID, (int)getgid()}, {S_JOB_ID, getpid()},
        {S_JOB_STEPID, 0},           {S_TASK_ID, task},          {S_JOB_LOCAL_TASK_COUNT, TASKS},
        {S_TASK_GLOBAL_ID, task},    {S_TASK_PID, pids[task]},   {S_TASK_EXIT_STATUS, status},
        {S_JOB_ARGV, command_length}};
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) {
        if (numbers[i].item != item)
            continue;
        va_list places;
        va_start(places, item);
        *va_arg(places, int *) = numbers[i].value;
        if (item == S_JOB_ARGV)
            *va_arg(places, char ***) = command;
        va_end(places);
        return ESPANK_SUCCESS;
    }
    return ESPANK_ERROR;
}

// NOLINTEND(clang-analyzer-optin.core.EnumCastOutOfRange)

void slurm_error(const char *format, ...) {
    va_list values;
    va_start(values, format);
    vfprintf(stderr, format, values);
    va_end(values);
}

void slurm_info(const char *format, ...) __attribute__((alias("slurm_error")));

static void end_task_contained(char **arguments) {
    const pid_t outer = fork();
    if (outer == 0) {
        if (unshare(CLONE_NEWPID) != 0)
            _exit(1);
        if (fork() == 0)
            slurm_spank_task_exit(NULL, 1, arguments);
        else
            wait(NULL);
        _exit(0);
    }
    waitpid(outer, NULL, 0);
}

int main(int argc, char **argv) {
    command = argv + 3;
    command_length = argc - 3;
    slurm_spank_init(NULL, 1, argv + 1);
    if (*argv[2])
        option->cb(0, argv[2], 1);
    slurm_spank_init_post_opt(NULL, 1, argv + 1);
    for (task = 0; task < TASKS; task++) {
        pids[task] = fork();
        if (pids[task] == 0) {
            slurm_spank_task_init(NULL, 1, argv + 1);
            execvp(command[0], command);
            _exit(127);
        }
        slurm_spank_task_post_fork(NULL, 1, argv + 1);
    }
    for (task = 0; task < TASKS; task++) {
        waitpid(pids[task], &status, 0);
        if (getenv("HOST_CONTAINS"))
            end_task_contained(argv + 1);
        else
            slurm_spank_task_exit(NULL, 1, argv + 1);
    }
    slurm_spank_exit(NULL, 1, argv + 1);
    return WEXITSTATUS(status);
}
