#include "runtime/python/layouts.h"

#include <stdint.h>
#include <string.h>

#define COMMON                                                                  \
    .thread_next = 8, .thread_interpreter = 16, .length = 16, .bytes_data = 32, \
    .string_state = 32, .string_kind_bit = 2

// clang-format off
static const struct python_layout FIXED[] = {
    {.minor = 9, COMMON, .runtime_interpreters = 32, .runtime_gil = 352, .interpreter_threads = 8,
     .thread_id = 176, .thread_frame = 24,
     .frame_previous = 24, .frame_code = 32, .frame_position = 104,
     .code_file = 104, .code_name = 112, .code_lines = 120, .code_first_line = 40,
     .string_ascii_data = 48, .string_wide_data = 72},
    {.minor = 10, COMMON, .runtime_interpreters = 32, .runtime_gil = 352, .interpreter_threads = 8,
     .thread_id = 176, .thread_frame = 24,
     .frame_previous = 24, .frame_code = 32, .frame_position = 96,
     .code_file = 104, .code_name = 112, .code_lines = 120, .code_first_line = 40,
     .string_ascii_data = 48, .string_wide_data = 72},
    {.minor = 11, COMMON, .runtime_interpreters = 40, .runtime_gil = 360, .interpreter_threads = 16,
     .thread_id = 152, .thread_frame = 56, .cframe_frame = 8, .cframe_previous = 16,
     .frame_previous = 48, .frame_code = 32, .frame_position = 56,
     .code_file = 112, .code_name = 128, .code_lines = 136, .code_first_line = 72,
     .code_instructions = 184, .string_ascii_data = 48, .string_wide_data = 72},
    {.minor = 12, COMMON, .runtime_interpreters = 40, .interpreter_gil = 384, .interpreter_threads = 72,
     .thread_id = 136, .thread_frame = 56, .cframe_frame = 0, .cframe_previous = 8,
     .frame_previous = 8, .frame_code = 0, .frame_position = 56, .frame_owner = 70,
     .code_file = 112, .code_name = 128, .code_lines = 136, .code_first_line = 68,
     .code_instructions = 192, .string_ascii_data = 40, .string_wide_data = 56},
};
// clang-format on

enum {
    FIRST_DESCRIBED = 13,
    LAST_DESCRIBED = 14,
    FREE_THREADED_WORD = 2
};

// Where _Py_DebugOffsets gives each member, in each of those versions.
static const struct {
    size_t member;
    size_t at[LAST_DESCRIBED - FIRST_DESCRIBED + 1];
} DESCRIBED[] = {
#define MEMBER(name) offsetof(struct python_layout, name)
    {MEMBER(runtime_interpreters), {40, 40}},
    {MEMBER(interpreter_next), {64, 64}},
    {MEMBER(interpreter_threads), {72, 72}},
    {MEMBER(thread_next), {168, 192}},
    {MEMBER(thread_interpreter), {176, 200}},
    {MEMBER(thread_frame), {184, 208}},
    {MEMBER(thread_id), {192, 216}},
    {MEMBER(frame_previous), {232, 256}},
    {MEMBER(frame_code), {240, 264}},
    {MEMBER(frame_position), {248, 272}},
    {MEMBER(frame_owner), {264, 288}},
    {MEMBER(code_file), {280, 320}},
    {MEMBER(code_name), {296, 336}},
    {MEMBER(code_lines), {304, 344}},
    {MEMBER(code_first_line), {312, 352}},
    {MEMBER(code_instructions), {344, 384}},
    {MEMBER(bytes_data), {528, 608}},
    {MEMBER(string_state), {544, 624}},
    {MEMBER(length), {552, 632}},
    {MEMBER(string_ascii_data), {560, 640}},
};

// Whether the fields lie within what is read of their objects.
static bool fits(const struct python_layout *layout)
{
    const unsigned of_frame[] = {layout->frame_previous, layout->frame_code, layout->frame_position,
                                 layout->frame_owner};
    const unsigned of_code[] = {layout->code_file, layout->code_name, layout->code_lines,
                                layout->code_first_line};
    bool fits = layout->string_wide_data <= PYTHON_STRING_HEADER_BYTES &&
                layout->string_wide_data > layout->string_ascii_data;
    for (size_t i = 0; i < sizeof(of_frame) / sizeof(*of_frame); i++)
        fits &= of_frame[i] + sizeof(__u64) <= PYTHON_FRAME_BYTES &&
                of_code[i] + sizeof(__u64) <= PYTHON_CODE_BYTES;
    return fits;
}

static bool read_description(unsigned minor, const __u64 *description, struct python_layout *layout)
{
    if (memcmp(description, "xdebugpy", sizeof(*description)) != 0)
        return false;
    // Without the GIL, 3.14 gives `interned` a byte of its own.
    bool has_wide_state = description[FREE_THREADED_WORD] && minor >= 14;
    *layout = (struct python_layout){
        .minor = (__u16)minor, .interpreter_gil = 16, .string_kind_bit = has_wide_state ? 8 : 2};
    for (size_t i = 0; i < sizeof(DESCRIBED) / sizeof(*DESCRIBED); i++) {
        __u64 offset = description[DESCRIBED[i].at[minor - FIRST_DESCRIBED] / sizeof(*description)];
        if (offset > UINT16_MAX)
            return false;
        memcpy((char *)layout + DESCRIBED[i].member, &(__u16){(__u16)offset}, sizeof(__u16));
    }
    layout->string_wide_data = (__u16)(layout->string_ascii_data + 2 * sizeof(void *));
    return fits(layout);
}

bool kp_python_layout(unsigned minor, const __u64 *description, struct python_layout *layout)
{
    for (size_t i = 0; i < sizeof(FIXED) / sizeof(*FIXED); i++) {
        if (FIXED[i].minor == minor) {
            *layout = FIXED[i];
            return true;
        }
    }
    return minor >= FIRST_DESCRIBED && minor <= LAST_DESCRIBED &&
           read_description(minor, description, layout);
}
