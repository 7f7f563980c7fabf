// Compares our layout of a version of CPython with its own headers, and prints each difference.
// Its standard input is the start of that interpreter's _PyRuntime.
#define Py_BUILD_CORE 1
#include <Python.h>
#include <frameobject.h>
#include <stddef.h>

#include <internal/pycore_interp.h>
#include <internal/pycore_runtime.h>
#if PY_MINOR_VERSION >= 11
#include <internal/pycore_frame.h>
#endif
#if PY_MINOR_VERSION >= 14
#include <internal/pycore_interpframe_structs.h>
#endif

#include "runtime/python/layouts.h"

static struct python_layout layout;

static void compare(const char *name, size_t ours, size_t theirs)
{
    if (ours != theirs)
        printf("%s is %zu, not %zu\n", name, theirs, ours);
}

#define SAME(member, value) compare(#member, layout.member, value)
#define AT(member, type, field) SAME(member, offsetof(type, field))

static void compare_frames(void)
{
#if PY_MINOR_VERSION <= 10
    AT(interpreter_threads, PyInterpreterState, tstate_head);
    AT(thread_frame, PyThreadState, frame);
    AT(frame_previous, PyFrameObject, f_back);
    AT(frame_code, PyFrameObject, f_code);
    AT(frame_position, PyFrameObject, f_lasti);
    AT(code_name, PyCodeObject, co_name);
#else
    AT(interpreter_threads, PyInterpreterState, threads.head);
    AT(frame_previous, _PyInterpreterFrame, previous);
    AT(code_name, PyCodeObject, co_qualname);
    AT(code_instructions, PyCodeObject, co_code_adaptive);
#endif
#if PY_MINOR_VERSION == 11 || PY_MINOR_VERSION == 12
    AT(thread_frame, PyThreadState, cframe);
    AT(cframe_frame, _PyCFrame, current_frame);
    AT(cframe_previous, _PyCFrame, previous);
    AT(frame_code, _PyInterpreterFrame, f_code);
    AT(frame_position, _PyInterpreterFrame, prev_instr);
#elif PY_MINOR_VERSION >= 13
    AT(thread_frame, PyThreadState, current_frame);
    AT(frame_code, _PyInterpreterFrame, f_executable);
    AT(frame_position, _PyInterpreterFrame, instr_ptr);
#endif
#if PY_MINOR_VERSION >= 12
    AT(frame_owner, _PyInterpreterFrame, owner);
    AT(interpreter_gil, PyInterpreterState, ceval.gil);
#else
    AT(runtime_gil, _PyRuntimeState, ceval.gil);
#endif
}

int main(void)
{
    __u64 description[KP_PYTHON_DESCRIPTION_BYTES / sizeof(__u64)];
    if (fread(description, sizeof(description), 1, stdin) != 1 ||
        !kp_python_layout(PY_MINOR_VERSION, description, &layout))
        return 1;
    compare_frames();
    AT(runtime_interpreters, _PyRuntimeState, interpreters.head);
    AT(interpreter_next, PyInterpreterState, next);
    AT(thread_next, PyThreadState, next);
    AT(thread_interpreter, PyThreadState, interp);
    AT(thread_id, PyThreadState, thread_id);
    AT(code_file, PyCodeObject, co_filename);
    AT(code_first_line, PyCodeObject, co_firstlineno);
#if PY_MINOR_VERSION == 9
    AT(code_lines, PyCodeObject, co_lnotab);
#else
    AT(code_lines, PyCodeObject, co_linetable);
#endif
    AT(length, PyASCIIObject, length);
    AT(length, PyVarObject, ob_size);
    AT(bytes_data, PyBytesObject, ob_sval);
    AT(string_state, PyASCIIObject, state);
    SAME(string_ascii_data, sizeof(PyASCIIObject));
    SAME(string_wide_data, sizeof(PyCompactUnicodeObject));

    PyASCIIObject string = {.state = {.kind = 1, .compact = 1, .ascii = 1}};
    uint32_t state;
    memcpy(&state, &string.state, sizeof(state));
    compare("a string's state", (size_t)(1 | 8 | 16) << layout.string_kind_bit, state);
    return 0;
}
