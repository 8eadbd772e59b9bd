/* CPython's frames, read with none of its headers or functions. Safe in a signal handler. */
#pragma once

#include "interpreters/walk.h"

/* Offsets, by struct and member. Those that a version lacks are 0. tools/python_offsets.c says
 * more. */
struct pf_python_layout {
    uint16_t minor, is_free_threaded;
    uint16_t runtime_interpreters, runtime_main_thread;
    uint16_t interpreter_next, interpreter_threads;
    uint16_t collecting, gil; /* in the runtime at first, and in an interpreter from 3.9 and 3.12 */
    /* From 3.13, where the runtime itself gives offsets that patch releases have moved. */
    uint16_t debug_threads, debug_gc, debug_collecting;
    uint16_t gil_holder, gil_locked;
    uint16_t thread_next, thread_interpreter, thread_id, thread_native_id, thread_attached;
    uint16_t thread_frame, thread_cframe, cframe_frame, cframe_previous;
    uint16_t frame_code, frame_instruction, frame_owner, frame_previous, frame_copy;
    uint16_t code_file, code_first_line, code_name, code_bytecode, code_lines, code_version;
    uint16_t code_copies;
    uint16_t object_type, object_size, bytes_data, text_state, text_ascii, text_wide;
};

struct pf_python {
    struct pf_python_layout at;
    uintptr_t runtime, code_type, text_type, bytes_type;
    struct pf_span eval; /* the ELF addresses of its loop */
    uint32_t module;
};

/* Completes `facts`. */
void pf_python_find(struct pf_python *python, const struct pf_exports *exports,
                    struct pf_interpreter *facts);

/* Returns false for a torn read. A thread that runs no Python has an empty stack. */
bool pf_python_walk(const struct pf_python *python, struct pf_script_walk *walk,
                    struct pf_script_stack *stack);

/* Where the GIL's futexes are. It is empty if the interpreter has not started. */
struct pf_span pf_python_gil(const struct pf_python *python, struct pf_peek *peek);

/* python_frames.c: the frames of a thread's state. */
bool pf_python_read_frames(const struct pf_python *python, struct pf_script_walk *walk,
                           struct pf_script_stack *stack, uintptr_t state);
uintptr_t pf_python_top_frame(const struct pf_python *python, struct pf_peek *peek,
                              uintptr_t state);
/* The stack pointer of the loop's native frame with that many others inside it, or 0. */
uintptr_t pf_python_activation(const struct pf_python *python, const struct pf_unwinder *unwinder,
                               unsigned inner);

/* python_code.c: names the stack's frames from `first` on, which are in `walk->python` too. */
bool pf_python_name_frames(const struct pf_python *python, struct pf_script_walk *walk,
                           struct pf_script_stack *stack, unsigned first);
