// Each native frame of the dispatch loop runs a group of Python's frames. From 3.11 a group ends
// with an address within that native frame, which so is known for certain. Before, each group is
// one frame, and they are paired with the loop's frames in order.
#include "runtime/python/splice.h"

#define MOST_LOOP_CALLERS 4096

struct splicer {
    struct kp_python *python;
    const struct kp_runtime_stack *stack;
    kp_spliced_frames *out;
    // The calls and entries that are yet to be put out.
    size_t next;
    size_t end;
};

// 0 if it is not known.
static uint64_t frame_bytes(const struct kp_runtime_stack *stack, size_t index)
{
    const struct kp_spliced_frame *frame = &stack->frames[index];
    bool is_known = index + 1 < stack->frame_count && frame->sp && frame[1].sp > frame->sp;
    return is_known ? frame[1].sp - frame->sp : 0;
}

// A compiler moves the rarely run parts of the loop elsewhere, where a stripped file has no symbol
// for them. They are known by having the loop's size of frame and one of its callers.
static bool is_loop(struct kp_python *python, const struct kp_runtime_stack *stack, size_t index)
{
    const struct kp_spliced_frame *frame = &stack->frames[index];
    if (frame->frame.location.module != python->module)
        return false;
    uint64_t address = frame->frame.ip - (frame->frame.location.flags & KP_LOCATION_RETURN ? 1 : 0);
    uint64_t bytes = frame_bytes(stack, index);
    if (address - python->loop_start >= python->loop_size)
        return bytes && bytes == python->loop_frame_bytes &&
               kp_map_find(&python->loop_callers, frame[1].frame.ip);
    if (bytes && index > 0 && python->loop_callers.count < MOST_LOOP_CALLERS) {
        python->loop_frame_bytes = bytes;
        kp_map_put(&python->loop_callers, frame[1].frame.ip);
    }
    return true;
}

static void add(struct splicer *splicer, struct kp_unwind_frame frame)
{
    KP_VEC_PUSH(splicer->out, (struct kp_spliced_frame){.frame = frame});
}

static void add_mark(struct splicer *splicer, const char *name)
{
    add(splicer, kp_script_frame(&splicer->python->marks, name, NULL, 0));
}

// Puts out what was captured before `end`. Returns whether that made any frame.
static bool add_calls(struct splicer *splicer, size_t end)
{
    size_t before = splicer->out->count;
    for (; splicer->next < end; splicer->next++) {
        const struct kp_runtime_frame *call = &splicer->stack->captured[splicer->next];
        struct kp_unwind_frame frame;
        if (call->kind == PYTHON_CALL &&
            kp_python_codes_frame(&splicer->python->codes, splicer->stack->process.pid, call,
                                  &frame))
            add(splicer, frame);
    }
    return splicer->out->count > before;
}

// The index of the entry that ends the next group, or `end`.
static size_t next_entry(const struct splicer *splicer)
{
    size_t index = splicer->next;
    while (index < splicer->end && splicer->stack->captured[index].kind != PYTHON_ENTRY)
        index++;
    return index;
}

static void splice_by_address(struct splicer *splicer)
{
    const struct kp_runtime_stack *stack = splicer->stack;
    size_t entry = next_entry(splicer);
    for (size_t i = 0; i < stack->frame_count; i++) {
        const struct kp_spliced_frame *frame = &stack->frames[i];
        uint64_t bytes = frame_bytes(stack, i);
        bool runs_group = bytes && entry < splicer->end
                              ? stack->captured[entry].code - frame->sp < bytes
                              : is_loop(splicer->python, stack, i);
        bool is_replaced = false;
        if (runs_group) {
            is_replaced = add_calls(splicer, KP_MIN(entry + 1, splicer->end)) &&
                          frame->frame.location.module == splicer->python->module;
            entry = next_entry(splicer);
        }
        if (!is_replaced)
            KP_VEC_PUSH(splicer->out, *frame);
    }
}

// The innermost loop may not have linked its frame yet, so a whole stack is paired from the
// outside.
static void splice_in_order(struct splicer *splicer, bool has_all_calls)
{
    const struct kp_runtime_stack *stack = splicer->stack;
    size_t loops = 0;
    for (size_t i = stack->frame_count; i-- > 0;)
        loops += is_loop(splicer->python, stack, i);
    bool from_outside = has_all_calls && !stack->is_cut;
    for (size_t i = 0; i < stack->frame_count; i++) {
        bool is_replaced = false;
        if (loops > 0 && is_loop(splicer->python, stack, i)) {
            loops--;
            size_t end = from_outside ? splicer->end - KP_MIN(loops, splicer->end)
                                      : KP_MIN(splicer->next + 1, splicer->end);
            is_replaced = add_calls(splicer, end);
        }
        if (!is_replaced)
            KP_VEC_PUSH(splicer->out, stack->frames[i]);
    }
}

void kp_python_splice(void *state, const struct kp_runtime_stack *stack, kp_spliced_frames *out)
{
    struct splicer splicer = {.python = state, .stack = stack, .out = out};
    kp_python_codes_learn(&splicer.python->codes, stack);
    while (splicer.end < stack->captured_count && stack->captured[splicer.end].kind != PYTHON_COPY)
        splicer.end++;
    if (splicer.end > 0 && stack->captured[0].kind == PYTHON_GIL_WAIT) {
        add_mark(&splicer, "[waiting for the GIL]");
        splicer.next++;
    }
    bool has_all_calls = splicer.end < KP_RUNTIME_FRAMES;
    if (splicer.python->codes.layout.minor >= 11)
        splice_by_address(&splicer);
    else
        splice_in_order(&splicer, has_all_calls);
    // The native stack was cut before these.
    add_calls(&splicer, splicer.end);
    if (!has_all_calls && !stack->is_cut)
        add(&splicer, (struct kp_unwind_frame){.location.flags = KP_LOCATION_TRUNCATED});
}
