// Reads a VM's layout from the tables that it exports for its Serviceability Agent (vmStructs.cpp),
// and then finds its code cache and its interpreter.
#include "runtime/hotspot/vm.h"

#include <stdio.h>

enum {
    MOST_ENTRIES = 4096,
    LARGEST_ENTRY = 128,
    LONGEST_NAME = 64,
    MOST_ATTEMPTS = 100,
    PAGE_BYTES = 4096,
    // The interpreter's buffer is cut down to within this of its code once that is complete.
    INTERPRETER_SLACK = 1024,
};

// A member that is wanted of the tables: a field's offset or address, or without one a type's size.
struct wanted {
    const char *type, *field;
    size_t offset, size; // in struct kp_hotspot
    int since, until;    // the versions that have it; 0 for any
};

#define MEMBER(path) offsetof(struct kp_hotspot, path), sizeof(((struct kp_hotspot *)0)->path)
#define HOST(name) MEMBER(at.name)
#define BOTH(name) MEMBER(process.at.name)
#define ALWAYS 0, 0
#define UNTIL(version) 0, version
#define SINCE(version) version, 0

static const struct wanted WANTED[] = {
    {"Abstract_VM_Version", "_vm_major_version", HOST(version), ALWAYS},
    {"CodeCache", "_heaps", HOST(heaps), ALWAYS},
    {"AbstractInterpreter", "_code", HOST(interpreter), ALWAYS},
    {"StubRoutines", "_call_stub_return_address", HOST(call_stub_return), ALWAYS},
    {"GrowableArrayBase", "_len", HOST(array_length), ALWAYS},
    {"GrowableArray<int>", "_data", HOST(array_data), ALWAYS},
    {"CodeHeap", "_memory", HOST(heap_memory), ALWAYS},
    {"CodeHeap", "_segmap", HOST(heap_segment_map), ALWAYS},
    {"CodeHeap", "_log2_segment_size", HOST(heap_segment_shift), ALWAYS},
    {"VirtualSpace", "_low_boundary", HOST(space_start), ALWAYS},
    {"VirtualSpace", "_high_boundary", HOST(space_end), ALWAYS},
    {"HeapBlock", NULL, BOTH(block_size), ALWAYS},
    {"HeapBlock::Header", "_used", HOST(block_used), ALWAYS},
    {"StubQueue", "_stub_buffer", HOST(queue_buffer), ALWAYS},
    {"StubQueue", "_buffer_limit", HOST(queue_limit), ALWAYS},
    {"StubQueue", "_queue_end", HOST(queue_end), ALWAYS},

    {"CodeBlob", NULL, BOTH(blob_size), ALWAYS},
    {"CodeBlob", "_name", BOTH(blob_name), ALWAYS},
    {"CodeBlob", "_header_size", BOTH(blob_header_size), ALWAYS},
    {"CodeBlob", "_frame_size", BOTH(blob_frame_size), ALWAYS},
    {"nmethod", NULL, BOTH(nmethod_size), ALWAYS},
    {"nmethod", "_compile_id", BOTH(compile_id), ALWAYS},
    {"nmethod", "_stub_offset", BOTH(stubs), ALWAYS},
    {"nmethod", "_orig_pc_offset", BOTH(original_pc), ALWAYS},
    {"nmethod", "_scopes_pcs_offset", BOTH(pcs), ALWAYS},
    {"PcDesc", NULL, BOTH(pc_size), ALWAYS},
    {"PcDesc", "_scope_decode_offset", BOTH(pc_scope), ALWAYS},

    {"CodeBlob", "_code_begin", BOTH(blob_code), UNTIL(21)},
    {"CompiledMethod", "_method", BOTH(method), UNTIL(21)},
    {"CompiledMethod", "_scopes_data_begin", BOTH(scopes), UNTIL(21)},
    {"CompiledMethod", "_deopt_handler_begin", BOTH(deopt), UNTIL(21)},
    {"CompiledMethod", "_deopt_mh_handler_begin", BOTH(deopt_method_handle), UNTIL(21)},
    {"nmethod", "_verified_entry_point", BOTH(verified_entry), UNTIL(21)},
    {"nmethod", "_metadata_offset", BOTH(metadata), UNTIL(21)},
    {"nmethod", "_dependencies_offset", BOTH(pcs_end), UNTIL(21)},

    {"CodeBlob", "_code_offset", BOTH(blob_code), SINCE(25)},
    {"CodeBlob", "_mutable_data", BOTH(mutable_data), SINCE(25)},
    {"CodeBlob", "_mutable_data_size", HOST(mutable_size), SINCE(25)},
    {"CodeBlob", "_relocation_size", BOTH(relocation_size), SINCE(25)},
    {"nmethod", "_method", BOTH(method), SINCE(25)},
    {"nmethod", "_scopes_data_offset", BOTH(scopes), SINCE(25)},
    {"nmethod", "_deopt_handler_offset", BOTH(deopt), SINCE(25)},
    {"nmethod", "_deopt_mh_handler_offset", BOTH(deopt_method_handle), SINCE(25)},
    {"nmethod", "_verified_entry_offset", BOTH(verified_entry), SINCE(25)},
    {"nmethod", "_immutable_data", BOTH(immutable), SINCE(25)},
    {"nmethod", "_immutable_data_size", HOST(immutable_size), SINCE(25)},

    {"Method", "_constMethod", BOTH(const_method), ALWAYS},
    {"ConstMethod", NULL, BOTH(const_method_size), ALWAYS},
    {"ConstMethod", "_constants", BOTH(constants), ALWAYS},
    {"ConstMethod", "_code_size", BOTH(code_size), ALWAYS},
    {"ConstMethod", "_constMethod_size", BOTH(method_words), ALWAYS},
    {"ConstMethod", "_name_index", BOTH(name_index), ALWAYS},
    {"ConstMethod", "_flags", BOTH(method_flags), UNTIL(17)},
    {"ConstMethod", "_flags._flags", BOTH(method_flags), SINCE(21)},
    {"ConstantPool", NULL, BOTH(pool_size), ALWAYS},
    {"ConstantPool", "_pool_holder", BOTH(pool_holder), ALWAYS},
    {"ConstantPool", "_source_file_name_index", BOTH(source_index), ALWAYS},
    {"Klass", "_name", BOTH(class_name), ALWAYS},
    {"Klass", "_class_loader_data", HOST(class_loader), ALWAYS},
    {"ClassLoaderData", "_next", HOST(next_loader), ALWAYS},
    {"ClassLoaderData", "_has_class_mirror_holder", HOST(is_for_one_class), ALWAYS},
    {"Universe", "_collectedHeap", HOST(java_heap), ALWAYS},
    {"CollectedHeap", "_total_collections", HOST(collections), ALWAYS},
    {"Symbol", "_length", BOTH(symbol_length), ALWAYS},
    {"Symbol", "_body", BOTH(symbol_body), ALWAYS},
};

void kp_hotspot_string(const struct kp_hotspot *vm, uint64_t address, char *text, size_t size)
{
    memset(text, 0, size);
    if (!kp_runtime_read(vm->pid, address, text, size - 1))
        kp_runtime_read(vm->pid, address, text,
                        KP_MIN(size - 1, PAGE_BYTES - address % PAGE_BYTES));
}

static uint64_t exported(const struct kp_hotspot *vm, const struct kp_mapping *mapping,
                         const char *name)
{
    char symbol[LONGEST_NAME];
    snprintf(symbol, sizeof(symbol), "gHotSpotVM%s", name);
    uint64_t vaddr = kp_runtime_export(mapping->module, symbol).vaddr;
    return vaddr ? kp_hotspot_number(vm, kp_runtime_address(mapping, vaddr), 8) : 0;
}

// One of the VM's arrays, with offsets in its entries.
struct table {
    uint64_t start, stride;
    uint64_t type, value;
    bool has_fields;
    uint64_t field, is_static, address;
};

static uint64_t word_at(const uint8_t *entry, uint64_t offset)
{
    uint64_t word = 0;
    if (offset <= LARGEST_ENTRY - sizeof(word))
        memcpy(&word, entry + offset, sizeof(word));
    return word;
}

static void read_table(struct kp_hotspot *vm, const struct table *table, bool *found)
{
    uint8_t entry[LARGEST_ENTRY] = {0};
    char type[LONGEST_NAME] = "", field[LONGEST_NAME];
    uint64_t type_address = 0;
    for (uint64_t n = 0; n < MOST_ENTRIES && table->stride && table->stride <= sizeof(entry); n++) {
        if (!kp_runtime_read(vm->pid, table->start + n * table->stride, entry, table->stride) ||
            !word_at(entry, table->type))
            return;
        if (type_address != word_at(entry, table->type)) {
            type_address = word_at(entry, table->type);
            kp_hotspot_string(vm, type_address, type, sizeof(type));
        }
        field[0] = '\0';
        for (size_t i = 0; i < KP_COUNT(WANTED); i++) {
            const struct wanted *wanted = &WANTED[i];
            if (!wanted->field == table->has_fields || strcmp(wanted->type, type) != 0)
                continue;
            if (wanted->field && !field[0])
                kp_hotspot_string(vm, word_at(entry, table->field), field, sizeof(field));
            if (wanted->field && strcmp(wanted->field, field) != 0)
                continue;
            bool is_static = wanted->field && (uint32_t)word_at(entry, table->is_static);
            uint64_t value = word_at(entry, is_static ? table->address : table->value);
            memcpy((char *)vm + wanted->offset, &value, wanted->size);
            found[i] = true;
        }
    }
}

static void read_tables(struct kp_hotspot *vm, const struct kp_mapping *mapping, bool *found)
{
    read_table(vm,
               &(struct table){.start = exported(vm, mapping, "Structs"),
                               .stride = exported(vm, mapping, "StructEntryArrayStride"),
                               .type = exported(vm, mapping, "StructEntryTypeNameOffset"),
                               .value = exported(vm, mapping, "StructEntryOffsetOffset"),
                               .has_fields = true,
                               .field = exported(vm, mapping, "StructEntryFieldNameOffset"),
                               .is_static = exported(vm, mapping, "StructEntryIsStaticOffset"),
                               .address = exported(vm, mapping, "StructEntryAddressOffset")},
               found);
    read_table(vm,
               &(struct table){.start = exported(vm, mapping, "Types"),
                               .stride = exported(vm, mapping, "TypeEntryArrayStride"),
                               .type = exported(vm, mapping, "TypeEntryTypeNameOffset"),
                               .value = exported(vm, mapping, "TypeEntrySizeOffset")},
               found);
}

static bool is_complete(const struct kp_hotspot *vm, const bool *found, int version)
{
    for (size_t i = 0; i < KP_COUNT(WANTED); i++) {
        if (!found[i] && version >= WANTED[i].since &&
            (!WANTED[i].until || version <= WANTED[i].until))
            return false;
    }
    return (version == 17 || version == 21 || version == 25) &&
           vm->process.at.nmethod_size < HOTSPOT_HEADER_BYTES;
}

static enum kp_attach_outcome read_layout(struct kp_hotspot *vm, const struct kp_mapping *mapping)
{
    // A VM may take long to start, as when it touches all of its heap.
    uint64_t queue;
    if (vm->at.interpreter && kp_runtime_read(vm->pid, vm->at.interpreter, &queue, sizeof(queue)) &&
        !queue)
        return KP_ATTACH_LATER;
    bool found[KP_COUNT(WANTED)] = {false};
    read_tables(vm, mapping, found);
    // The tables are whole only once the library has been relocated and its constructors have run.
    bool has_started = kp_hotspot_number(vm, vm->at.interpreter, 8);
    int version = (int)kp_hotspot_number(vm, vm->at.version, 2);
    if (!has_started)
        return ++vm->attempts < MOST_ATTEMPTS ? KP_ATTACH_LATER : KP_ATTACH_NEVER;
    if (is_complete(vm, found, version)) {
        vm->version = version;
        vm->process.at.has_offsets = version >= 25;
        vm->process.at.least_byte = kp_java_least_byte(version);
        return KP_ATTACH_DONE;
    }
    // Up to Java 8, which had one code heap, HotSpot had version numbers of its own.
    char name[LONGEST_NAME] = "Java 8 or earlier";
    if (vm->at.heaps)
        snprintf(name, sizeof(name), "Java %d", version);
    kp_runtime_warn_unknown(name, "Java 17, 21 and 25");
    return KP_ATTACH_NEVER;
}

static bool find_heaps(struct kp_hotspot *vm)
{
    const struct kp_hotspot_layout *at = &vm->at;
    struct hotspot_process *process = &vm->process;
    uint64_t array = kp_hotspot_number(vm, at->heaps, 8);
    uint64_t count = kp_hotspot_number(vm, array + at->array_length, 4);
    uint64_t items = kp_hotspot_number(vm, array + at->array_data, 8);
    process->code_start = UINT64_MAX;
    process->code_end = 0;
    for (uint64_t i = 0; i < KP_MIN(count, (uint64_t)HOTSPOT_HEAPS); i++) {
        uint64_t heap = kp_hotspot_number(vm, items + 8 * i, 8);
        process->heaps[i] = (struct hotspot_heap){
            kp_hotspot_number(vm, heap + at->heap_memory + at->space_start, 8),
            kp_hotspot_number(vm, heap + at->heap_memory + at->space_end, 8),
            kp_hotspot_number(vm, heap + at->heap_segment_map + at->space_start, 8)};
        process->segment_shift = kp_hotspot_number(vm, heap + at->heap_segment_shift, 4);
        process->code_start = KP_MIN(process->code_start, process->heaps[i].start);
        process->code_end = KP_MAX(process->code_end, process->heaps[i].end);
    }
    return process->code_start && process->code_start < process->code_end;
}

static bool find_interpreter(struct kp_hotspot *vm)
{
    struct hotspot_process *process = &vm->process;
    uint64_t queue = kp_hotspot_number(vm, vm->at.interpreter, 8);
    uint64_t limit = kp_hotspot_number(vm, queue + vm->at.queue_limit, 4);
    uint64_t used = kp_hotspot_number(vm, queue + vm->at.queue_end, 4);
    process->interpreter_start = kp_hotspot_number(vm, queue + vm->at.queue_buffer, 8);
    process->interpreter_end = process->interpreter_start + used;
    process->call_stub_return = kp_hotspot_number(vm, vm->at.call_stub_return, 8);
    return used && limit - used < INTERPRETER_SLACK && process->call_stub_return;
}

enum kp_attach_outcome kp_hotspot_describe(struct kp_hotspot *vm, const struct kp_mapping *mapping)
{
    enum kp_attach_outcome outcome = vm->version ? KP_ATTACH_DONE : read_layout(vm, mapping);
    if (outcome != KP_ATTACH_DONE)
        return outcome;
    if (!find_interpreter(vm) || !find_heaps(vm))
        return KP_ATTACH_LATER;
    vm->process.collections = kp_hotspot_number(vm, vm->at.java_heap, 8) + vm->at.collections;
    return KP_ATTACH_DONE;
}
