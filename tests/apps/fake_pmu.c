/*
 * fake_pmu COMMAND...: gives one thread a PMU on which every hardware event counts page faults.
 * An event for PMU type 100 + N counts only on CPU N, as on a hybrid CPU.
 */
#include <elf.h>
#include <linux/perf_event.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

enum { FIRST_PMU = 100 };

static void set_cpu(pid_t child, long cpu) {
    struct user_regs_struct registers;
    struct iovec place = {&registers, sizeof registers};
    ptrace(PTRACE_GETREGSET, child, NT_PRSTATUS, &place);
#ifdef __x86_64__
    registers.rdx = (unsigned long)cpu;
#else
    registers.regs[2] = (unsigned long)cpu;
#endif
    ptrace(PTRACE_SETREGSET, child, NT_PRSTATUS, &place);
}

/* The attributes start with a word of type and size, and one of config. */
static void write_words(pid_t child, unsigned long at, const long words[2]) {
    ptrace(PTRACE_POKEDATA, child, at, words[0]);
    ptrace(PTRACE_POKEDATA, child, at + 8, words[1]);
}

static void at_system_call(pid_t child) {
    static unsigned long changed;
    static long asked[2];
    struct __ptrace_syscall_info call;
    ptrace(PTRACE_GET_SYSCALL_INFO, child, sizeof call, &call);
    if (call.op == PTRACE_SYSCALL_INFO_EXIT && changed) {
        write_words(child, changed, asked);
        set_cpu(child, -1);
        changed = 0;
    }
    if (call.op != PTRACE_SYSCALL_INFO_ENTRY || call.entry.nr != SYS_perf_event_open)
        return;
    for (unsigned long i = 0; i < 2; i++)
        asked[i] = ptrace(PTRACE_PEEKDATA, child, call.entry.args[0] + 8 * i, NULL);
    const long type = asked[0] & 0xffffffff;
    if (type == PERF_TYPE_SOFTWARE)
        return;
    changed = call.entry.args[0];
    write_words(child, changed,
                (long[]){asked[0] - type + PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS});
    const long pmu = type == PERF_TYPE_HARDWARE ? asked[1] >> 32 : type;
    set_cpu(child, pmu >= FIRST_PMU ? pmu - FIRST_PMU : -1);
}

int main(int argc, char **argv) {
    const pid_t child = argc > 1 ? fork() : -1;
    if (child == 0 && ptrace(PTRACE_TRACEME, 0, NULL, NULL) == 0)
        execvp(argv[1], argv + 1);
    int status = 0;
    if (child <= 0 || waitpid(child, &status, 0) != child)
        return 98;
    ptrace(PTRACE_SETOPTIONS, child, NULL, PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEEXEC);
    for (long pending = 0; WIFSTOPPED(status);) {
        ptrace(PTRACE_SYSCALL, child, NULL, pending);
        waitpid(child, &status, 0);
        pending = (WSTOPSIG(status) & 0x7f) == SIGTRAP ? 0 : WSTOPSIG(status);
        if (WIFSTOPPED(status) && WSTOPSIG(status) == (SIGTRAP | 0x80))
            at_system_call(child);
    }
    return WIFEXITED(status) ? WEXITSTATUS(status) : 99;
}
