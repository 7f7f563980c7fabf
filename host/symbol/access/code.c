#include "symbol/access/code.h"

#include "base/console.h"
#include "symbol/cfi/frame.h"
#include "symbol/dwarf/variables.h"
#include "symbol/names.h"
#include "symbol/object/object.h"
#include "symbol/spans.h"

#include <gelf.h>

#define MAX_FUNCTION_BYTES (1 << 20)
#define MAX_FACTS (1 << 22)

void kp_function_code_free(struct kp_function_code *code)
{
    kp_subprogram_free(&code->function);
    KP_VEC_FREE(&code->steps);
    KP_VEC_FREE(&code->facts);
}

static bool add_steps(struct kp_function_code *code, struct kp_code_range range, unsigned machine)
{
    uint64_t size = range.end - range.start, offset;
    KP_AUTO_FREE char *bytes = kp_alloc(size, 1);
    if (!kp_module_offset(code->module, range.start, &offset) ||
        !kp_module_read(code->module, offset, bytes, size))
        return false;
    kp_instructions instructions = {0};
    kp_effects effects = {0};
    struct kp_error err;
    bool decoded = kp_instructions_decode_effects(&instructions, &effects, machine, bytes, size,
                                                  range.start, &err);
    if (!decoded)
        kp_warn("only global variables have types: %s\n  %s", err.message, err.remedy);
    for (size_t i = 0; i < instructions.count; i++) {
        const struct kp_instruction *instruction = &instructions.items[i];
        KP_VEC_PUSH(&code->steps, (struct kp_step){.vaddr = instruction->address,
                                                   .destination = instruction->destination,
                                                   .effect = effects.items[i],
                                                   .flow = instruction->flow,
                                                   .size = instruction->size});
    }
    KP_VEC_FREE(&instructions);
    KP_VEC_FREE(&effects);
    return decoded;
}

static uint32_t step_at(const struct kp_function_code *code, uint64_t vaddr)
{
    size_t count = KP_VEC_COUNT_UP_TO(&code->steps, vaddr);
    return count && code->steps.items[count - 1].vaddr == vaddr ? (uint32_t)count - 1 : KP_NO_STEP;
}

static void add_fact(struct kp_function_code *code, struct kp_step *step, struct kp_fact fact)
{
    for (uint32_t at = step->facts; at && !fact.home; at = code->facts.items[at - 1].next) {
        struct kp_fact *other = &code->facts.items[at - 1];
        if (!other->home && other->reg == fact.reg) {
            other->value = kp_content_choose(code->types, other->value, fact.value);
            return;
        }
    }
    fact.next = step->facts;
    KP_VEC_PUSH(&code->facts, fact);
    step->facts = (uint32_t)code->facts.count;
}

// What a home says of its register; a number if nothing.
static struct kp_content value_of(const struct kp_function_code *code, const struct kp_home *home)
{
    kp_type_id type = code->function.variables.items[home->variable].type, pointer;
    if (home->reg >= KP_REGISTER_LOADED)
        return KP_ANY_CONTENT;
    // Large parameters and results are passed by reference.
    if (home->kind == KP_HOME_MEMORY && home->offset == 0 && !home->piece_size &&
        kp_ctype_is_record(kp_types_bare(code->types, type)))
        return (struct kp_content){.kind = KP_CONTENT_POINTER,
                                   .type = kp_types_canonical(code->types, type)};
    struct kp_reach word = {.offset = home->piece_offset, .size = sizeof(uint64_t)};
    if (home->kind != KP_HOME_REGISTER || (home->piece_size && home->piece_size != word.size) ||
        !kp_layout_find(code->types, type, word, NULL, &pointer))
        return KP_ANY_CONTENT;
    struct kp_content value = kp_content_of_type(code->types, pointer);
    value.offset = (int64_t) - (uint64_t)home->offset;
    return value;
}

static void add_home(struct kp_function_code *code, const struct kp_home *home, size_t *budget)
{
    struct kp_content value = value_of(code, home);
    if (value.kind != KP_CONTENT_POINTER && home->kind != KP_HOME_MEMORY)
        return;
    size_t first = home->start ? KP_VEC_COUNT_UP_TO(&code->steps, home->start - 1) : 0;
    for (size_t i = first; i < code->steps.count && code->steps.items[i].vaddr < home->end; i++) {
        struct kp_step *step = &code->steps.items[i];
        if (*budget == 0)
            return;
        --*budget;
        if (value.kind == KP_CONTENT_POINTER)
            add_fact(code, step, (struct kp_fact){.reg = home->reg, .value = value});
        if (home->kind == KP_HOME_MEMORY && step->effect.has_address)
            add_fact(code, step, (struct kp_fact){.reg = home->reg, .home = home});
    }
}

static void add_frame(struct kp_function_code *code, struct kp_step *step)
{
    uint64_t offset;
    const struct kp_cfi_rule *cfa = kp_module_offset(code->module, step->vaddr, &offset)
                                        ? kp_cfi_plain_cfa(code->module, offset)
                                        : NULL;
    if (cfa && cfa->base < KP_REGISTER_LOADED)
        add_fact(
            code, step,
            (struct kp_fact){.reg = cfa->base,
                             .value = {.kind = KP_CONTENT_FRAME, .offset = -(int64_t)cfa->offset}});
}

bool kp_function_code_read(struct kp_function_code *code, struct kp_module *module, uint64_t vaddr)
{
    code->module = module;
    code->types = kp_module_types(module);
    GElf_Ehdr header;
    if (!kp_dwarf_function(code->types, vaddr, &code->function) ||
        !gelf_getehdr(kp_module_elf(module), &header))
        return false;
    code->is_x86 = header.e_machine == EM_X86_64;
    uint64_t room = MAX_FUNCTION_BYTES;
    for (uint32_t i = 0; i < code->function.scopes.items[0].range_count; i++) {
        struct kp_code_range range = code->function.ranges.items[i];
        if (range.end - range.start > room || !add_steps(code, range, header.e_machine))
            return false;
        room -= range.end - range.start;
    }
    KP_VEC_SORT_BY_START(&code->steps);
    code->entry = step_at(code, code->function.entry);
    if (code->entry == KP_NO_STEP)
        return false;
    code->steps.items[code->entry].is_target = true;
    KP_VEC_EACH (step, &code->steps) {
        bool jumps = step->flow == KP_FLOW_JUMP || step->flow == KP_FLOW_BRANCH;
        step->jump = jumps ? step_at(code, step->destination) : KP_NO_STEP;
        if (step->jump != KP_NO_STEP)
            code->steps.items[step->jump].is_target = true;
        add_frame(code, step);
    }
    size_t budget = MAX_FACTS;
    KP_VEC_EACH (home, &code->function.homes)
        add_home(code, home, &budget);
    return true;
}
