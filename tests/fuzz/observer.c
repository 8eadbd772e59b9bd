/*
 * All that the observer reads from a job. The input is text from /proc; and a binary, which is
 * loaded into this process and unwound through, with the same bytes as its stack.
 */
#include "../../observer/binaries.c" // NOLINT(bugprone-suspicious-include): its count is reset
#include "stacks.h"
#include "unwind/machine.h"

enum { IMAGE_BYTES = 8192, INPUTS_PER_SPOOL = 1000 };

struct observer observer = {.folder = "."};

static void parse(const uint8_t *data, size_t size) {
    char *text = strndup((const char *)data, size);
    struct proc_stat stat;
    struct proc_mapping mapping;
    struct proc_syscall call;
    if (proc_parse_stat(text, &stat))
        user_part(stat.faults, &stat);
    proc_parse_mapping(text, &mapping);
    proc_parse_syscall(text, &call);
    proc_field(text, "VmRSS:");
    free(text);
}

static void renew_spool(void) {
    static unsigned inputs;
    if (inputs++ % INPUTS_PER_SPOOL)
        return;
    if (inputs > 1)
        pf_spool_discard();
    pf_spool_open(".", 4 << 20, &(struct pf_spool_plan){0});
    count = 0;
    binaries = NULL;
}

static void unwind_through(const unsigned char *image, const uint8_t *data, size_t size) {
    static uintptr_t stack[IMAGE_BYTES / sizeof(uintptr_t)];
    memcpy(stack, data, size);
    for (size_t i = 0; i < sizeof stack / sizeof *stack; i += 2)
        stack[i] = (uintptr_t)image + stack[i] % IMAGE_BYTES;
    struct process process = {.pid = getpid(), .folder = open("/proc/self", O_RDONLY)};
    struct thread thread = {.process = &process, .tid = getpid()};
    proc_parse_stat(proc_read(NULL, process.folder, 0, "stat"), &process.stat);
    ucontext_t context = {0};
    thread.call =
        (struct proc_syscall){.pc = (uintptr_t)image + 4096 + 100, .sp = (uintptr_t)stack};
    memcpy((char *)&context + PF_CONTEXT_PC, &thread.call.pc, sizeof thread.call.pc);
    memcpy((char *)&context + pf_context_offset(PF_SP), &thread.call.sp, sizeof thread.call.sp);
    observer.now = pf_now();
    stack_unwind_sample(&thread, &context, stack, 1024, observer.now);
    stack_unwind_sleeper(&thread);
    const struct mapping *mapping = maps_find(&process, (uintptr_t)image);
    const int copy = memfd_create("copy", 0);
    if (mapping)
        memory_image_write(&process, mapping->binary, copy);
    close(copy);
    maps_drop(&process);
    close(process.folder);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    size = pf_min(size, IMAGE_BYTES);
    parse(data, size);
    renew_spool();
    const int fd = memfd_create("image", 0);
    if (ftruncate(fd, IMAGE_BYTES) != 0 || write(fd, data, size) != (ssize_t)size)
        abort();
    unsigned char *image = mmap(NULL, IMAGE_BYTES, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0);
    unwind_through(image, data, size);
    munmap(image, IMAGE_BYTES);
    close(fd);
    return 0;
}
