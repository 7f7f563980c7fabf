#include "runtime/luajit/splice.h"

#include "symbol/paths.h"

// A process may make code without end. Past this, all copies are dropped and made anew as needed.
#define MOST_COPIED_BYTES (64 << 20)

static void limit_copies(struct kp_luajit *luajit)
{
    if (luajit->protos.bytes + luajit->traces.bytes <= MOST_COPIED_BYTES)
        return;
    kp_lua_traces_free(&luajit->traces);
    kp_lua_protos_free(&luajit->protos);
    kp_map_free(&luajit->frames);
}

static void take_copies(struct kp_luajit *luajit, const struct kp_runtime_stack *stack)
{
    for (size_t i = 0; i < stack->captured_count; i++) {
        const struct kp_runtime_frame *frame = &stack->captured[i];
        if (frame->kind == LUAJIT_COPY && frame->detail)
            kp_lua_protos_take(&luajit->protos, stack->process.pid, frame,
                               stack->captured + stack->captured_count);
    }
}

// Where the walker stopped short of a trace, the unwinder has found its address.
static void locate_trace(const struct kp_runtime_stack *stack, uint64_t cframe,
                         struct kp_lua_trace_point *point)
{
    for (size_t i = 0; i < stack->frame_count && stack->frames[i].sp <= cframe; i++) {
        const struct kp_unwind_frame *frame = &stack->frames[i].frame;
        point->is_calling = frame->location.flags & KP_LOCATION_RETURN;
        point->address = frame->ip - point->is_calling;
    }
    point->code = NULL;
}

// Adds a captured call, or in its place those of the trace that it runs.
static void add_call(struct kp_luajit *luajit, const struct kp_runtime_frame *frame,
                     uint64_t cframe, struct kp_lua_trace_point *point)
{
    size_t first = luajit->calls.count;
    point->proto = frame->kind == LUAJIT_LUA_CALL
                       ? kp_lua_protos_get(&luajit->protos, point->pid, frame->code, frame->detail)
                       : NULL;
    if (!point->global || !point->proto ||
        !kp_lua_traces_calls(&luajit->traces, &luajit->protos, point, &luajit->calls))
        KP_VEC_PUSH(&luajit->calls,
                    (struct kp_lua_call){frame->kind, point->proto, frame->position, 0});
    for (size_t i = first; i < luajit->calls.count; i++)
        luajit->calls.items[i].cframe = cframe;
    point->global = 0;
}

// Fills the `calls`. False if some are missing.
static bool list_calls(struct kp_luajit *luajit, const struct kp_runtime_stack *stack)
{
    struct kp_lua_trace_point point = {.pid = stack->process.pid};
    uint64_t cframe = 0;
    bool has_all = stack->captured_count < KP_RUNTIME_FRAMES;
    luajit->calls.count = 0;
    for (size_t i = 0; i < stack->captured_count; i++) {
        const struct kp_runtime_frame *frame = &stack->captured[i];
        switch (frame->kind) {
        case LUAJIT_CFRAME:
            cframe = frame->code;
            break;
        case LUAJIT_IN_TRACE:
            point.address = frame->code;
            point.code = &frame->detail;
            point.is_calling = frame->position;
            if (!point.address)
                locate_trace(stack, cframe, &point);
            break;
        case LUAJIT_GLOBAL:
            point.global = frame->code;
            point.vmstate = (int32_t)frame->position;
            break;
        case LUAJIT_LUA_CALL:
        case LUAJIT_C_CALL:
            add_call(luajit, frame, cframe, &point);
            break;
        default:
            has_all &= frame->kind != LUAJIT_LOST;
        }
    }
    return has_all;
}

static struct kp_unwind_frame name_call(struct kp_luajit *luajit, const struct kp_lua_call *call,
                                        const struct kp_lua_call *caller)
{
    const char *name =
        caller && caller->proto ? kp_lua_callee_name(caller->proto, caller->position) : NULL;
    const struct kp_lua_proto *proto = call->proto;
    if (call->kind == LUAJIT_C_CALL)
        return name ? kp_script_frame(&luajit->c_functions, name, NULL, 0)
                    : (struct kp_unwind_frame){0};
    if (!proto)
        return kp_script_frame(&luajit->functions, name ? name : "[unknown]", NULL, 0);
    KP_AUTO_FREE char *place =
        name ? NULL
             : kp_format("%s:%u", proto->file[0] == '[' ? proto->file : kp_path_base(proto->file),
                         proto->head.firstline);
    return kp_script_frame(&luajit->functions, name ? name : place, proto->file,
                           kp_lua_line(proto, call->position));
}

static uint64_t hash_call(uint64_t hash, const struct kp_lua_call *call)
{
    return call
               ? kp_hash_add(kp_hash_add(hash, (uintptr_t)call->proto + call->kind), call->position)
               : hash;
}

// A function has the name by which its caller knows it. One in C that has none makes no frame.
static void put_call(struct kp_luajit *luajit, size_t index, kp_spliced_frames *out)
{
    const struct kp_lua_call *call = &luajit->calls.items[index];
    bool has_caller = index + 1 < luajit->calls.count && call[1].cframe == call->cframe;
    const struct kp_lua_call *caller = has_caller ? call + 1 : NULL;
    struct kp_map_entry *known = kp_map_put(&luajit->frames, hash_call(hash_call(0, call), caller));
    if (!known->number)
        known->number = name_call(luajit, call, caller).ip;
    const struct kp_script_functions *functions =
        call->kind == LUAJIT_C_CALL ? &luajit->c_functions : &luajit->functions;
    if (known->number)
        KP_VEC_PUSH(out, (struct kp_spliced_frame){
                             .frame = {known->number,
                                       {.module = functions->module,
                                        .flags = kp_location_flags_of(functions->kind)}}});
}

// Puts out the calls of the C frames from `start` to before `end`. Returns whether there were any.
static bool put_calls(struct kp_luajit *luajit, uint64_t start, uint64_t end,
                      kp_spliced_frames *out)
{
    size_t before = out->count;
    for (size_t i = 0; i < luajit->calls.count; i++) {
        if (luajit->calls.items[i].cframe - start < end - start)
            put_call(luajit, i, out);
    }
    return out->count > before;
}

void kp_luajit_splice(void *state, const struct kp_runtime_stack *stack, kp_spliced_frames *out)
{
    struct kp_luajit *luajit = state;
    limit_copies(luajit);
    take_copies(luajit, stack);
    bool has_all = list_calls(luajit, stack);
    uint64_t done = 0; // the C frames below this have been put out
    for (size_t i = 0; i < stack->frame_count; i++) {
        const struct kp_spliced_frame *frame = &stack->frames[i];
        // The interpreter and traces are the only code that runs in a C frame.
        bool is_last = i + 1 == stack->frame_count;
        uint64_t end = is_last ? UINT64_MAX : frame[1].sp;
        bool interprets =
            frame->frame.ip - luajit->process.interpreter < luajit->process.interpreter_size;
        if (is_last && !interprets)
            KP_VEC_PUSH(out, *frame);
        bool is_replaced = end > done && put_calls(luajit, done, end, out);
        done = KP_MAX(done, end);
        if (!is_replaced && (!is_last || interprets))
            KP_VEC_PUSH(out, *frame);
    }
    if (!has_all && !stack->is_cut)
        KP_VEC_PUSH(out, (struct kp_spliced_frame){.frame.location.flags = KP_LOCATION_TRUNCATED});
}
