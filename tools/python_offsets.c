/*
 * The offsets that runtime/interpreters/python.h lists, from one CPython's own headers. It is only
 * compiled to assembly, which python_layouts.py reads, so it works for another machine too.
 */
#define Py_BUILD_CORE // NOLINT(readability-identifier-naming)
#include <Python.h>
#include <frameobject.h>
#include <internal/pycore_pystate.h>
#if PY_MINOR_VERSION >= 9
#include <internal/pycore_interp.h>
#endif
#if PY_MINOR_VERSION >= 14
#include <internal/pycore_interpframe_structs.h>
#include <internal/pycore_runtime.h>
#elif PY_MINOR_VERSION >= 11
#include <internal/pycore_frame.h>
#endif
#include <stddef.h>

#define SAY(name, value) __asm__ volatile("\n@ " #name " %c0" : : "i"(value))
#define AT(name, type, member) SAY(name, offsetof(type, member))

static void say_threads(void) {
    AT(runtime_interpreters, _PyRuntimeState, interpreters.head);
    AT(runtime_main_thread, _PyRuntimeState, main_thread);
    AT(interpreter_next, PyInterpreterState, next);
#if PY_MINOR_VERSION <= 10
    AT(interpreter_threads, PyInterpreterState, tstate_head);
#elif PY_MINOR_VERSION <= 12
    AT(interpreter_threads, PyInterpreterState, threads.head);
#endif
#if PY_MINOR_VERSION >= 11
    AT(thread_native_id, PyThreadState, native_thread_id);
#endif
#if PY_MINOR_VERSION == 8
    AT(collecting, _PyRuntimeState, gc.collecting);
#elif PY_MINOR_VERSION <= 12
    AT(collecting, PyInterpreterState, gc.collecting);
#endif
#if PY_MINOR_VERSION >= 12
    AT(gil, PyInterpreterState, ceval.gil);
#else
    AT(gil, _PyRuntimeState, ceval.gil);
#endif
#if PY_MINOR_VERSION >= 13
    AT(debug_threads, _Py_DebugOffsets, interpreter_state.threads_head);
    AT(debug_gc, _Py_DebugOffsets, interpreter_state.gc);
    AT(debug_collecting, _Py_DebugOffsets, gc.collecting);
#endif
    AT(gil_holder, struct _gil_runtime_state, last_holder);
    AT(gil_locked, struct _gil_runtime_state, locked);
    AT(thread_next, PyThreadState, next);
    AT(thread_interpreter, PyThreadState, interp);
    AT(thread_id, PyThreadState, thread_id);
#ifdef Py_GIL_DISABLED
    AT(thread_attached, PyThreadState, state);
#endif
}

static void say_frames(void) {
#if PY_MINOR_VERSION >= 13
    AT(thread_frame, PyThreadState, current_frame);
    AT(frame_code, _PyInterpreterFrame, f_executable);
    AT(frame_instruction, _PyInterpreterFrame, instr_ptr);
#elif PY_MINOR_VERSION >= 11
    AT(thread_cframe, PyThreadState, cframe);
    AT(cframe_frame, _PyCFrame, current_frame);
    AT(cframe_previous, _PyCFrame, previous);
    AT(frame_code, _PyInterpreterFrame, f_code);
    AT(frame_instruction, _PyInterpreterFrame, prev_instr);
#else
    AT(thread_frame, PyThreadState, frame);
    AT(frame_code, PyFrameObject, f_code);
    AT(frame_instruction, PyFrameObject, f_lasti);
    AT(frame_previous, PyFrameObject, f_back);
#endif
#if PY_MINOR_VERSION == 10
    AT(thread_cframe, PyThreadState, cframe);
    AT(cframe_previous, CFrame, previous);
#elif PY_MINOR_VERSION == 11
    AT(frame_owner, _PyInterpreterFrame, is_entry);
#elif PY_MINOR_VERSION >= 12
    AT(frame_owner, _PyInterpreterFrame, owner);
#endif
#if PY_MINOR_VERSION >= 11
    AT(frame_previous, _PyInterpreterFrame, previous);
#endif
#if defined(Py_GIL_DISABLED) && PY_MINOR_VERSION >= 14
    AT(frame_copy, _PyInterpreterFrame, tlbc_index);
    AT(code_copies, PyCodeObject, co_tlbc);
#endif
}

static void say_code(void) {
    AT(object_type, PyObject, ob_type);
    AT(code_file, PyCodeObject, co_filename);
    AT(code_first_line, PyCodeObject, co_firstlineno);
#if PY_MINOR_VERSION >= 11
    AT(code_name, PyCodeObject, co_qualname);
    AT(code_bytecode, PyCodeObject, co_code_adaptive);
#else
    AT(code_name, PyCodeObject, co_name);
#endif
#if PY_MINOR_VERSION >= 10
    AT(code_lines, PyCodeObject, co_linetable);
#else
    AT(code_lines, PyCodeObject, co_lnotab);
#endif
#if PY_MINOR_VERSION >= 12
    AT(code_version, PyCodeObject, co_version);
#endif
    AT(object_size, PyVarObject, ob_size);
    AT(bytes_data, PyBytesObject, ob_sval);
    AT(text_state, PyASCIIObject, state);
    SAY(text_ascii, sizeof(PyASCIIObject));
    SAY(text_wide, sizeof(PyCompactUnicodeObject));
}

void say(void) {
    SAY(minor, PY_MINOR_VERSION);
#ifdef Py_GIL_DISABLED
    SAY(is_free_threaded, 1);
#endif
    say_threads();
    say_frames();
    say_code();
}
