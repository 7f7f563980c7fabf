// Each frame in the code cache is one of the walker's native frames. Here it is replaced by the
// methods that it stands for, or by the name of its stub.
#include "runtime/hotspot/hotspot.h"

#include "base/clock.h"
#include "runtime/hotspot/vm.h"
#include "symbol/names.h"
#include "symbol/object/object.h"
#include "symbol/paths.h"
#include "symbol/script_path.h"

#define MOST_CACHED_BYTES (64 << 20)
#define LONGEST_STUB_NAME 96
// In a dump that is older, only the return address of a call shows that the code is the same.
#define FRESH_NS (500 * KP_NS_PER_MS)

_Static_assert(sizeof(struct hotspot_process) <= KP_RUNTIME_DATA_WORDS * sizeof(uint64_t), "data");

static bool recognises(struct kp_module *module)
{
    static const char NAME[] = "libjvm.so";
    return strncmp(kp_path_base(kp_module_path(module)), NAME, strlen(NAME)) == 0 &&
           kp_runtime_export(module, "gHotSpotVMStructs").vaddr;
}

static enum kp_attach_outcome attach(const struct kp_runtime_view *process,
                                     const struct kp_mapping *mapping, void *data, void **state)
{
    struct kp_hotspot *vm = *state;
    if (!vm) {
        *state = vm = KP_NEW(struct kp_hotspot);
        vm->pid = process->pid;
        vm->library = kp_module_retain(mapping->module);
        vm->library_bias = kp_runtime_address(mapping, 0);
        vm->java = (struct kp_script_functions){.kind = KP_CODE_JAVA, .module_name = "[java]"};
        vm->stubs =
            (struct kp_script_functions){.kind = KP_CODE_NATIVE, .module_name = KP_JVM_STUB_MODULE};
        kp_script_functions_place(&vm->java, process->pid);
    }
    enum kp_attach_outcome outcome = kp_hotspot_describe(vm, mapping);
    memcpy(data, &vm->process, sizeof(vm->process));
    return outcome;
}

static struct kp_unwind_frame name_stub(struct kp_hotspot *vm, uint64_t address)
{
    const struct kp_map_entry *known = kp_map_find(&vm->stub_names, address);
    if (known)
        return (struct kp_unwind_frame){known->number, {.module = vm->stubs.module}};
    char name[LONGEST_STUB_NAME];
    kp_hotspot_string(vm, address, name, sizeof(name));
    // Most are constants of the library, which outlasts the VM.
    uint64_t offset;
    if (!name[0] && kp_module_offset(vm->library, address - vm->library_bias, &offset))
        kp_module_read(vm->library, offset, name, sizeof(name) - 1);
    struct kp_unwind_frame frame = kp_script_frame(&vm->stubs, name[0] ? name : "[stub]", NULL, 0);
    kp_map_put(&vm->stub_names, address)->number = frame.ip;
    return frame;
}

// The walker identifies a frame's code as it takes the stack. A frame of a dump is identified by
// the code that is there later, which may be newer.
struct evidence {
    uint64_t time_ns;
    bool has_same_classes; // none can have been unloaded since then
    bool must_be_call;     // as for kp_hotspot_add_compiled
    bool is_of_walker;
};

static bool add_methods(struct kp_hotspot *vm, const struct kp_runtime_frame *captured,
                        struct kp_spliced_frame frame, struct evidence evidence,
                        kp_spliced_frames *out)
{
    bool is_compiled = captured->kind == HOTSPOT_COMPILED;
    struct kp_java_method *method = is_compiled
                                        ? kp_hotspot_compiled_method(vm, captured)
                                        : kp_hotspot_method(vm, captured->code, captured->detail);
    if (method && evidence.has_same_classes)
        kp_hotspot_note_seen(method, evidence.time_ns);
    if (!method || !kp_hotspot_was_there(method, evidence.time_ns))
        return false;
    if (is_compiled)
        return kp_hotspot_add_compiled(vm, captured, &frame, evidence.must_be_call, out);
    frame.frame = kp_hotspot_frame(vm, method, (uint16_t)captured->position);
    KP_VEC_PUSH(out, frame);
    return true;
}

static bool is_method(const struct kp_runtime_frame *captured)
{
    return captured->kind == HOTSPOT_COMPILED || captured->kind == HOTSPOT_INTERPRETED;
}

static void add(struct kp_hotspot *vm, const struct kp_runtime_frame *captured,
                struct kp_spliced_frame frame, struct evidence evidence, kp_spliced_frames *out)
{
    if (is_method(captured) && add_methods(vm, captured, frame, evidence, out))
        return;
    if (captured->kind == HOTSPOT_COMPILED && evidence.is_of_walker &&
        kp_hotspot_add_outlined(vm, captured, frame, out))
        return;
    if (captured->kind == HOTSPOT_STUB)
        frame.frame = name_stub(vm, captured->detail);
    else if (captured->kind == HOTSPOT_CALL_STUB)
        frame.frame = kp_script_frame(&vm->stubs, "call_stub", NULL, 0);
    else if (captured->kind == HOTSPOT_INTERPRETER)
        frame.frame = kp_script_frame(&vm->stubs, "Interpreter", NULL, 0);
    else
        frame.frame = kp_script_frame(&vm->java, "[unknown Java method]", NULL, 0);
    KP_VEC_PUSH(out, frame);
}

// The interpreter steps past a monitorenter before it takes the lock, so a thread that waits at
// `synchronized` seems to be at the block's first statement. Symbols are read only if that is on
// another line, and the thread has left the VM's code, as it does to sleep.
static bool waits_to_enter(struct kp_hotspot *vm, const struct kp_runtime_stack *stack, size_t nth,
                           const struct kp_runtime_frame *captured)
{
    static const char NAME[] = "InterpreterRuntime::monitorenter";
    uint16_t position = (uint16_t)captured->position;
    if (captured->kind != HOTSPOT_INTERPRETED || position == 0 || nth == 0)
        return false;
    const struct kp_unwind_frame *callee = &stack->frames[nth - 1].frame;
    if (callee->location.module != vm->library ||
        stack->frames[0].frame.location.module == vm->library)
        return false;
    struct kp_java_method *method = kp_hotspot_method(vm, captured->code, captured->detail);
    if (!method ||
        kp_hotspot_frame(vm, method, position).ip == kp_hotspot_frame(vm, method, position - 1).ip)
        return false;
    const char *name = kp_module_function(vm->library, callee->ip - callee->location.bias - 1);
    return name && strncmp(name, NAME, strlen(NAME)) == 0;
}

// What stands for a native frame, if anything, in a list that is in their order. `*next` moves on.
static const struct kp_runtime_frame *take(const struct kp_runtime_frame *frames, size_t count,
                                           size_t *next, const struct kp_spliced_frame *native)
{
    if (kp_location_is_script(native->frame.location))
        return NULL;
    uint32_t index = native->index;
    while (*next < count && frames[*next].native < index)
        ++*next;
    return *next < count && frames[*next].native == index ? &frames[(*next)++] : NULL;
}

static void splice(void *state, const struct kp_runtime_stack *stack, kp_spliced_frames *out)
{
    struct kp_hotspot *vm = state;
    if (vm->cached_bytes > MOST_CACHED_BYTES)
        kp_hotspot_forget(vm);
    size_t count = 0;
    while (count < stack->captured_count && stack->captured[count].kind < HOTSPOT_COLLECTIONS)
        count++;
    uint64_t collections = 0;
    if (count < stack->captured_count) {
        const struct kp_runtime_frame *rest = &stack->captured[count];
        collections = rest->kind == HOTSPOT_COLLECTIONS ? rest->detail : 0;
        kp_hotspot_learn(vm, rest, stack->captured + stack->captured_count, stack->time_ns);
    }
    // Only a collection unloads classes.
    uint32_t collections_now = 0;
    bool is_alive = vm->stepped.count && kp_runtime_read(vm->pid, vm->process.collections,
                                                         &collections_now, sizeof(collections_now));
    // What is recalled of a VM that has ended is sure only for methods that were always there.
    struct evidence late = {is_alive ? stack->time_ns : 0,
                            is_alive && collections_now == collections, false, false};
    bool is_old = vm->stepped.count && kp_now_ns() > stack->time_ns + FRESH_NS;

    bool calls_java = false;
    size_t next_captured = 0, next_scouted = 0, next_stepped = 0;
    for (size_t i = 0; i < stack->frame_count; i++) {
        const struct kp_spliced_frame *frame = &stack->frames[i];
        struct evidence evidence = {stack->time_ns, true, false, true};
        const struct kp_runtime_frame *own = take(stack->captured, count, &next_captured, frame);
        if (!own)
            own = take(vm->scouted.items, vm->scouted.count, &next_scouted, frame);
        if (!own) {
            own = take(vm->stepped.items, vm->stepped.count, &next_stepped, frame);
            evidence = late;
            evidence.must_be_call = is_old || calls_java;
        }
        if (own) {
            struct kp_runtime_frame placed = *own;
            placed.position -= waits_to_enter(vm, stack, i, own);
            add(vm, &placed, *frame, evidence, out);
        } else {
            KP_VEC_PUSH(out, *frame);
        }
        calls_java = own && is_method(own);
    }
    vm->scouted.count = vm->stepped.count = 0;
    *stack->has_learned |= vm->has_learned;
    vm->has_learned = false;
}

static void detach(void *state)
{
    struct kp_hotspot *vm = state;
    kp_hotspot_forget(vm);
    kp_map_free(&vm->stub_names);
    kp_map_free(&vm->remembered);
    KP_VEC_FREE(&vm->scouted);
    KP_VEC_FREE(&vm->stepped);
    kp_module_release(vm->library);
    kp_script_functions_free(&vm->java);
    kp_script_functions_free(&vm->stubs);
    free(vm);
}

const struct kp_runtime kp_hotspot_runtime = {
    .id = KP_RUNTIME_HOTSPOT,
    .recognises = recognises,
    .attach = attach,
    .step = kp_hotspot_step,
    .splice = splice,
    .detach = detach,
};
