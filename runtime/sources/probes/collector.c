/* Runs in the program's signal handlers, if they call _exit. */
#include "sources/probes/collector.h"

#include "base/objects.h"
#include "base/real_libc.h"
#include "base/signal_mask.h"
#include "base/system.h"

#include <string.h>

/* The shell keeps the program's exit code, whatever becomes of Python. */
static const char script[] =
    "unset LD_PRELOAD; \"$1\" -I -c \"$2\" \"$3\" </dev/null >/dev/null; exit $4";

static void finish_exit(void) {
    void (*run_handlers)(void *) = pf_find_symbol("__cxa_finalize");
    int (*flush)(void) = pf_find_symbol("fcloseall"); /* glibc's, which is how its exit flushes */
    if (run_handlers)
        run_handlers(NULL);
    if (flush)
        flush();
}

/* The program's timers and pending signals outlive an exec, and its handlers do not. */
static void ignore_signals(void) {
    for (int number = 1; number < NSIG; number++) {
        const bool stops_or_waits = number == SIGINT || number == SIGTERM || number == SIGCHLD;
        if (!stops_or_waits)
            pf_real_libc()->sigaction(number, &(struct sigaction){.sa_handler = SIG_IGN}, NULL);
    }
}

void pf_become_collector(const char *python, const char *folder, int exit_code, bool is_in_exit) {
    if (pf_syscall(faccessat, AT_FDCWD, python, X_OK) != 0 ||
        pf_syscall(faccessat, AT_FDCWD, "/bin/sh", X_OK) != 0) {
        static const char text[] = "perflow: the Python that instrumented this program cannot run "
                                   "here. The run waits on this node for `perflow collect`.\n";
        pf_syscall(write, STDERR_FILENO, text, sizeof text - 1);
        return;
    }
    if (is_in_exit)
        finish_exit();
    char code[4];
    *pf_put_number(code, (unsigned)exit_code & 0xff, 10) = '\0';
    const char *const arguments[] = {
        "sh", "-c", script, "perflow", python, python + strlen(python) + 1, folder, code, NULL};
    ignore_signals();
    pf_syscall(execve, "/bin/sh", arguments, __environ);
}
