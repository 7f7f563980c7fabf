// Recognises LuaJIT, and finds its interpreter. All of that comes from its file, which may be
// stripped, and whose version number says little: 2.1.0-beta3 stood for six years of changes.
#include "runtime/luajit/luajit.h"

#include "runtime/luajit/layouts.h"
#include "runtime/luajit/splice.h"
#include "symbol/cfi/cfi.h"
#include "symbol/names.h"
#include "symbol/object/object.h"
#include "symbol/paths.h"
#include "symbol/script_path.h"

// The interpreter is one function to CFI, of about twice this size.
#define LEAST_INTERPRETER_BYTES 8192

// What tells the interpreter of a known version, and the C frame that it then has (lj_frame.h).
struct build {
    uint32_t first_instruction; // of ISLT, which loads a 64-bit slot
    unsigned cfa_register;
    int32_t cfa_offset;
    struct luajit_process layout;
};

#ifdef __x86_64__
static const struct build BUILD = {0xca1c8b4c, 7, 80, LUAJIT_CFRAME_X86_64};
#else
static const struct build BUILD = {0xf87b7a60, 29, 16, LUAJIT_CFRAME_ARM64};
#endif

// Any program may have it linked in, but of libraries only those with Lua in their names are read.
static bool recognises(struct kp_module *module)
{
    const char *path = kp_module_path(module), *name = kp_path_base(path);
    if (path[0] != '/' || (strstr(name, ".so") && !strcasestr(name, "lua")))
        return false;
    return kp_runtime_export(module, "luaJIT_setmode").vaddr;
}

static bool is_interpreter(struct kp_module *module, uint64_t start, const struct build *build)
{
    const struct kp_cfi_rules *rules = kp_cfi_find(kp_cfi_of(module), start);
    uint32_t code[2]; // the first may be a landing pad
    return rules && rules->cfa.base == build->cfa_register &&
           rules->cfa.offset == build->cfa_offset &&
           kp_module_read(module, start, code, sizeof(code)) &&
           (code[0] == build->first_instruction || code[1] == build->first_instruction);
}

static bool find_interpreter(const struct kp_mapping *mapping, struct luajit_process *process)
{
    struct kp_cfi *cfi = kp_cfi_of(mapping->module);
    for (uint64_t address = mapping->start; cfi && address < mapping->end;
         address += LEAST_INTERPRETER_BYTES) {
        uint64_t start, end;
        if (!kp_cfi_function(cfi, address - mapping->bias, &start, &end) ||
            end - start < LEAST_INTERPRETER_BYTES ||
            !is_interpreter(mapping->module, start, &BUILD))
            continue;
        *process = BUILD.layout;
        process->interpreter = start + mapping->bias;
        process->interpreter_size = end - start;
        return true;
    }
    return false;
}

static enum kp_attach_outcome attach(const struct kp_runtime_view *view,
                                     const struct kp_mapping *mapping, void *data, void **state)
{
    struct luajit_process process;
    if (!find_interpreter(mapping, &process)) {
        bool is_2_1 = kp_runtime_export(mapping->module, "luaJIT_profile_start").vaddr;
        KP_AUTO_FREE char *version = kp_format("LuaJIT %s in %s", is_2_1 ? "2.1" : "2.0",
                                               kp_path_base(kp_module_path(mapping->module)));
        kp_runtime_warn_unknown(version, "LuaJIT 2.1 since 2021, with 64-bit references,");
        return KP_ATTACH_NEVER;
    }
    memcpy(data, &process, sizeof(process));
    struct kp_luajit *luajit = *state = KP_NEW(struct kp_luajit);
    *luajit = (struct kp_luajit){
        .process = process,
        .functions = {.kind = KP_CODE_LUA, .module_name = "[lua]"},
        .c_functions = {.kind = KP_CODE_NATIVE, .module_name = KP_LUA_STUB_MODULE},
    };
    kp_script_functions_place(&luajit->functions, view->pid);
    return KP_ATTACH_DONE;
}

// The hook has searched the part of the stack that it could not walk, and captured its C frames.
static enum kp_foreign_step step(void *state, struct kp_foreign_frame *frame)
{
    const struct luajit_process *process = &((struct kp_luajit *)state)->process;
    bool interprets = frame->pc - process->interpreter < process->interpreter_size;
    if (frame->has_file && !interprets)
        return KP_FOREIGN_NOT_MINE;
    uint64_t distance = LUAJIT_TRACE_BYTES, thread = 0;
    bool is_in_trace = false;
    kp_cfi_load(frame->stack, frame->sp + LUAJIT_CFRAME_THREAD, &thread);
    for (size_t i = 0; i < frame->captured_count; i++) {
        const struct kp_runtime_frame *each = &frame->captured[i];
        if (each->runtime != KP_RUNTIME_LUAJIT)
            continue;
        is_in_trace |= each->kind == LUAJIT_IN_TRACE;
        if (each->kind == LUAJIT_THREAD_FOUND && interprets && each->detail == thread)
            distance = 0;
        else if (each->kind == LUAJIT_THREAD_FOUND || each->kind == LUAJIT_CFRAME)
            distance = KP_MIN(distance, each->code - frame->sp);
    }
    // The interpreter's CFI is right, except where it leaves a trace.
    if (distance == LUAJIT_TRACE_BYTES ||
        (interprets ? distance == 0 || !frame->is_calling : !is_in_trace))
        return KP_FOREIGN_NOT_MINE;
    frame->sp += distance + process->cframe_size;
    return kp_cfi_load(frame->stack, frame->sp - 8, &frame->pc) &&
                   kp_cfi_load(frame->stack, frame->sp - 16, &frame->fp)
               ? KP_FOREIGN_MOVED
               : KP_FOREIGN_STUCK;
}

static void detach(void *state)
{
    struct kp_luajit *luajit = state;
    kp_lua_traces_free(&luajit->traces);
    kp_lua_protos_free(&luajit->protos);
    kp_script_functions_free(&luajit->functions);
    kp_script_functions_free(&luajit->c_functions);
    kp_map_free(&luajit->frames);
    KP_VEC_FREE(&luajit->calls);
    free(luajit);
}

const struct kp_runtime kp_luajit_runtime = {
    .id = KP_RUNTIME_LUAJIT,
    .recognises = recognises,
    .attach = attach,
    .is_known_by_file = true,
    .step = step,
    .splice = kp_luajit_splice,
    .detach = detach,
};
