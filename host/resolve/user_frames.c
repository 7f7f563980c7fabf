#include "resolve/user_frames.h"

#include "unwind/teacher.h"

static struct kp_unwind_input input_of(struct kp_resolver *resolver, const struct kp_raw_stack *raw)
{
    static const struct kp_stack_dump NO_DUMP;
    const struct kp_stack_dump *dump = raw->dump ? raw->dump : &NO_DUMP;
    return (struct kp_unwind_input){
        .arch = resolver->arch,
        .register_abi = dump->register_abi,
        .register_mask = dump->register_mask,
        .registers = dump->registers,
        .dump = dump->bytes,
        .dump_size = dump->size,
        .dump_limit = dump->limit,
        .red_zone = dump->red_zone,
        .interrupted = dump->interrupted,
        .chain = raw->user.items,
        .chain_count = raw->user.count,
        .chain_is_full = raw->user_is_cut,
        .locate = kp_resolver_find_code,
        .context = resolver,
    };
}

// Learns which module the walker means by its key for a file, where both have it at one offset.
static void identify_file(struct kp_resolver *resolver, const struct kp_stack_walk *walk)
{
    struct kp_code_region region;
    if (walk->unknown.file && kp_resolver_find_code(resolver, walk->unknown.address, &region) &&
        walk->unknown.address - region.bias == walk->unknown.offset)
        kp_teacher_identify(walk->teacher, region.module, walk->unknown.file);
}

static size_t splice_runtimes(struct kp_resolver *resolver, const struct kp_raw_stack *raw,
                              uint32_t present, struct kp_unwind_result native)
{
    const struct kp_stack_walk *walk = raw->walk;
    size_t walked = walk->has_frames ? raw->user.count : 0;
    resolver->spliced.count = 0;
    for (uint32_t i = 0; i < native.count; i++) {
        uint64_t sp = i >= walked     ? resolver->stack_pointers[i]
                      : walk->present ? walk->stack_pointers[i]
                                      : 0;
        KP_VEC_PUSH(&resolver->spliced, (struct kp_spliced_frame){resolver->frames[i], sp, i});
    }
    bool has_learned = false;
    struct kp_runtime_stack stack = {
        .process = {raw->pid, resolver->space},
        .tid = raw->tid,
        .time_ns = raw->time_ns,
        .frames = resolver->spliced.items,
        .frame_count = native.count,
        .is_cut = native.end != KP_UNWIND_WHOLE,
        .captured = walk->captured,
        .captured_count = walk->captured_count,
        .has_learned = &has_learned,
    };
    kp_runtimes_splice(walk->runtimes, present, walk->start_stack, &stack);
    if (has_learned)
        kp_teacher_hurry(walk->teacher);
    size_t count = KP_MIN(stack.frame_count, KP_UNWIND_MAX_FRAMES);
    for (size_t i = 0; i < count; i++)
        resolver->frames[i] = stack.frames[i].frame;
    return count;
}

static struct kp_unwind_result unwind_walked(struct kp_resolver *resolver,
                                             const struct kp_raw_stack *raw,
                                             struct kp_unwind_input *input)
{
    const struct kp_stack_walk *walk = raw->walk;
    uint32_t present = walk->present;
    if (raw->dump && resolver->has_runtimes)
        input->foreign = kp_runtimes_stepper(walk->runtimes, raw->pid, walk->start_stack, &present);
    input->foreign.captured = walk->captured;
    input->foreign.captured_count = walk->captured_count;
    input->is_past_breakpoint = walk->is_past_breakpoint;
    input->chain_is_walked = walk->has_frames;
    input->chain_has_runtimes = walk->present;
    input->teacher = walk->teacher;
    if (present && !resolver->stack_pointers)
        resolver->stack_pointers = kp_alloc(KP_UNWIND_MAX_FRAMES, sizeof(uint64_t));
    input->stack_pointers = present ? resolver->stack_pointers : NULL;
    identify_file(resolver, walk);

    uint64_t lessons = walk->teacher->lessons;
    struct kp_unwind_result user = kp_unwind(input, resolver->frames, KP_UNWIND_MAX_FRAMES);
    if (input->dump_size >= input->dump_limit && walk->teacher->lessons > lessons)
        kp_teacher_allow_deep_dumps(walk->teacher);
    if (present && resolver->has_runtimes)
        user.count = splice_runtimes(resolver, raw, present, user);
    return user;
}

struct kp_unwind_result kp_find_user_frames(struct kp_resolver *resolver,
                                            const struct kp_raw_stack *raw)
{
    struct kp_unwind_input input = input_of(resolver, raw);
    if (!resolver->frames)
        resolver->frames = kp_realloc(NULL, KP_UNWIND_MAX_FRAMES, sizeof(*resolver->frames));
    struct kp_unwind_result user = raw->walk
                                       ? unwind_walked(resolver, raw, &input)
                                       : kp_unwind(&input, resolver->frames, KP_UNWIND_MAX_FRAMES);

    // Inside an exec, the registers are still those of a program that is no more.
    if (raw->kernel.count > 0 && user.count == 1 && !resolver->frames[0].location.module)
        return (struct kp_unwind_result){0, KP_UNWIND_WHOLE};
    const struct kp_module *last =
        user.count ? resolver->frames[user.count - 1].location.module : NULL;
    if (user.end == KP_UNWIND_NO_CALLER && last && kp_module_is_jit(last))
        user.end = KP_UNWIND_GENERATED;
    return user;
}
