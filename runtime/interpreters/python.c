/* Finds CPython's version, and a thread's state in it. Runs in a signal handler. */
#include "interpreters/python.h"

enum {
    FIRST_CANDIDATE = 0xc, /* the level of a release candidate, from which the layout holds */
    MOST_STATES = 16384,
    PTHREAD_BYTES = 4096,
    GIL_BYTES = 224, /* on aarch64, whose mutexes are the larger */
    FRUITLESS_PAUSE = 16,
    ATTACHED = 1,
};

static const struct pf_python_layout layouts[] = {
#include "interpreters/python_layouts.def"
};

/* Before 3.11 there is no variable for it, so it is told by a function that each release added. */
static unsigned minor_of(const struct pf_exports *exports, bool *is_released) {
    const uintptr_t variable = pf_export(exports, "Py_Version").start;
    const uint32_t version = variable ? (uint32_t)pf_peek_int(exports->peek, variable) : 0;
    *is_released = !variable || (version >> 24 == 3 && (version >> 4 & 0xf) >= FIRST_CANDIDATE);
    if (variable)
        return version >> 16 & 0xff;
    if (pf_export(exports, "PyGC_Enable").start)
        return 10;
    if (pf_export(exports, "PyInterpreterState_Get").start)
        return 9;
    return pf_export(exports, "PyConfig_InitPythonConfig").start ? 8 : 0;
}

void pf_python_find(struct pf_python *python, const struct pf_exports *exports,
                    struct pf_interpreter *facts) {
    bool is_released;
    facts->version = (uint16_t)minor_of(exports, &is_released);
    const bool is_free_threaded = pf_export(exports, "_Py_DecRefShared").start;
    const struct pf_span eval = pf_export(exports, "_PyEval_EvalFrameDefault");
    *python = (struct pf_python){
        .runtime = pf_export(exports, "_PyRuntime").start,
        .code_type = pf_export(exports, "PyCode_Type").start,
        .text_type = pf_export(exports, "PyUnicode_Type").start,
        .bytes_type = pf_export(exports, "PyBytes_Type").start,
        .eval = {eval.start - exports->bias, eval.end - exports->bias},
        .module = facts->module,
    };
    for (size_t i = 0; i < sizeof layouts / sizeof *layouts; i++)
        if (layouts[i].minor == facts->version && layouts[i].is_free_threaded == is_free_threaded)
            python->at = layouts[i];
    struct pf_python_layout *at = &python->at;
    struct pf_peek *peek = exports->peek;
    if (at->debug_threads) {
        at->interpreter_threads = (uint16_t)pf_peek_word(peek, python->runtime + at->debug_threads);
        at->collecting = (uint16_t)(pf_peek_word(peek, python->runtime + at->debug_gc) +
                                    pf_peek_word(peek, python->runtime + at->debug_collecting));
    }
    facts->is_supported = is_released && at->minor && python->runtime && eval.start;
}

static bool is_same_thread(const struct pf_script_thread *thread, uintptr_t pthread) {
    return thread->self && thread->self - pthread < PTHREAD_BYTES;
}

static bool is_main_thread(const struct pf_python *python, struct pf_script_walk *walk,
                           uintptr_t pthread) {
    return pthread == pf_peek_word(&walk->peek, python->runtime + python->at.runtime_main_thread);
}

/* A state that has been freed, or whose thread has yet to start, has no frame. */
static bool is_running_state(const struct pf_python *python, struct pf_script_walk *walk,
                             uintptr_t state) {
    const struct pf_script_thread *thread = walk->thread;
    struct pf_peek *peek = &walk->peek;
    const uintptr_t pthread = pf_peek_word(peek, state + python->at.thread_id);
    const uint16_t native_id = python->at.thread_native_id;
    const bool is_ours =
        thread->self ? is_same_thread(thread, pthread)
                     : (thread->is_main && is_main_thread(python, walk, pthread)) ||
                           (native_id && pf_peek_int(peek, state + native_id) == thread->tid);
    return is_ours && pf_python_top_frame(python, peek, state);
}

/* Other threads free their states meanwhile, so this never reads in place. */
static uintptr_t search_state(const struct pf_python *python, struct pf_script_walk *walk) {
    const struct pf_python_layout *at = &python->at;
    struct pf_peek *peek = &walk->peek;
    peek->is_direct = false;
    unsigned steps = 0;
    for (uintptr_t interpreter = pf_peek_word(peek, python->runtime + at->runtime_interpreters);
         interpreter && steps < MOST_STATES;
         interpreter = pf_peek_word(peek, interpreter + at->interpreter_next), steps++)
        for (uintptr_t state = pf_peek_word(peek, interpreter + at->interpreter_threads);
             state && steps < MOST_STATES;
             state = pf_peek_word(peek, state + at->thread_next), steps++)
            if (is_running_state(python, walk, state))
                return state;
    return 0;
}

static uintptr_t gil_of(const struct pf_python *python, struct pf_peek *peek,
                        uintptr_t interpreter) {
    return python->at.minor >= 12 ? pf_peek_word(peek, interpreter + python->at.gil)
                                  : python->runtime + python->at.gil;
}

struct pf_span pf_python_gil(const struct pf_python *python, struct pf_peek *peek) {
    const uintptr_t newest = pf_peek_word(peek, python->runtime + python->at.runtime_interpreters);
    const uintptr_t gil = newest ? gil_of(python, peek, newest) : 0;
    return (struct pf_span){gil, gil ? gil + GIL_BYTES : 0};
}

static bool holds_gil(const struct pf_python *python, struct pf_peek *peek, uintptr_t state,
                      uintptr_t interpreter) {
    const struct pf_python_layout *at = &python->at;
    if (at->is_free_threaded)
        return pf_peek_int(peek, state + at->thread_attached) == ATTACHED;
    const uintptr_t gil = gil_of(python, peek, interpreter);
    return pf_peek_int(peek, gil + at->gil_locked) == 1 &&
           pf_peek_word(peek, gil + at->gil_holder) == state;
}

static bool push_collection(struct pf_script_walk *walk, struct pf_script_stack *stack) {
    const struct pf_code_source mark = {PF_LANGUAGE_PYTHON,
                                        .name = PF_OWN_TEXT("[garbage collection]")};
    const uint32_t code = pf_codes_store(&walk->peek, mark);
    return code && pf_script_push(stack, pf_script_frame(code, 0));
}

/*
 * At exit, the main thread frees the frames of daemon threads that are still running without the
 * GIL. So only its own frames, and those of the GIL's holder, are safe to read in place.
 */
bool pf_python_walk(const struct pf_python *python, struct pf_script_walk *walk,
                    struct pf_script_stack *stack) {
    struct pf_script_thread *thread = walk->thread;
    struct pf_peek *peek = &walk->peek;
    peek->is_direct = !thread->tid;
    peek->is_direct =
        !thread->tid &&
        is_same_thread(thread,
                       pf_peek_word(peek, python->runtime + python->at.runtime_main_thread));
    if (!thread->python_state || !is_running_state(python, walk, thread->python_state)) {
        const bool is_in_loop = pf_python_activation(python, walk->unwinder, 0);
        if (!is_in_loop && thread->fruitless_searches++ % FRUITLESS_PAUSE)
            return true;
        thread->python_state = search_state(python, walk);
        if (!thread->python_state)
            return !is_in_loop;
    }
    const uintptr_t state = thread->python_state;
    peek->has_failed = false;
    const uintptr_t interpreter = pf_peek_word(peek, state + python->at.thread_interpreter);
    if (holds_gil(python, peek, state, interpreter)) {
        peek->is_direct = !thread->tid;
        const uintptr_t owner = python->at.minor >= 9 ? interpreter : python->runtime;
        if (pf_peek_int(peek, owner + python->at.collecting) == 1 && !push_collection(walk, stack))
            return false;
    }
    return pf_python_read_frames(python, walk, stack, state);
}
