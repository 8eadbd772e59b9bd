/*
 * Unwinds a child's stack from outside, with the runtime's unwinder and an address space of its
 * own. It prints each frame's ELF address if that is in this program, innermost first.
 */
#include "unwind/unwind.h"

#include <link.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#define WHOLE __attribute__((noinline))

static pid_t child;
static int channel[2];
static struct pf_module modules[16];
static uint32_t count;
static volatile int depth = 5;

/* The child gives its registers as a sample would have them, and waits to be ended. */
static void hand_over(int number, siginfo_t *info, void *context) {
    (void)number, (void)info;
    if (write(channel[1], context, sizeof(ucontext_t)) > 0)
        pause();
    _exit(1);
}

WHOLE static void innermost(void) {
    raise(SIGUSR1);
    depth++;
}

WHOLE static void descend(void) { // NOLINT(misc-no-recursion)
    if (--depth > 0)
        descend();
    else
        innermost();
    depth++;
}

/* After a fork, the child has its binaries where the parent has them. */
static int add_module(struct dl_phdr_info *info, size_t size, void *unused) {
    (void)size, (void)unused;
    struct pf_module *module = &modules[++count];
    *module = (struct pf_module){.bias = info->dlpi_addr, .checked = 1, .record = count};
    for (const ElfW(Phdr) *part = info->dlpi_phdr; part < info->dlpi_phdr + info->dlpi_phnum;
         part++) {
        if (part->p_type == PT_GNU_EH_FRAME)
            module->frame_index = module->bias + part->p_vaddr;
        if (part->p_type == PT_LOAD && part->p_flags & PF_X) {
            module->code_start = module->bias + part->p_vaddr;
            module->code_end = module->code_start + part->p_memsz;
        }
    }
    return count + 1 == sizeof modules / sizeof *modules;
}

static uint32_t module_at(struct pf_address_space *space, uintptr_t address) {
    for (uint32_t number = 1; number <= count; number++)
        if (address >= space->modules[number].code_start &&
            address < space->modules[number].code_end)
            return number;
    return 0;
}

static bool read_child(struct pf_address_space *space, void *to, uintptr_t from, size_t length) {
    (void)space;
    const struct iovec local = {to, length};
    const struct iovec remote = {(void *)from, length};
    return process_vm_readv(child, &local, 1, &remote, 1, 0) == (ssize_t)length;
}

int main(void) {
    static struct pf_cached_rule rules[1U << PF_RULE_CACHE_BITS];
    static struct pf_unwinder unwinder;
    static ucontext_t context;
    child = pipe(channel) == 0 ? fork() : -1;
    if (child < 0)
        return 1;
    if (child == 0) {
        const struct sigaction action = {.sa_sigaction = hand_over, .sa_flags = SA_SIGINFO};
        sigaction(SIGUSR1, &action, NULL);
        descend();
        return 1;
    }
    dl_iterate_phdr(add_module, NULL);
    struct pf_address_space space = {.modules = modules,
                                     .rules = rules,
                                     .unloads = 1,
                                     .read = read_child,
                                     .module_at = module_at,
                                     .loader = getauxval(AT_BASE)};
    const bool has_context = read(channel[0], &context, sizeof context) > 0;
    /* The second walk takes its rules from the cache. */
    for (int walk = 0; has_context && walk < 2; walk++) {
        printf("%d", pf_unwind(&unwinder, &space, &context));
        for (unsigned i = 0; i < unwinder.depth; i++)
            if (unwinder.frames[i] >> PF_ADDRESS_BITS == 1)
                printf(" %#llx", unwinder.frames[i] & ((1ULL << PF_ADDRESS_BITS) - 1));
        putchar('\n');
    }
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    return 0;
}
