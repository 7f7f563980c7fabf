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
                              struct kp_unwind_result native)
{
    const struct kp_stack_walk *walk = raw->walk;
    size_t walked = walk->has_frames ? raw->user.count : 0;
    resolver->spliced.count = 0;
    for (uint32_t i = 0; i < native.count; i++) {
        uint64_t sp = i < walked ? walk->stack_pointers[i] : resolver->stack_pointers[i];
        KP_VEC_PUSH(&resolver->spliced, (struct kp_spliced_frame){resolver->frames[i], sp, i});
    }
    struct kp_runtime_stack stack = {
        .process = {raw->pid, resolver->space},
        .tid = raw->tid,
        .time_ns = raw->time_ns,
        .frames = resolver->spliced.items,
        .frame_count = native.count,
        .is_cut = native.end != KP_UNWIND_WHOLE,
        .captured = walk->captured,
        .captured_count = walk->captured_count,
    };
    kp_runtimes_splice(walk->runtimes, walk->present, walk->start_stack, &stack);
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
    input->chain_is_walked = walk->has_frames;
    input->chain_has_runtimes = walk->present;
    input->teacher = walk->teacher;
    if (walk->present && !resolver->stack_pointers)
        resolver->stack_pointers = kp_alloc(KP_UNWIND_MAX_FRAMES, sizeof(uint64_t));
    input->stack_pointers = walk->present ? resolver->stack_pointers : NULL;
    identify_file(resolver, walk);

    uint64_t lessons = walk->teacher->lessons;
    struct kp_unwind_result user = kp_unwind(input, resolver->frames, KP_UNWIND_MAX_FRAMES);
    if (input->dump_size >= input->dump_limit && walk->teacher->lessons > lessons)
        kp_teacher_allow_deep_dumps(walk->teacher);
    if (walk->present && resolver->has_runtimes)
        user.count = splice_runtimes(resolver, raw, user);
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
    return user;
}
