// A code object is read from the copy that came with a stack, or else from its process. Either way
// it counts only if it still has the identity that the walker saw.
#include "runtime/python/code.h"

#include "base/buffer.h"
#include "runtime/python/lines.h"

enum {
    MOST_CHARACTERS = 4096,
    MOST_LINE_BYTES = 1 << 20,
    // A program may make code without end. Past these it is all forgotten, and read again.
    MOST_PLACES = 1 << 18,
    MOST_CODES = 1 << 16,
};

// In `places`, for a frame that is left out.
#define HIDDEN UINT64_MAX

struct code {
    char *name;
    char *file;
    struct kp_python_lines lines; // owns its bytes
};

// Where a code object is read from.
struct memory {
    const struct python_layout *layout;
    pid_t pid;
    const struct kp_runtime_frame *copies; // up to `end`
    const struct kp_runtime_frame *end;
};

static bool read_memory(const struct memory *memory, uint64_t address, void *bytes, size_t size)
{
    for (const struct kp_runtime_frame *copy = memory->copies; copy != memory->end; copy++) {
        if (copy->kind == PYTHON_COPY &&
            kp_runtime_read_copy(copy, memory->end, PYTHON_BYTES, address, bytes, size))
            return true;
    }
    return kp_runtime_read(memory->pid, address, bytes, size);
}

// As python_hash_text in the walker.
static uint64_t hash_text(const struct memory *memory, uint64_t string)
{
    __u64 length, tail[PYTHON_TAIL_BYTES / sizeof(__u64)] = {0};
    if (!read_memory(memory, string + memory->layout->length, &length, sizeof(length)))
        return 0;
    size_t size = KP_MIN(length, sizeof(tail));
    uint64_t end = string + memory->layout->string_ascii_data + length;
    return read_memory(memory, end - size, tail, size) ? python_hash_string(length, tail) : 0;
}

static void append_utf8(struct kp_buffer *text, uint32_t character)
{
    // As os.fsencode does, for the bytes of a path that are no UTF-8.
    bool is_byte = character < 0x80 || (character >= 0xdc80 && character <= 0xdcff);
    size_t size = is_byte ? 1 : character < 0x800 ? 2 : character < 0x10000 ? 3 : 4;
    uint8_t bytes[4];
    for (size_t i = size; --i > 0; character >>= 6)
        bytes[i] = 0x80 | (character & 0x3f);
    bytes[0] = (uint8_t)(is_byte ? character : 0xff00u >> size | character);
    kp_buffer_append(text, bytes, size);
}

// In UTF-8, or NULL. The caller frees it.
static char *read_string(const struct memory *memory, uint64_t string)
{
    const struct python_layout *layout = memory->layout;
    uint64_t length;
    uint32_t state;
    if (!read_memory(memory, string + layout->length, &length, sizeof(length)) ||
        !read_memory(memory, string + layout->string_state, &state, sizeof(state)))
        return NULL;
    state >>= layout->string_kind_bit;
    size_t width = state & 7;
    bool is_compact = state & 8, is_ascii = state & 16;
    if (!is_compact || length > MOST_CHARACTERS || (width != 1 && width != 2 && width != 4))
        return NULL;
    uint8_t data[MOST_CHARACTERS * sizeof(uint32_t)];
    uint64_t start = string + (is_ascii ? layout->string_ascii_data : layout->string_wide_data);
    if (!read_memory(memory, start, data, length * width))
        return NULL;
    struct kp_buffer text = {0};
    for (size_t i = 0; i < length; i++) {
        uint32_t character = 0;
        memcpy(&character, data + i * width, width);
        append_utf8(&text, character);
    }
    return text.bytes ? text.bytes : kp_strdup("");
}

// Leaves `lines` without bytes if they cannot be read.
static void read_lines(const struct memory *memory, uint64_t table, struct kp_python_lines *lines)
{
    uint64_t size;
    if (!read_memory(memory, table + memory->layout->length, &size, sizeof(size)) ||
        size > MOST_LINE_BYTES)
        return;
    uint8_t *bytes = kp_alloc(size + 1, 1);
    if (!read_memory(memory, table + memory->layout->bytes_data, bytes, size)) {
        free(bytes);
        return;
    }
    lines->bytes = bytes;
    lines->size = size;
}

static void free_code(struct code *code)
{
    free(code->name);
    free(code->file);
    free((void *)code->lines.bytes);
    free(code);
}

static uint64_t word_at(const char *object, size_t offset)
{
    uint64_t word;
    memcpy(&word, object + offset, sizeof(word));
    return word;
}

static struct code *read_code(const struct memory *memory, const struct kp_runtime_frame *call)
{
    const struct python_layout *layout = memory->layout;
    char object[PYTHON_CODE_BYTES];
    if (!read_memory(memory, call->code, object, sizeof(object)))
        return NULL;
    uint64_t name = word_at(object, layout->code_name), file = word_at(object, layout->code_file);
    uint64_t table = word_at(object, layout->code_lines);
    uint32_t first_line = (uint32_t)word_at(object, layout->code_first_line);

    struct code *code = KP_NEW(struct code);
    *code = (struct code){read_string(memory, name),
                          read_string(memory, file),
                          {.minor = layout->minor, .first_line = first_line}};
    read_lines(memory, table, &code->lines);
    // This comes last, since the process runs on meanwhile.
    uint64_t identity = python_hash_code(name, file, table, first_line);
    if (call->detail & PYTHON_IDENTITY_SHALLOW)
        identity |= PYTHON_IDENTITY_SHALLOW;
    else
        identity =
            python_mix(python_mix(identity, hash_text(memory, name)), hash_text(memory, file)) &
            ~PYTHON_IDENTITY_SHALLOW;
    if (code->name && code->file && identity == call->detail)
        return code;
    free_code(code);
    return NULL;
}

static uint64_t key_of(const struct kp_runtime_frame *call)
{
    return kp_hash_add(call->detail, call->code);
}

static const struct code *find_code(struct kp_python_codes *codes, const struct memory *memory,
                                    const struct kp_runtime_frame *call)
{
    struct code *code = kp_map_get(&codes->codes, key_of(call));
    if (!code && (code = read_code(memory, call)))
        kp_map_put(&codes->codes, key_of(call))->pointer = code;
    return code;
}

void kp_python_codes_free(struct kp_python_codes *codes)
{
    for (struct kp_map_entry *entry = NULL; (entry = kp_map_next(&codes->codes, entry));)
        free_code(entry->pointer);
    kp_map_free(&codes->codes);
    kp_map_free(&codes->places);
    kp_script_functions_free(&codes->functions);
}

void kp_python_codes_learn(struct kp_python_codes *codes, const struct kp_runtime_stack *stack)
{
    if (codes->places.count > MOST_PLACES || codes->codes.count > MOST_CODES) {
        kp_python_codes_free(codes);
        kp_script_functions_place(&codes->functions, stack->process.pid);
    }
    if (stack->captured_count == 0)
        return;
    struct memory memory = {&codes->layout, stack->process.pid, stack->captured,
                            stack->captured + stack->captured_count};
    while (memory.copies != memory.end && memory.copies->kind != PYTHON_COPY)
        memory.copies++;
    for (const struct kp_runtime_frame *call = stack->captured;
         memory.copies != memory.end && call != memory.copies; call++) {
        if (call->kind == PYTHON_CALL)
            find_code(codes, &memory, call);
    }
}

static uint32_t line_of(const struct python_layout *layout, const struct code *code,
                        uint32_t position)
{
    int64_t offset =
        ((int64_t)(int32_t)position - layout->code_instructions) * (layout->minor == 10 ? 2 : 1);
    // A frame that has not begun is one instruction before the first.
    if (offset < 0)
        return offset >= -2 && code->lines.first_line <= INT32_MAX ? code->lines.first_line : 0;
    return code->lines.bytes ? kp_python_line(&code->lines, (uint32_t)offset) : 0;
}

// From 3.13, what checks the result of an __init__ is a code object with no source.
static bool is_hidden(const struct code *code)
{
    return code->lines.first_line == 0 && strcmp(code->file, "__init__") == 0;
}

bool kp_python_codes_frame(struct kp_python_codes *codes, pid_t pid,
                           const struct kp_runtime_frame *call, struct kp_unwind_frame *frame)
{
    struct kp_script_functions *functions = &codes->functions;
    uint64_t place = kp_hash_add(key_of(call), call->position);
    const struct kp_map_entry *known = kp_map_find(&codes->places, place);
    if (known) {
        *frame = (struct kp_unwind_frame){
            known->number,
            {.module = functions->module, .flags = kp_location_flags_of(functions->kind)}};
        return known->number != HIDDEN;
    }
    const struct code *code =
        find_code(codes, &(struct memory){.layout = &codes->layout, .pid = pid}, call);
    if (!code) {
        *frame = kp_script_frame(functions, "[unknown]", NULL, 0);
        return true;
    }
    *frame = kp_script_frame(functions, code->name, code->file,
                             line_of(&codes->layout, code, call->position));
    kp_map_put(&codes->places, place)->number = is_hidden(code) ? HIDDEN : frame->ip;
    return !is_hidden(code);
}
