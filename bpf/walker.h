// Walks a user stack by the rules that the host has taught, until the outermost frame or one for
// which it has none. It interprets no CFI and makes no guess: the host does both, on a dump of what
// is left, and then teaches the rules that were missing (host/unwind/teacher.h).
#pragma once

#include "mappings.h"

#if KP_BASELINE
#define kp_runtimes_begin(walker) ((void)0)
#define kp_runtimes_step(walker) KP_STEP_NATIVE
#define kp_runtimes_finish(walker) ((void)0)
#else
#include "runtime/hooks.h"
#endif

enum {
    // A turn of a bpf_loop is a call, which with a guard against speculation costs as much as a
    // step.
    KP_STEPS_A_TURN = 8,
};

static __always_inline __u64 kp_count_bits(__u64 bits)
{
    bits -= bits >> 1 & 0x5555555555555555;
    bits = (bits & 0x3333333333333333) + (bits >> 2 & 0x3333333333333333);
    return ((bits + (bits >> 4)) & 0x0f0f0f0f0f0f0f0f) * 0x0101010101010101 >> 56;
}

// The number of the rule at that offset; 0 if there is none.
static __always_inline __u64 kp_rule_number(const struct kp_rule_table *table, __u64 file,
                                            __u64 offset)
{
    __u64 key = kp_line_key(file, offset);
    const volatile struct kp_rule_line *line;
    for (__u32 probe = 0;; probe++) {
        line = &table->lines[kp_below(kp_line_slot(key, probe), KP_LINES)];
        if (line->key == key)
            break;
        if (probe == KP_LINE_PROBES - 1)
            return 0;
    }
    __u64 starts = line->starts;
    __u64 row = kp_count_bits(starts << (KP_LINE_BYTES - 1 - offset % KP_LINE_BYTES)) - 1;
    barrier_var(row);
    if (row >= KP_LINE_ROWS)
        return 0;
    __u64 number = line->rules[row];
    // The host may have rewritten it meanwhile.
    return line->key == key && line->starts == starts ? number : 0;
}

static __always_inline enum kp_step kp_follow_rule(const struct kp_walker *walker,
                                                   const struct kp_rule *rule)
{
    struct kp_walk *walk = walker->walk;
    if (!(rule->flags & KP_RULE_KNOWN))
        return KP_STEP_UNKNOWN;
    walk->rule_flags |= rule->flags;
    if (rule->flags & KP_RULE_OUTERMOST)
        return KP_STEP_OUTERMOST;

    __u64 cfa = (rule->flags & KP_RULE_CFA_FROM_FP ? walk->fp : walk->sp) + rule->cfa_offset;
    if (rule->flags & KP_RULE_CFA_STORED && !kp_walk_load(walker, cfa, &cfa))
        return KP_STEP_UNKNOWN;
    cfa += rule->cfa_addend;
    __u64 base = rule->flags & KP_RULE_SIGNAL ? walk->sp : cfa;
    __u64 pc = walk->link, fp = walk->fp;
    if (rule->flags & KP_RULE_SAVES_FP && !kp_walk_load(walker, base + rule->fp_offset, &fp))
        return KP_STEP_UNKNOWN;
    if (rule->flags & KP_RULE_SAVES_RETURN &&
        !kp_walk_load(walker, base + rule->return_offset, &pc))
        return KP_STEP_UNKNOWN;
    // Only a function that has made no call can have an empty frame.
    bool may_switch = rule->flags & (KP_RULE_SIGNAL | KP_RULE_SWITCHES_STACK);
    if (!pc || (!may_switch && cfa < walk->sp + walk->is_calling))
        return KP_STEP_UNKNOWN;
    // Go's arm64 frames have their record just below the stack pointer.
    if (rule->flags & KP_RULE_SWITCHES_STACK && stack_settings.is_arm64)
        cfa = fp + 8;
    // A dump from the innermost frame would not hold another stack.
    if (may_switch && cfa - walk->sp > KP_STACK_BLOCKS * KP_STACK_BLOCK)
        walk->must_resume = true;

    kp_walk_return(walk, pc, cfa, fp);
    if (rule->flags & KP_RULE_SIGNAL) {
        walk->is_calling = false;
        // The signal frame has the link register right after the frame pointer.
        if (stack_settings.is_arm64)
            kp_walk_load(walker, base + rule->fp_offset + 8, &walk->link);
    }
    return KP_STEP_MOVED;
}

static __always_inline struct kp_known_step *kp_known_step_of(struct kp_walk *walk, __u64 address)
{
    return &walk->steps[kp_below(address ^ address >> 10, KP_WALK_STEPS)];
}

// Most frames are at an address that this CPU has met before, have a plain rule, and lie in what
// has been read of the stack. Those take a third of the instructions that any other does.
static __always_inline bool kp_repeat_step(struct kp_walk *walk)
{
    __u64 address = kp_walk_address(walk);
    const struct kp_known_step *step = kp_known_step_of(walk, address);
    if (step->tag != (address ^ walk->stamp))
        return false;
    __u64 flags = step->rule.flags;
    __u64 cfa = (flags & KP_RULE_CFA_FROM_FP ? walk->fp : walk->sp) + step->rule.cfa_offset;
    __u64 return_at = cfa + step->rule.return_offset, fp_at = cfa + step->rule.fp_offset;
    __u64 pc = kp_window_word(walk, return_at);
    if (return_at % 8 || !kp_window_has(walk, return_at) || !pc || cfa <= walk->sp)
        return false;
    if (flags & KP_RULE_SAVES_FP) {
        if (fp_at % 8 || !kp_window_has(walk, fp_at))
            return false;
        walk->fp = kp_window_word(walk, fp_at);
    }
    walk->rule_flags |= flags;
    kp_walk_return(walk, pc, cfa, walk->fp);
    return true;
}

// The rule of the walker's frame, which is in its `mapping`. The table of rules is large and seldom
// in a cache, so it is asked only if the frame's slot among the steps has other code.
static __always_inline const struct kp_rule *kp_find_rule(struct kp_walk *walk, bool may_repeat)
{
    const __u16 optional = KP_RULE_CFA_FROM_FP | KP_RULE_SAVES_FP | KP_RULE_GO;
    const struct kp_rule_table *table = bpf_map_lookup_elem(&walk_rules, &(__u32){0});
    if (!table || !walk->mapping.file)
        return NULL;
    struct kp_known_step *step = kp_known_step_of(walk, kp_walk_address(walk));
    __u64 offset = kp_walk_address(walk) - walk->mapping.bias;
    __u64 code = kp_mix(kp_mix(walk->mapping.file, table->edition), offset);
    if (step->code != code) {
        step->rule =
            table->rules[kp_below(kp_rule_number(table, walk->mapping.file, offset), KP_RULES)];
        step->code = step->rule.flags & KP_RULE_KNOWN ? code : 0;
    }
    barrier();
    bool is_plain = (step->rule.flags & ~optional) == (KP_RULE_KNOWN | KP_RULE_SAVES_RETURN);
    step->tag = is_plain && may_repeat ? kp_walk_address(walk) ^ walk->stamp : 0;
    return &step->rule;
}

static __always_inline enum kp_step kp_take_step(const struct kp_walker *walker)
{
    if (!kp_walk_find_mapping(walker))
        return KP_STEP_UNKNOWN;
    enum kp_step step = kp_runtimes_step(walker);
    if (step == KP_STEP_MOVED) {
        walker->walk->must_resume = true;
        return step;
    }
    const struct kp_rule *rule = kp_find_rule(walker->walk, step == KP_STEP_NATIVE);
    return rule ? kp_follow_rule(walker, rule) : KP_STEP_UNKNOWN;
}

// Adds the walker's frame. False if there is no room for its caller.
static __always_inline bool kp_walk_add_address(struct kp_walk *walk)
{
    __u64 at = kp_below(walk->record.walked_count, KP_WALK_FRAMES);
    walk->addresses[kp_below(walk->record.kernel_count, KP_STACK_FRAMES + 1) + at] = walk->pc;
    if (KP_HOOKS != 0)
        walk->stack_pointers[at] = walk->sp;
    walk->record.walked_count = at + 1;
    return at < KP_WALK_FRAMES - 1;
}

// Adds some frames, and moves on to the caller of the last.
static long kp_walk_frames(__u32 turn, const struct kp_walker *walker)
{
    struct kp_walk *walk = walker->walk;
#pragma nounroll
    for (int steps = 1;; steps++) {
        if (!kp_walk_add_address(walk))
            return 1;
        if (!kp_repeat_step(walk))
            break;
        if (steps == KP_STEPS_A_TURN)
            return 0;
    }
    barrier();
    enum kp_step step = kp_take_step(walker);
    walk->is_whole = step == KP_STEP_OUTERMOST;
    return step != KP_STEP_MOVED;
}

// Starts from the walk's `registers`.
static __always_inline void kp_walk_stack(const struct kp_walker *walker)
{
    struct kp_walk *walk = walker->walk;
    bool is_arm64 = stack_settings.is_arm64;
    walk->pc = walk->registers[KP_REGISTER_PC(is_arm64)];
    walk->sp = walk->registers[KP_REGISTER_SP(is_arm64)];
    walk->fp = walk->registers[KP_REGISTER_FP(is_arm64)];
    walk->link = is_arm64 ? walk->registers[KP_REGISTER_LINK] : 0;
    walk->is_calling = false;
    walk->rule_flags = 0;
    walk->block_address = 1;
    walk->window_bytes = 0;

    kp_runtimes_begin(walker);
    const struct kp_rule_table *table = bpf_map_lookup_elem(&walk_rules, &(__u32){0});
    walk->stamp = kp_mappings_stamp(walk, table ? table->edition : 0);
    if (walk->record.is_past_breakpoint)
        kp_walk_add_address(walk);
    else
        bpf_loop(KP_WALK_FRAMES, kp_walk_frames, (void *)walker, 0);
    if (!walk->is_whole && kp_mapping_holds(&walk->mapping, walk)) {
        walk->record.unknown_address = kp_walk_address(walk);
        walk->record.unknown_file = walk->mapping.file;
        walk->record.unknown_offset = kp_walk_address(walk) - walk->mapping.bias;
    }
    kp_runtimes_finish(walker);
}
