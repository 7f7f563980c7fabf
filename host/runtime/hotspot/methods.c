// The names and lines of Java's methods, copied from the VM when each is first seen.
#include "base/clock.h"
#include "runtime/hotspot/vm.h"

enum {
    LARGEST_LINE_TABLE = 1 << 17,
    BUILT_IN_LOADERS = 3,
};

struct kp_java_method {
    char *name;
    char *file; // may be NULL
    void *lines;
    size_t lines_size;
    uint64_t since_ns;    // the earliest time at which it is known to have been at its address
    struct kp_map frames; // their offsets, by bytecode index
};

// `text` is a part of a method, and a longer one is cut. False if it is empty.
static bool read_symbol(const struct kp_hotspot *vm, uint64_t pointer, char *text)
{
    uint64_t symbol = kp_hotspot_number(vm, pointer, 8);
    size_t length = kp_hotspot_number(vm, symbol + vm->process.at.symbol_length, 2);
    length = KP_MIN(length, (size_t)HOTSPOT_MOST_COPIED);
    text[length] = '\0';
    return kp_runtime_read(vm->pid, symbol + vm->process.at.symbol_body, text, length) && text[0];
}

// The Symbol of a constant pool whose index is stored at that address.
static bool read_constant(const struct kp_hotspot *vm, uint64_t pool, uint64_t index_address,
                          char *text)
{
    uint64_t index = kp_hotspot_number(vm, index_address, 2);
    return index && read_symbol(vm, pool + vm->process.at.pool_size + 8 * index, text);
}

// The name is as in a Java stack trace. The file is below the directories of its package.
static void name_method(struct kp_java_method *method, const struct kp_java_parts *parts)
{
    const char *class = parts->bytes[HOTSPOT_PART_CLASS], *file = parts->bytes[HOTSPOT_PART_FILE];
    method->name = kp_format("%s.%s", class, parts->bytes[HOTSPOT_PART_NAME]);
    for (char *slash = method->name; (slash = strchr(slash, '/'));)
        *slash = '.';
    const char *slash = strrchr(class, '/');
    if (file[0])
        method->file = kp_format("%.*s%s", slash ? (int)(slash + 1 - class) : 0, class, file);
}

static bool read_names(const struct kp_hotspot *vm, uint64_t body, struct kp_java_method *method)
{
    const struct hotspot_layout *at = &vm->process.at;
    struct kp_java_parts parts;
    uint64_t pool = kp_hotspot_number(vm, body + at->constants, 8);
    uint64_t holder = kp_hotspot_number(vm, pool + at->pool_holder, 8);
    if (!read_symbol(vm, holder + at->class_name, parts.bytes[HOTSPOT_PART_CLASS]) ||
        !read_constant(vm, pool, body + at->name_index, parts.bytes[HOTSPOT_PART_NAME]))
        return false;
    if (!read_constant(vm, pool, pool + at->source_index, parts.bytes[HOTSPOT_PART_FILE]))
        parts.bytes[HOTSPOT_PART_FILE][0] = '\0';
    name_method(method, &parts);
    return true;
}

// The table follows the bytecode, which follows the ConstMethod.
static void read_lines(const struct kp_hotspot *vm, uint64_t body, struct kp_java_method *method)
{
    const struct hotspot_layout *at = &vm->process.at;
    uint64_t start = at->const_method_size + kp_hotspot_number(vm, body + at->code_size, 2);
    uint64_t end = 8 * kp_hotspot_number(vm, body + at->method_words, 4);
    if (!(kp_hotspot_number(vm, body + at->method_flags, 1) & HOTSPOT_HAS_LINE_TABLE) ||
        end <= start)
        return;
    size_t size = KP_MIN(end - start, (uint64_t)LARGEST_LINE_TABLE);
    method->lines = kp_alloc(size, 1);
    method->lines_size = kp_runtime_read(vm->pid, body + start, method->lines, size) ? size : 0;
}

// The boot, platform and application loaders never unload a class. They end the VM's list of
// loaders, which has the newest first.
static bool is_permanent(const struct kp_hotspot *vm, uint64_t body)
{
    uint64_t pool = kp_hotspot_number(vm, body + vm->process.at.constants, 8);
    uint64_t holder = kp_hotspot_number(vm, pool + vm->process.at.pool_holder, 8);
    uint64_t loader = kp_hotspot_number(vm, holder + vm->at.class_loader, 8);
    if (kp_hotspot_number(vm, loader + vm->at.is_for_one_class, 1))
        return false;
    for (int i = 0; loader && i < BUILT_IN_LOADERS; i++)
        loader = kp_hotspot_number(vm, loader + vm->at.next_loader, 8);
    return !loader;
}

static void free_method(struct kp_java_method *method)
{
    free(method->name);
    free(method->file);
    free(method->lines);
    kp_map_free(&method->frames);
    free(method);
}

static void keep(struct kp_hotspot *vm, uint64_t key, struct kp_java_method *method)
{
    vm->cached_bytes += sizeof(*method) + 2 * strlen(method->name) + method->lines_size;
    kp_map_put(&vm->methods, key)->pointer = method;
}

struct kp_java_method *kp_hotspot_method(struct kp_hotspot *vm, uint64_t address, uint64_t identity)
{
    uint64_t key = kp_hash_add(identity, address);
    struct kp_java_method *method = kp_map_get(&vm->methods, key);
    if (method || !identity)
        return method;
    uint64_t body = kp_hotspot_number(vm, address + vm->process.at.const_method, 8);
    if (!body)
        return NULL;
    method = KP_NEW(struct kp_java_method);
    bool has_names = read_names(vm, body, method);
    read_lines(vm, body, method);
    method->since_ns = is_permanent(vm, body) ? 0 : kp_now_ns();
    // Its class may have been unloaded, before or meanwhile.
    if (!has_names || kp_hotspot_identity(vm, address) != identity) {
        free_method(method);
        return NULL;
    }
    vm->has_learned = true;
    keep(vm, key, method);
    return method;
}

void kp_hotspot_take_method(struct kp_hotspot *vm, uint64_t address, uint64_t identity,
                            const struct kp_java_parts *parts, uint64_t time_ns)
{
    if (!parts->bytes[HOTSPOT_PART_CLASS][0] || !parts->bytes[HOTSPOT_PART_NAME][0])
        return;
    struct kp_java_method *method = KP_NEW(struct kp_java_method);
    name_method(method, parts);
    method->lines = kp_alloc(parts->lines_size + 1, 1);
    method->lines_size = parts->lines_size;
    memcpy(method->lines, parts->bytes[HOTSPOT_PART_LINES], parts->lines_size);
    method->since_ns = time_ns;
    keep(vm, kp_hash_add(identity, address), method);
}

void kp_hotspot_note_seen(struct kp_java_method *method, uint64_t time_ns)
{
    method->since_ns = KP_MIN(method->since_ns, time_ns);
}

bool kp_hotspot_was_there(const struct kp_java_method *method, uint64_t time_ns)
{
    return method->since_ns <= time_ns;
}

struct kp_unwind_frame kp_hotspot_frame(struct kp_hotspot *vm, struct kp_java_method *method,
                                        int64_t bytecode_index)
{
    struct kp_map_entry *known = kp_map_put(&method->frames, (uint64_t)bytecode_index);
    if (!known->number) {
        struct kp_bytes table = {method->lines, method->lines_size};
        uint32_t line =
            bytecode_index < 0 ? 0 : kp_java_line_at(table, vm->version, (uint32_t)bytecode_index);
        known->number = kp_script_frame(&vm->java, method->name, method->file, line).ip;
        vm->cached_bytes += KP_HOTSPOT_ENTRY_BYTES;
    }
    return (struct kp_unwind_frame){
        known->number, {.module = vm->java.module, .flags = kp_location_flags_of(KP_CODE_JAVA)}};
}

void kp_hotspot_forget_methods(struct kp_hotspot *vm)
{
    for (struct kp_map_entry *entry = NULL; (entry = kp_map_next(&vm->methods, entry));)
        free_method(entry->pointer);
    kp_map_free(&vm->methods);
}
