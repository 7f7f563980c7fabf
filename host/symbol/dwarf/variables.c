#include "symbol/dwarf/variables.h"

#include "symbol/dwarf/catalog.h"
#include "symbol/dwarf/types.h"

#include <dwarf.h>

#define MAX_DEPTH 128
// Of each of a function's ranges, variables and homes. Lists can be shared, so a small file could
// otherwise stand for endless ones.
#define MAX_ITEMS (1 << 20)

struct reading {
    struct kp_types *types;
    struct kp_subprogram *function;
    struct kp_home frame_base; // as a value; of no kind if it is not understood
};

// A register's own number, for DW_OP_regN, DW_OP_bregN and their long forms.
static bool read_register(const Dwarf_Op *op, unsigned first, unsigned long_form,
                          struct kp_home *home)
{
    bool is_long = op->atom == long_form;
    if (is_long ? op->number >= KP_HOME_CFA : op->atom - first >= 32)
        return false;
    home->reg = (uint16_t)(is_long ? op->number : op->atom - first);
    if (first == DW_OP_breg0)
        home->offset = (int64_t)(is_long ? op->number2 : op->number);
    return true;
}

static bool read_constant(const Dwarf_Op *op, int64_t *value)
{
    bool is_literal = op->atom >= DW_OP_lit0 && op->atom <= DW_OP_lit31;
    *value = is_literal ? op->atom - DW_OP_lit0 : (int64_t)op->number;
    return is_literal || (op->atom >= DW_OP_const1u && op->atom <= DW_OP_consts);
}

// Sets the kind, register and offset from a simple location description.
static void read_simple(const struct reading *reading, Dwarf_Attribute *location, Dwarf_Op *ops,
                        size_t count, struct kp_home *home)
{
    home->kind = KP_HOME_NONE;
    home->offset = 0;
    bool is_value = count == 2 && ops[1].atom == DW_OP_stack_value;
    enum kp_home_kind based = is_value ? KP_HOME_REGISTER : KP_HOME_MEMORY;
    uint64_t vaddr;
    if (count != 1 && !is_value)
        return;
    if (read_register(ops, DW_OP_reg0, DW_OP_regx, home)) {
        home->kind = KP_HOME_REGISTER;
    } else if (read_register(ops, DW_OP_breg0, DW_OP_bregx, home)) {
        home->kind = based;
    } else if (ops->atom == DW_OP_call_frame_cfa) {
        home->kind = based;
        home->reg = KP_HOME_CFA;
    } else if (ops->atom == DW_OP_fbreg && reading->frame_base.kind != KP_HOME_NONE) {
        home->kind = based;
        home->reg = reading->frame_base.reg;
        home->offset = (int64_t)((uint64_t)reading->frame_base.offset + ops->number);
    } else if (kp_catalog_static_address(location, ops, count, &vaddr)) {
        home->kind = KP_HOME_STATIC;
        home->offset = (int64_t)vaddr;
    } else if (is_value && read_constant(ops, &home->offset)) {
        home->kind = KP_HOME_CONSTANT;
    }
}

static void add_home(struct reading *reading, struct kp_home home,
                     const struct kp_lexical_scope *scope)
{
    struct kp_subprogram *function = reading->function;
    if (home.kind == KP_HOME_NONE || function->homes.count >= MAX_ITEMS)
        return;
    if (!scope && home.start < home.end)
        KP_VEC_PUSH(&function->homes, home);
    for (uint32_t i = 0; scope && i < scope->range_count; i++) {
        home.start = function->ranges.items[scope->first_range + i].start;
        home.end = function->ranges.items[scope->first_range + i].end;
        KP_VEC_PUSH(&function->homes, home);
    }
}

// `scope` is NULL if `home` has a range of its own.
static void add_pieces(struct reading *reading, Dwarf_Attribute *location, Dwarf_Op *ops,
                       size_t count, struct kp_home home, const struct kp_lexical_scope *scope)
{
    size_t first = 0;
    for (size_t i = 0; i < count; i++) {
        if (ops[i].atom == DW_OP_bit_piece)
            return;
        if (ops[i].atom != DW_OP_piece)
            continue;
        home.piece_size = (uint32_t)ops[i].number;
        read_simple(reading, location, ops + first, i - first, &home);
        if (home.piece_size)
            add_home(reading, home, scope);
        home.piece_offset += home.piece_size;
        first = i + 1;
    }
    if (first == 0) {
        read_simple(reading, location, ops, count, &home);
        add_home(reading, home, scope);
    }
}

static void add_variable(struct reading *reading, Dwarf_Die *entry, uint32_t scope_number)
{
    struct kp_subprogram *function = reading->function;
    const struct kp_lexical_scope *scope = &function->scopes.items[scope_number];
    struct kp_home home = {.variable = (uint32_t)function->variables.count};
    KP_VEC_PUSH(&function->variables,
                (struct kp_variable){kp_dwarf_name_of(reading->types, entry),
                                     kp_dwarf_type_of(reading->types, entry), scope_number,
                                     dwarf_tag(entry) == DW_TAG_formal_parameter});
    Dwarf_Attribute location;
    Dwarf_Word constant;
    if (dwarf_formudata(dwarf_attr(entry, DW_AT_const_value, &location), &constant) == 0) {
        home.kind = KP_HOME_CONSTANT;
        home.offset = (int64_t)constant;
        add_home(reading, home, scope);
    }
    if (!dwarf_attr(entry, DW_AT_location, &location))
        return;
    Dwarf_Addr base;
    Dwarf_Op *ops;
    size_t count;
    for (ptrdiff_t at = 0;
         (at = dwarf_getlocations(&location, at, &base, &home.start, &home.end, &ops, &count)) > 0;)
        add_pieces(reading, &location, ops, count, home, home.end == UINT64_MAX ? scope : NULL);
}

static void add_scope(struct reading *reading, Dwarf_Die *entry, struct kp_lexical_scope outer,
                      int depth)
{
    struct kp_subprogram *function = reading->function;
    struct kp_lexical_scope scope = outer;
    int tag = dwarf_tag(entry);
    if (tag != DW_TAG_lexical_block)
        scope.function = kp_dwarf_name_of(reading->types, entry);
    scope.inlined_depth += tag == DW_TAG_inlined_subroutine;
    scope.first_range = (uint32_t)function->ranges.count;
    Dwarf_Addr base, start, end;
    for (ptrdiff_t at = 0; function->ranges.count < MAX_ITEMS &&
                           (at = dwarf_ranges(entry, at, &base, &start, &end)) > 0;) {
        if (start < end)
            KP_VEC_PUSH(&function->ranges, (struct kp_code_range){start, end});
    }
    scope.range_count = (uint32_t)function->ranges.count - scope.first_range;
    uint32_t number = (uint32_t)function->scopes.count;
    KP_VEC_PUSH(&function->scopes, scope);

    Dwarf_Die child;
    for (int is_last = dwarf_child(entry, &child);
         !is_last && function->variables.count + function->scopes.count < MAX_ITEMS;
         is_last = dwarf_siblingof(&child, &child)) {
        tag = dwarf_tag(&child);
        if (tag == DW_TAG_variable || tag == DW_TAG_formal_parameter)
            add_variable(reading, &child, number);
        else if ((tag == DW_TAG_lexical_block || tag == DW_TAG_inlined_subroutine) &&
                 depth < MAX_DEPTH)
            add_scope(reading, &child, scope, depth + 1);
    }
}

bool kp_dwarf_function(struct kp_types *types, uint64_t vaddr, struct kp_subprogram *function)
{
    Dwarf_Die entry;
    if (!kp_units_function(kp_dwarf_index(types), vaddr, &entry))
        return false;
    struct reading reading = {.types = types, .function = function};
    Dwarf_Attribute attribute;
    Dwarf_Op *ops;
    size_t count;
    struct kp_home frame_base = {0};
    if (dwarf_getlocation(dwarf_attr(&entry, DW_AT_frame_base, &attribute), &ops, &count) == 0)
        read_simple(&reading, &attribute, ops, count, &frame_base);
    if (frame_base.kind == KP_HOME_REGISTER || frame_base.kind == KP_HOME_MEMORY)
        reading.frame_base = frame_base;
    add_scope(&reading, &entry, (struct kp_lexical_scope){0}, 0);
    function->result = kp_dwarf_type_of(types, &entry);
    // Of a function with a cold part, compilers list the range of the entry point first.
    function->entry = function->ranges.count ? function->ranges.items[0].start : 0;
    return true;
}

uint64_t kp_dwarf_prologue_end(struct kp_types *types, const struct kp_subprogram *function)
{
    uint64_t vaddr = kp_units_next_line(kp_dwarf_index(types), function->entry);
    return kp_lexical_scope_holds(function, &function->scopes.items[0], vaddr) ? vaddr : 0;
}
