#include "symbol/cfi/inference.h"

#include "base/vec.h"

enum {
    X86_64_CALL_BYTES = 5,
    STACK_ALIGNMENT = 16, // at a call, in both ABIs
    // How far back the start of a function without a symbol is looked for.
    LONGEST_UNNAMED_BYTES = 4096,
    // x86-64 that is decoded from a wrong place falls into step within a few instructions.
    OUT_OF_STEP_BYTES = 64,
};

static void begin(struct kp_cfi_draft *draft, const struct kp_isa *isa, unsigned base,
                  int32_t offset)
{
    kp_cfi_draft_begin(draft, isa->return_register, base, offset);
    draft->rules.inferred = true;
    if (isa->pushed_by_call)
        kp_cfi_draft_save(draft, isa->return_register, KP_CFI_CFA, -isa->pushed_by_call);
}

static void lose(struct kp_cfi_draft *draft, unsigned number)
{
    kp_cfi_draft_save(draft, number, KP_CFI_LOST, 0);
}

// Reading the epilogue. The machine started at the instruction, and stands at a return.

static struct kp_value cfa_at_return(const struct kp_machine *machine)
{
    return kp_value_add(machine->registers[machine->isa->sp], machine->isa->pushed_by_call);
}

// Whether `value` was loaded from a fixed distance to `cfa`.
static bool is_loaded_near(struct kp_value value, struct kp_value cfa, int32_t *distance)
{
    if (value.base != cfa.base || value.loads != cfa.loads + 1 || value.offsets[value.loads] ||
        (cfa.loads && value.offsets[0] != cfa.offsets[0]))
        return false;
    return !__builtin_sub_overflow(value.offsets[cfa.loads], cfa.offsets[cfa.loads], distance);
}

// False if the register is lost.
static bool add_restored(struct kp_cfi_draft *draft, unsigned number, struct kp_value value,
                         struct kp_value cfa)
{
    int32_t distance;
    if (kp_value_equals(value, kp_value_initial(number)))
        return true;
    if (is_loaded_near(value, cfa, &distance)) {
        kp_cfi_draft_save(draft, number, KP_CFI_CFA, distance);
    } else if (value.base < KP_FLOW_REGISTERS && value.loads < 2 && !value.offsets[1]) {
        kp_cfi_draft_save(draft, number, value.base, value.offsets[0])->stored = value.loads;
    } else {
        lose(draft, number);
        return false;
    }
    return true;
}

// V8's built-in functions pop their arguments, and push the return address again.
static bool has_moved_return_address(const struct kp_machine *machine)
{
    struct kp_value slot = machine->registers[machine->isa->sp];
    struct kp_value found = kp_machine_load(machine, slot);
    slot.loads++;
    return machine->isa->pushed_by_call && !kp_value_equals(found, slot);
}

static bool read_epilogue(const struct kp_machine *machine, struct kp_cfi_draft *draft)
{
    const struct kp_isa *isa = machine->isa;
    struct kp_value cfa = cfa_at_return(machine);
    bool is_in_frame = cfa.base == isa->sp || cfa.base == isa->fp;
    if (cfa.base >= KP_FLOW_REGISTERS || cfa.loads > is_in_frame ||
        has_moved_return_address(machine) ||
        (kp_value_is_sum(cfa, isa->sp) && cfa.offsets[0] < isa->pushed_by_call))
        return false;
    begin(draft, isa, cfa.base, cfa.offsets[0]);
    draft->rules.cfa.stored = cfa.loads;
    draft->rules.cfa_addend = cfa.offsets[1];
    for (uint32_t left = kp_isa_restored(isa); left; left &= left - 1) {
        unsigned number = (unsigned)__builtin_ctz(left);
        if (!add_restored(draft, number, machine->registers[number], cfa) &&
            number == isa->return_register)
            return false;
    }
    return true;
}

// Whether it passes control to other code than its caller's: a plain `ret` has two bytes at most.
static bool shows_no_leaf(const struct kp_path *path, const struct kp_executed *next, void *unused)
{
    (void)path;
    (void)unused;
    return next && (next->control == KP_CONTROL_CALL || next->control == KP_CONTROL_STOP ||
                    (next->control == KP_CONTROL_RETURN && next->size > 2));
}

// A path that has run past a call that never returns, into a function or a part of one that has no
// frame, returns with the stack pointer of that call. A true one does so only if the compiler saw
// that the callee is a leaf, and did not align the stack for it. With a link register, never.
static bool may_have_strayed(const struct kp_path *path, struct kp_text *text)
{
    const struct kp_isa *isa = text->isa;
    if (!path->has_called || !kp_value_equals(path->sp_at_call, path->machine.registers[isa->sp]))
        return false;
    struct kp_path callee;
    kp_path_start(&callee, text, path->callee);
    return !isa->pushed_by_call || !path->callee ||
           kp_path_search(&callee, text, shows_no_leaf, NULL) || text->budget == 0;
}

struct epilogue_goal {
    struct kp_text *text;
    struct kp_cfi_draft *draft;
};

static bool is_true_return(const struct kp_path *path, const struct kp_executed *next,
                           void *context)
{
    const struct epilogue_goal *goal = context;
    return next && next->control == KP_CONTROL_RETURN && !may_have_strayed(path, goal->text) &&
           read_epilogue(&path->machine, goal->draft);
}

// The target of the direct call of x86-64 that has just ended, or 0.
static uint64_t callee_before(const struct kp_inference *inference)
{
    const struct kp_text *text = &inference->text;
    uint64_t call = inference->position - X86_64_CALL_BYTES;
    uint8_t code[KP_LONGEST_INSTRUCTION];
    if (text->isa != &kp_isa_x86_64 || !text->read(text->context, call, code))
        return 0;
    struct kp_executed executed = kp_isa_decode(text->isa, code);
    bool is_call = executed.control == KP_CONTROL_CALL && executed.is_direct;
    return is_call ? call + (uint64_t)executed.distance : 0;
}

bool kp_infer_from_epilogue(struct kp_inference *inference, struct kp_cfi_draft *draft)
{
    struct kp_path path;
    kp_path_start(&path, &inference->text, inference->position);
    if (inference->is_return)
        kp_path_call(&path, callee_before(inference));
    return kp_path_search(&path, &inference->text, is_true_return,
                          &(struct epilogue_goal){&inference->text, draft});
}

// Reading the prologue. The machine started at the function's start, and stands at the instruction.

// The slot on the stack that holds what the register had at the start, or NULL.
static const struct kp_slot *slot_of(const struct kp_machine *machine, unsigned number)
{
    for (const struct kp_slot *slot = machine->slots; slot < machine->slots + machine->slot_count;
         slot++) {
        if (kp_value_equals(slot->value, kp_value_initial(number)) &&
            kp_value_is_sum(slot->address, machine->isa->sp))
            return slot;
    }
    return NULL;
}

// A register at a known distance from the CFA, or KP_FLOW_REGISTERS. A frame pointer is the surest,
// since another path may have moved the stack pointer.
static unsigned choose_base(const struct kp_machine *machine)
{
    const struct kp_isa *isa = machine->isa;
    const struct kp_slot *record = slot_of(machine, isa->fp);
    if (record && kp_value_equals(record->address, machine->registers[isa->fp]))
        return isa->fp;
    if (kp_value_is_sum(machine->registers[isa->sp], isa->sp))
        return isa->sp;
    unsigned number = 0;
    while (number < KP_FLOW_REGISTERS &&
           !(isa->preserved >> number & 1 && kp_value_is_sum(machine->registers[number], isa->sp)))
        number++;
    return number;
}

static bool read_prologue(const struct kp_machine *machine, struct kp_cfi_draft *draft)
{
    const struct kp_isa *isa = machine->isa;
    unsigned base = choose_base(machine);
    int32_t depth = base < KP_FLOW_REGISTERS ? machine->registers[base].offsets[0] : 1;
    if (depth > 0 || depth < INT32_MIN / 2)
        return false;
    begin(draft, isa, base, isa->pushed_by_call - depth);
    struct kp_value sp = machine->registers[isa->sp];
    for (uint32_t left = kp_isa_restored(isa); left; left &= left - 1) {
        unsigned number = (unsigned)__builtin_ctz(left);
        const struct kp_slot *slot = slot_of(machine, number);
        bool is_intact = kp_value_equals(machine->registers[number], kp_value_initial(number));
        bool is_popped = slot && is_intact && kp_value_is_sum(sp, isa->sp) &&
                         slot->address.offsets[0] < sp.offsets[0];
        if (slot && !is_popped)
            kp_cfi_draft_save(draft, number, KP_CFI_CFA,
                              kp_value_add(slot->address, -isa->pushed_by_call).offsets[0]);
        else if (!is_intact && number == isa->return_register)
            return false;
        else if (!is_intact)
            lose(draft, number);
    }
    return true;
}

static bool is_at_instruction(const struct kp_path *path, const struct kp_executed *next,
                              void *context)
{
    const struct kp_inference *inference = context;
    if (!inference->is_return)
        return path->position == inference->position;
    return next && next->control == KP_CONTROL_CALL &&
           path->position + next->size == inference->position;
}

// After the system call `clone`, a new thread takes its function off its new stack.
static bool is_in_new_thread(const struct kp_path *path)
{
    struct kp_value sp = path->machine.registers[path->machine.isa->sp];
    return path->has_made_system_call && !path->has_called &&
           kp_value_is_sum(sp, path->machine.isa->sp) && sp.offsets[0] > 0;
}

bool kp_infer_from_prologue(struct kp_inference *inference, uint64_t start, bool is_entry_point,
                            struct kp_cfi_draft *draft)
{
    struct kp_path path;
    kp_path_start(&path, &inference->text, start);
    if (!kp_path_search(&path, &inference->text, is_at_instruction, inference))
        return false;
    if (is_in_new_thread(&path) || (is_entry_point && !path.has_called)) {
        begin(draft, inference->text.isa, inference->text.isa->sp, 0);
        draft->rules.outermost = true;
        return true;
    }
    if (inference->is_return)
        kp_machine_call(&path.machine);
    return !is_entry_point && read_prologue(&path.machine, draft);
}

// From a place inside a function, the stack is not aligned at a call, and no link register is
// saved.
static bool fits_a_function_start(const struct kp_cfi_rules *rules)
{
    return rules->outermost || (rules->cfa.offset > 0 && rules->cfa.offset % STACK_ALIGNMENT == 0);
}

bool kp_infer_from_nearest_prologue(struct kp_inference *inference, uint64_t floor,
                                    struct kp_cfi_draft *draft)
{
    const struct kp_text *text = &inference->text;
    uint64_t end = inference->position, at = floor, least = floor;
    if (end - floor > LONGEST_UNNAMED_BYTES) {
        at = end - LONGEST_UNNAMED_BYTES;
        least = at + OUT_OF_STEP_BYTES;
    }
    // A function can start wherever the instruction before does not lead on.
    KP_VEC(uint64_t) starts = {0};
    uint8_t code[KP_LONGEST_INSTRUCTION];
    for (bool may_start = true; at < end && text->read(text->context, at, code);) {
        if (may_start && at >= least)
            KP_VEC_PUSH(&starts, at);
        struct kp_executed executed = kp_isa_decode(text->isa, code);
        may_start = executed.control == KP_CONTROL_CALL || executed.control >= KP_CONTROL_JUMP;
        at += executed.size;
    }
    bool found = false;
    while (at == end && !found && starts.count > 0)
        found = kp_infer_from_prologue(inference, starts.items[--starts.count], false, draft) &&
                fits_a_function_start(&draft->rules);
    KP_VEC_FREE(&starts);
    return found;
}
