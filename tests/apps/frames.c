/* Stacks that are hard to unwind. In each case the time goes to `leaf`. */
#include "cases.h"

#include <alloca.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <ucontext.h>

KEEP static void leaf(void) {
    BURN(0.15);
}

KEEP static void descend(long depth) {
    if (depth > 1)
        descend(depth - 1);
    else
        leaf();
    NO_TAIL_CALL();
}

KEEP static void recursion(char **arguments) {
    descend(strtol(arguments[0], NULL, 10));
    NO_TAIL_CALL();
}

KEEP static void realigned(size_t bytes) {
    _Alignas(128) char aligned[256];
    char *variable = alloca(bytes);
    __asm__ volatile("" : : "r"(aligned), "r"(variable) : "memory");
    leaf();
    NO_TAIL_CALL();
}

KEEP static void huge_frame(void) {
    char array[3 << 20];
    __asm__ volatile("" : : "r"(array) : "memory");
    realigned(1000);
    NO_TAIL_CALL();
}

/*
 * Its frame's address is in a register that only a full unwinder follows, as in OpenBLAS's kernels.
 */
void odd_register(void (*callee)(void));
#if defined(__x86_64__)
__asm__(".text\n.globl odd_register\n.type odd_register, @function\nodd_register:\n.cfi_startproc\n"
        "push %rbx\n.cfi_def_cfa_offset 16\n.cfi_offset rbx, -16\n"
        "mov %rsp, %rbx\n.cfi_def_cfa_register rbx\n"
        "sub $512, %rsp\nand $-64, %rsp\ncall *%rdi\n"
        "mov %rbx, %rsp\npop %rbx\n.cfi_def_cfa rsp, 8\nret\n"
        ".cfi_endproc\n.size odd_register, .-odd_register\n");
#else
__asm__(".text\n.globl odd_register\n.type odd_register, %function\nodd_register:\n.cfi_startproc\n"
        "stp x19, x30, [sp, -16]!\n.cfi_def_cfa_offset 16\n.cfi_offset x19, -16\n"
        ".cfi_offset x30, -8\nmov x19, sp\n.cfi_def_cfa_register x19\n"
        "sub sp, sp, 512\nblr x0\n"
        "mov sp, x19\nldp x19, x30, [sp], 16\n.cfi_def_cfa sp, 0\n.cfi_restore x30\nret\n"
        ".cfi_endproc\n.size odd_register, .-odd_register\n");
#endif

KEEP static void shapes(char **arguments) {
    (void)arguments;
    odd_register(huge_frame);
    NO_TAIL_CALL();
}

static volatile sig_atomic_t handled;

KEEP static void on_alarm(int number) {
    leaf();
    handled = number;
}

KEEP static void interrupted(void) {
    while (!handled)
        ;
}

KEEP static void in_handler(char **arguments) {
    static char stack[1 << 17];
    struct sigaction action = {.sa_handler = on_alarm};
    if (arguments[0]) {
        sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
        action.sa_flags = SA_ONSTACK;
    }
    sigaction(SIGVTALRM, &action, NULL);
    setitimer(ITIMER_VIRTUAL, &(struct itimerval){.it_value.tv_usec = 10000}, NULL);
    interrupted();
    NO_TAIL_CALL();
}

KEEP static void read_clock(char **arguments) {
    (void)arguments;
    struct timespec now;
    FOR_SECONDS(0.2)
    for (int i = 0; i < 10000; i++)
        clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
}

KEEP static int compare(const void *a, const void *b) {
    leaf();
    return *(const int *)a - *(const int *)b;
}

KEEP static void callback(char **arguments) {
    (void)arguments;
    int numbers[] = {2, 1};
    qsort(numbers, 2, sizeof *numbers, compare);
    REQUIRE(numbers[0] == 1);
}

/* Less room than the kernel's signal frame takes, with the program's data right below. */
KEEP static void coroutine(char **arguments) {
    (void)arguments;
    enum { GUARDED = 8192, STACK = 2048 };
    static _Alignas(16) char memory[GUARDED + STACK];
    static ucontext_t caller;
    static ucontext_t small;
    cpu_seconds(); /* the lazy binder needs a large stack too */
    getcontext(&small);
    small.uc_stack = (stack_t){.ss_sp = memory + GUARDED, .ss_size = STACK};
    small.uc_link = &caller;
    makecontext(&small, leaf, 0);
    swapcontext(&caller, &small);
    for (size_t i = 0; i < GUARDED; i++)
        REQUIRE(memory[i] == 0);
}

/* Spins with anything in the frame pointer, under a table that says the frame is found by it. */
void lying(uintptr_t frame_pointer, uint64_t steps);
#if defined(__x86_64__)
__asm__(".text\n.globl lying\n.type lying, @function\nlying:\n.cfi_startproc\n"
        "push %rbp\nmov %rdi, %rbp\n.cfi_def_cfa rbp, 16\n.cfi_offset rbp, -16\n"
        "1: dec %rsi\njnz 1b\npop %rbp\nret\n.cfi_endproc\n.size lying, .-lying\n");
#else
__asm__(
    ".text\n.globl lying\n.type lying, %function\nlying:\n.cfi_startproc\n"
    "mov x2, x29\nmov x29, x0\n.cfi_def_cfa x29, 16\n.cfi_offset x29, -16\n.cfi_offset x30, -8\n"
    "1: subs x1, x1, 1\nb.ne 1b\nmov x29, x2\nret\n.cfi_endproc\n.size lying, .-lying\n");
#endif

KEEP static void garbage(char **arguments) {
    (void)arguments;
    uintptr_t loop[2] = {(uintptr_t)loop, (uintptr_t)leaf + 4};
    uintptr_t noise[64];
    uintptr_t forbidden =
        (uintptr_t)mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    uint64_t state = 1;
    FOR_SECONDS(0.4) {
        for (size_t i = 0; i < 64; i++) {
            state = state * 6364136223846793005U + 1;
            noise[i] = state >> 63 ? (uintptr_t)&noise[state >> 32 & 63]
                                   : (uintptr_t)qsort + (state >> 48);
        }
        uintptr_t values[] = {0,
                              1,
                              4096,
                              UINTPTR_MAX - 7,
                              forbidden,
                              state,
                              (uintptr_t)loop,
                              (uintptr_t)noise,
                              (uintptr_t)noise + 3,
                              (uintptr_t)loop + (4 << 20)};
        for (size_t i = 0; i < sizeof values / sizeof *values; i++)
            lying(values[i], 100000);
    }
}

KEEP static void left(uint64_t path, int depth);
KEEP static void right(uint64_t path, int depth);

#define BRANCH(name)                                                                               \
    static void name(uint64_t path, int depth) {                                                   \
        if (depth > 0)                                                                             \
            (path >> 63 ? left : right)(path << 1, depth - 1);                                     \
        else                                                                                       \
            SPIN(20000);                                                                           \
        NO_TAIL_CALL();                                                                            \
    }
BRANCH(left)
BRANCH(right)

KEEP static void endless_paths(char **arguments) {
    (void)arguments;
    uint64_t state = 1;
    FOR_SECONDS(0.5) {
        state = state * 6364136223846793005U + 1;
        left(state, 40);
    }
}

KEEP static void generated(char **arguments) {
    (void)arguments;
#if defined(__x86_64__)
    static const char code[] = "\x48\xff\xcf\x75\xfb\xc3"; /* 1: dec %rdi; jnz 1b; ret */
#else
    static const char code[] =
        "\x00\x04\x00\xf1\xe1\xff\xff\x54\xc0\x03\x5f\xd6"; /* subs; b.ne; ret */
#endif
    char *memory =
        mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(memory, code, sizeof code);
    __builtin___clear_cache(memory, memory + sizeof code);
    FOR_SECONDS(0.2)((void (*)(uint64_t))memory)(1000000);
}

MAIN(CASE(recursion), CASE(shapes), CASE(in_handler), CASE(read_clock), CASE(callback),
     CASE(coroutine), CASE(garbage), CASE(endless_paths), CASE(generated))
