#include "symbol/access/flow.h"

#include "symbol/dwarf/types.h"
#include "symbol/elf/symtab.h"
#include "symbol/names.h"
#include "symbol/object/object.h"

#define MAX_ROUNDS 64

// The registers that a call may change, by the System V ABI and the AAPCS64. The result is in 0.
#define CALL_CLOBBERS_X86 UINT64_C(0x0f37)
#define CALL_CLOBBERS_ARM64 UINT64_C(0x4007ffff)

struct state {
    struct kp_content registers[KP_REGISTERS];
};

struct block {
    uint32_t first, end;
    bool is_padding;
    bool is_orphan; // no direct jump leads to it: a case of a switch, or a landing pad
    bool is_stale;
    struct state entry;
};

struct analysis {
    const struct kp_function_code *code;
    KP_VEC(struct block) blocks;
    uint32_t *block_of;    // by step
    struct block dispatch; // where indirect jumps lead
    struct kp_code_range got;
};

static struct kp_content read_register(const struct state *state, unsigned reg)
{
    return reg < KP_REGISTERS        ? state->registers[reg]
           : reg == KP_REGISTER_NONE ? kp_content_of_number(0)
                                     : KP_ANY_CONTENT;
}

static bool is_constant(struct kp_content value)
{
    return value.kind == KP_CONTENT_NUMBER && value.stride == 0;
}

static struct kp_content evaluate(struct kp_types *types, const struct state *state,
                                  const struct kp_sum *sum)
{
    struct kp_content base = read_register(state, sum->base),
                      index = read_register(state, sum->index);
    uint64_t scale = (uint64_t)sum->scale;
    if (sum->factor != KP_REGISTER_NONE) {
        struct kp_content factor = read_register(state, sum->factor);
        if (is_constant(factor) || is_constant(index))
            scale *= (uint64_t)(is_constant(factor) ? factor : index).offset;
        index = is_constant(factor) ? index : is_constant(index) ? factor : KP_ANY_CONTENT;
    } else if (sum->base == sum->index) {
        base = kp_content_of_number(0);
        scale++;
    }
    base = kp_content_add(types, base, index, (int64_t)scale);
    return kp_content_add(types, base, kp_content_of_number(sum->constant), 1);
}

// An inlined call's scalars have no slots of their own. The compiler describes them by any place
// that holds the same value, such as a field of a temporary that DWARF does not list.
static bool is_alias(const struct kp_function_code *code, const struct kp_variable *variable)
{
    const struct kp_ctype *type = kp_types_bare(code->types, variable->type);
    return code->function.scopes.items[variable->scope].inlined_depth > 0 &&
           !kp_ctype_is_record(type) && type->kind != KP_CTYPE_ARRAY;
}

// Variables whose lifetimes do not overlap share slots, and so do a struct and its copied parts.
static void find_local(const struct kp_function_code *code, const struct kp_step *step,
                       const struct state *state, struct kp_operand *operand)
{
    uint64_t wanted = (uint64_t)operand->reach.offset, largest = 0;
    for (uint32_t at = step->facts; at; at = code->facts.items[at - 1].next) {
        const struct kp_home *home = code->facts.items[at - 1].home;
        struct kp_content base = {.kind = KP_CONTENT_FRAME};
        if (home && home->reg != KP_HOME_CFA)
            base = read_register(state, home->reg < KP_REGISTERS ? home->reg : KP_REGISTER_UNKNOWN);
        if (!home || base.kind != KP_CONTENT_FRAME || base.stride)
            continue;
        const struct kp_variable *variable = &code->function.variables.items[home->variable];
        uint64_t whole = kp_types_bare(code->types, variable->type)->size;
        uint64_t within = wanted - (uint64_t)base.offset - (uint64_t)home->offset;
        if (within >= (home->piece_size ? home->piece_size : whole) || whole <= largest)
            continue;
        largest = whole;
        operand->type = kp_types_canonical(code->types, variable->type);
        operand->variable = variable->name;
        operand->is_alias = is_alias(code, variable);
        operand->reach.offset = (int64_t)(within + home->piece_offset);
    }
}

static void find_global(const struct kp_function_code *code, struct kp_operand *operand)
{
    uint64_t vaddr = (uint64_t)operand->reach.offset;
    struct kp_global global;
    // The symbol table is quicker to say no.
    if (!kp_symtab_at(kp_module_symtab(code->module), vaddr, true) ||
        !kp_dwarf_global(code->types, vaddr, &global))
        return;
    operand->type = kp_types_canonical(code->types, global.type);
    operand->variable = global.name;
    operand->reach.offset = (int64_t)(vaddr - global.vaddr);
}

static struct kp_operand operand_at(const struct kp_function_code *code, const struct kp_step *step,
                                    const struct state *state, struct kp_content address)
{
    struct kp_operand operand = {.base = address.kind,
                                 .type = address.kind == KP_CONTENT_POINTER ? address.type : 0,
                                 .reach = {address.offset, address.stride, step->effect.size},
                                 .is_call = step->flow == KP_FLOW_CALL};
    if (address.kind == KP_CONTENT_FRAME)
        find_local(code, step, state, &operand);
    else if (address.kind == KP_CONTENT_NUMBER && address.stride != 1)
        find_global(code, &operand);
    // A step as large as a variable leads out of it.
    if (operand.variable && address.stride >= kp_types_bare(code->types, operand.type)->size)
        operand.type = 0;
    kp_layout_enter_items(code->types, &operand.type, &operand.reach);
    return operand;
}

static struct kp_content load(const struct analysis *analysis, const struct kp_step *step,
                              const struct state *state, struct kp_content address)
{
    const struct kp_function_code *code = analysis->code;
    uint64_t vaddr = (uint64_t)address.offset, offset;
    int64_t entry;
    // The linker leaves the addresses of the file's own variables in its global offset table.
    if (is_constant(address) && vaddr >= analysis->got.start && vaddr < analysis->got.end &&
        kp_module_offset(code->module, vaddr, &offset) &&
        kp_module_read(code->module, offset, &entry, sizeof entry) && entry)
        return kp_content_of_number(entry);
    struct kp_operand operand = operand_at(code, step, state, address);
    kp_type_id pointer;
    kp_layout_find(code->types, operand.type, operand.reach, NULL, &pointer);
    return kp_content_of_type(code->types, pointer);
}

static void apply_facts(const struct kp_function_code *code, const struct kp_step *step,
                        struct state *state)
{
    for (uint32_t at = step->facts; at; at = code->facts.items[at - 1].next) {
        const struct kp_fact *fact = &code->facts.items[at - 1];
        if (fact->home)
            continue;
        struct kp_content *value = &state->registers[fact->reg];
        *value = fact->value.kind == KP_CONTENT_FRAME
                     ? fact->value
                     : kp_content_refine(code->types, *value, fact->value);
    }
}

static uint64_t clobbered_by(const struct kp_function_code *code, const struct kp_step *step)
{
    uint64_t by_call = code->is_x86 ? CALL_CLOBBERS_X86 : CALL_CLOBBERS_ARM64;
    return step->effect.clobbered | (step->flow == KP_FLOW_CALL ? by_call : 0);
}

static void forget(struct state *state, uint64_t registers)
{
    registers &= (UINT64_C(1) << KP_REGISTERS) - 1;
    for (; registers; registers &= registers - 1)
        state->registers[__builtin_ctzll(registers)] = KP_ANY_CONTENT;
}

static void give_origin(struct state *state, const struct kp_step *step, uint8_t reg)
{
    struct kp_content *value = reg < KP_REGISTERS ? &state->registers[reg] : NULL;
    if (value && value->kind == KP_CONTENT_NUMBER && value->stride && !value->origin)
        value->origin = step->vaddr << 6 | reg;
}

static void execute(const struct analysis *analysis, const struct kp_step *step,
                    struct state *state)
{
    const struct kp_effect *effect = &step->effect;
    struct kp_types *types = analysis->code->types;
    struct kp_content words[2] = {KP_ANY_CONTENT, KP_ANY_CONTENT}, result = KP_ANY_CONTENT;
    for (int i = 0; i < 2; i++) {
        if (effect->loaded[i] == KP_REGISTER_NONE)
            continue;
        struct kp_content address = evaluate(types, state, &effect->address);
        address = kp_content_add(types, address, kp_content_of_number(i), sizeof(uint64_t));
        words[i] = load(analysis, step, state, address);
    }
    state->registers[KP_REGISTER_LOADED] = words[0];
    if (effect->target != KP_REGISTER_NONE) {
        give_origin(state, step, effect->sum.base);
        give_origin(state, step, effect->sum.index);
    }
    if (effect->is_selection)
        result = kp_content_meet(types, read_register(state, effect->sum.base),
                                 read_register(state, effect->sum.index));
    else if (effect->target != KP_REGISTER_NONE)
        result = evaluate(types, state, &effect->sum);
    if (effect->is_narrow && result.kind != KP_CONTENT_NUMBER)
        result = KP_ANY_CONTENT;

    forget(state, clobbered_by(analysis->code, step));
    for (int i = 0; i < 2; i++) {
        if (effect->loaded[i] != KP_REGISTER_NONE)
            state->registers[effect->loaded[i]] = words[i];
    }
    if (effect->target != KP_REGISTER_NONE)
        state->registers[effect->target] = result;
    if (step->flow == KP_FLOW_CALL && step->destination)
        state->registers[0] = kp_content_of_type(types, kp_dwarf_result(types, step->destination));
}

static bool is_reached(const struct block *block)
{
    return block->entry.registers[0].kind != KP_CONTENT_UNSEEN;
}

static void arrive(struct kp_types *types, struct block *block, const struct state *state)
{
    for (int reg = 0; reg < KP_REGISTERS; reg++) {
        struct kp_content *old = &block->entry.registers[reg];
        if (memcmp(old, &state->registers[reg], sizeof *old) == 0)
            continue;
        struct kp_content met = kp_content_meet(types, *old, state->registers[reg]);
        block->is_stale |= memcmp(old, &met, sizeof met) != 0;
        *old = met;
    }
}

static bool falls_through(const struct kp_function_code *code, uint32_t number)
{
    const struct kp_step *step = &code->steps.items[number];
    return step->flow != KP_FLOW_JUMP && step->flow != KP_FLOW_RETURN &&
           number + 1 < code->steps.count && step[1].vaddr == step->vaddr + step->size;
}

// What DWARF says at the end of an edge is applied first, lest a path that knows less erase it.
static void follow_edge(struct analysis *analysis, uint32_t to, struct state state)
{
    apply_facts(analysis->code, &analysis->code->steps.items[to], &state);
    arrive(analysis->code->types, &analysis->blocks.items[analysis->block_of[to]], &state);
}

// A block runs from a jump's target to the next, and branches may leave it on the way.
static void run_block(struct analysis *analysis, struct block *block)
{
    const struct kp_function_code *code = analysis->code;
    struct state state = block->entry;
    block->is_stale = false;
    for (uint32_t i = block->first; i < block->end; i++) {
        const struct kp_step *step = &code->steps.items[i];
        apply_facts(code, step, &state);
        execute(analysis, step, &state);
        if (step->jump != KP_NO_STEP)
            follow_edge(analysis, step->jump, state);
        else if (step->flow == KP_FLOW_JUMP && !step->destination)
            arrive(code->types, &analysis->dispatch, &state);
    }
    if (falls_through(code, block->end - 1))
        follow_edge(analysis, block->end, state);
}

static bool converge(struct analysis *analysis)
{
    struct state nothing;
    forget(&nothing, UINT64_MAX);
    for (int round = 0; round < MAX_ROUNDS; round++) {
        bool has_changed = false;
        KP_VEC_EACH (block, &analysis->blocks) {
            if (block->is_orphan)
                follow_edge(analysis, block->first,
                            is_reached(&analysis->dispatch) ? analysis->dispatch.entry : nothing);
            has_changed |= block->is_stale;
            if (block->is_stale)
                run_block(analysis, block);
        }
        if (!has_changed)
            return true;
    }
    return false;
}

static void find_blocks(struct analysis *analysis)
{
    const struct kp_function_code *code = analysis->code;
    for (uint32_t i = 0; i < code->steps.count; i++) {
        const struct kp_step *step = &code->steps.items[i];
        if (i == 0 || step->is_target || !falls_through(code, i - 1))
            KP_VEC_PUSH(&analysis->blocks, (struct block){.first = i, .is_padding = true});
        struct block *block = &analysis->blocks.items[analysis->blocks.count - 1];
        block->end = i + 1;
        block->is_padding &= step->effect.is_padding;
        analysis->block_of[i] = (uint32_t)analysis->blocks.count - 1;
    }
}

// Those that no jump names come first, since they may lead to the others.
static bool adopt_orphans(struct analysis *analysis, bool targets_too)
{
    KP_VEC_EACH (block, &analysis->blocks) {
        block->is_orphan |= !is_reached(block) && !block->is_padding &&
                            (targets_too || !analysis->code->steps.items[block->first].is_target);
    }
    return converge(analysis);
}

// The registers that still hold the latest call's result, and where that returned to.
struct fresh_result {
    uint64_t registers;
    uint64_t vaddr;
};

static void watch_result(const struct kp_function_code *code, const struct kp_step *step,
                         const struct state *state, struct fresh_result *fresh,
                         const struct kp_flow_visitor *visitor)
{
    for (uint64_t left = fresh->registers; left; left &= left - 1) {
        struct kp_content value = state->registers[__builtin_ctzll(left)];
        if (value.kind == KP_CONTENT_POINTER && !value.offset && !value.stride &&
            kp_ctype_is_record(kp_types_bare(code->types, value.type)))
            visitor->result(fresh->vaddr, value.type, visitor->context);
    }
    const struct kp_effect *effect = &step->effect;
    bool copies = effect->target != KP_REGISTER_NONE && effect->sum.index == KP_REGISTER_NONE &&
                  !effect->sum.constant && !effect->is_narrow && !effect->is_selection &&
                  fresh->registers >> effect->sum.base & 1;
    fresh->registers &= ~(clobbered_by(code, step) | UINT64_C(1) << effect->target |
                          UINT64_C(1) << effect->loaded[0] | UINT64_C(1) << effect->loaded[1]);
    fresh->registers |= (uint64_t)copies << effect->target;
    if (step->flow == KP_FLOW_CALL)
        *fresh = (struct fresh_result){1, step->vaddr + step->size};
}

static void report_block(const struct analysis *analysis, const struct block *block, bool is_sound,
                         const struct kp_flow_visitor *visitor)
{
    const struct kp_function_code *code = analysis->code;
    struct state state = block->entry;
    forget(&state, is_sound && is_reached(block) ? 0 : UINT64_MAX);
    struct fresh_result fresh = {0};
    for (uint32_t i = block->first; i < block->end; i++) {
        const struct kp_step *step = &code->steps.items[i];
        apply_facts(code, step, &state);
        // What the kernel touches in a system call is put down to the instruction after it.
        if (step->effect.has_address && !(i && step[-1].effect.is_system_call)) {
            struct kp_operand operand = operand_at(
                code, step, &state, evaluate(code->types, &state, &step->effect.address));
            // An alias tells what a load gives, but not whose memory it reads.
            if (operand.is_alias)
                operand.type = 0;
            visitor->access(step->vaddr, &operand, visitor->context);
        }
        watch_result(code, step, &state, &fresh, visitor);
        execute(analysis, step, &state);
    }
}

static struct kp_code_range find_got(Elf *elf)
{
    size_t names = 0;
    elf_getshdrstrndx(elf, &names);
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;
        const char *name =
            gelf_getshdr(section, &header) ? elf_strptr(elf, names, header.sh_name) : NULL;
        if (name && strcmp(name, ".got") == 0)
            return (struct kp_code_range){header.sh_addr, header.sh_addr + header.sh_size};
    }
    return (struct kp_code_range){0};
}

void kp_flow_analyse(const struct kp_function_code *code, const struct kp_flow_visitor *visitor)
{
    KP_AUTO_FREE uint32_t *block_of = kp_alloc(code->steps.count, sizeof *block_of);
    struct analysis analysis = {
        .code = code, .block_of = block_of, .got = find_got(kp_module_elf(code->module))};
    find_blocks(&analysis);
    struct state start;
    forget(&start, UINT64_MAX);
    follow_edge(&analysis, code->entry, start);
    bool is_sound =
        converge(&analysis) && adopt_orphans(&analysis, false) && adopt_orphans(&analysis, true);
    KP_VEC_EACH (block, &analysis.blocks)
        report_block(&analysis, block, is_sound, visitor);
    KP_VEC_FREE(&analysis.blocks);
}
