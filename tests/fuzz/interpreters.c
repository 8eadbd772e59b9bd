/*
 * The readers of interpreters. The input is their memory, in which each byte becomes a word: a
 * pointer into the same memory, the address of a type, or a small number.
 */
#include "interpreters/interpreters.h"

#include <string.h>
#include <unistd.h>

enum { WORDS = 2048, INPUTS_PER_SPOOL = 200 };
enum { CODE_TYPE = 0x1000, TEXT_TYPE, BYTES_TYPE };

static const struct pf_python_layout layouts[] = {
#include "interpreters/python_layouts.def"
};

static uintptr_t memory[WORDS];
static struct pf_interpreters all;

static uintptr_t object(unsigned number) {
    return (uintptr_t)&memory[number % 64 * 24UL];
}

static bool read_memory(struct pf_address_space *space, void *to, uintptr_t from, size_t length) {
    (void)space;
    return pf_copy(to, from, length);
}

static void describe(uint8_t choice) {
    for (unsigned language = PF_LANGUAGE_PYTHON; language <= PF_LANGUAGE_JAVA; language++) {
        all.languages |= 1U << language;
        all.found[language] = (struct pf_found){.facts = {.module = 1, .is_supported = true}};
    }
    all.python = (struct pf_python){layouts[choice % (sizeof layouts / sizeof *layouts)],
                                    object(0),
                                    CODE_TYPE,
                                    TEXT_TYPE,
                                    BYTES_TYPE,
                                    {0, 8},
                                    1};
    all.r = (struct pf_r){object(1), object(2), object(3), object(4), object(5)};
    all.java = (struct pf_java){.is_ready = true, .version = 11 + choice % 11U};
    all.java.code = (struct pf_span){object(0), (uintptr_t)(memory + WORDS)};
    all.java.heaps[0] = (struct pf_code_heap){all.java.code, object(6), 7};
    for (size_t i = 0; i < sizeof all.java.at / sizeof(uintptr_t); i++)
        ((uintptr_t *)&all.java.at)[i] = 8 * (i + 1);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static unsigned inputs;
    static struct pf_script_walk walk;
    static struct pf_unwinder unwinder;
    static struct pf_address_space space = {.read = read_memory};
    static const char *const blobs[] = {"nmethod", "Interpreter", "stub"};
    if (!size)
        return 0;
    if (inputs++ % INPUTS_PER_SPOOL == 0) {
        pf_spool_discard();
        pf_spool_open(".", 4 << 20, &(struct pf_spool_plan){0});
        pf_interpreters_forget(&all);
    }
    for (size_t i = 0; i < WORDS; i++) {
        const uint8_t byte = data[i % size];
        memory[i] = byte < 128   ? object(byte)
                    : byte < 144 ? CODE_TYPE + byte % 3U
                    : byte < 160 ? (uintptr_t)blobs[byte % 3]
                                 : byte - 160U;
    }
    describe(data[0]);
    struct pf_script_thread thread = {
        .tid = getpid(), .self = object(7), .python_state = object(8)};
    pf_window_open(&unwinder.stack, &space);
    pf_interpreters_begin(&all, &walk, &thread, &unwinder);
    unwinder.depth = 0;
    pf_unwind_push(&unwinder, pf_frame(1, 0));
    struct pf_jit_frame frame = {object(9), object(10), object(11), object(12), data[0] & 1};
    for (int step = 0; step < 8 && unwinder.jit->step(unwinder.jit, &frame);)
        step++;
    pf_interpreters_merge(&all, &walk, PF_STACK_INCOMPLETE);
    return 0;
}
