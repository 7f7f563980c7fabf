// The stacks of a Table: one at a time, or merged into a tree.
#include "base/buffer.h"
#include "formats/formats.h"
#include "runtime/processes.h"
#include "script/table_box.h"
#include "stack/advice.h"
#include "stack/call_tables.h"
#include "stack/symbolizer.h"

static void release(void *object)
{
    struct kp_lua_stack *stack = object;
    kp_dictionary_release(stack->dictionary);
    free(stack);
}

static const struct kp_lua_stack *check_stack(lua_State *L, int index)
{
    return kp_lua_check_box(L, index, &kp_lua_stack_class);
}

static void set_name(lua_State *L, const char *field, struct kp_symbolizer *symbolizer, uint32_t id)
{
    kp_lua_set_text(L, field,
                    id ? kp_strings_get(kp_symbolizer_strings(symbolizer), id).bytes : NULL);
}

// Adds the frames at one address to the list on top of the stack.
static void append_frames(lua_State *L, struct kp_stacks *stacks, struct kp_stack_node node,
                          bool with_inlined)
{
    struct kp_symbolizer *symbolizer = kp_stacks_symbolizer(stacks);
    struct kp_location location = kp_stacks_get_location(stacks, node.location);
    struct kp_frame_names names = kp_symbolizer_names(symbolizer, node.location, node.ip);
    uint64_t vaddr = 0;
    bool has_vaddr =
        location.module && kp_module_vaddr(location.module, node.ip - location.bias, &vaddr);
    for (size_t i = 0, count = 1; i < count; i++) {
        struct kp_named_frame frame =
            kp_symbolizer_frames(symbolizer, node.location, node.ip, &count)[i];
        if (!with_inlined) {
            frame.func = names.func;
            count = 1;
        }
        lua_createtable(L, 0, 8);
        set_name(L, "func", symbolizer, frame.func);
        set_name(L, "module", symbolizer, names.module);
        set_name(L, "file", symbolizer, frame.file);
        if (frame.line)
            kp_lua_set_number(L, "line", frame.line);
        kp_lua_set_boolean(L, "inlined", i + 1 < count);
        kp_lua_set_boolean(L, "kernel", names.kind == KP_CODE_KERNEL);
        kp_lua_set_text(L, "lang", kp_code_kind_language(names.kind));
        kp_lua_push_address(L, node.ip);
        lua_setfield(L, -2, "ip");
        if (has_vaddr) {
            kp_lua_push_address(L, vaddr);
            lua_setfield(L, -2, "vaddr");
        }
        kp_lua_append(L);
    }
}

static int stack_frames(lua_State *L)
{
    const struct kp_lua_stack *stack = check_stack(L, 1);
    struct kp_stacks *stacks = kp_stacks_of(stack->dictionary);
    lua_newtable(L);
    for (uint32_t id = stack->id; id; id = kp_stacks_node(stacks, id).caller)
        append_frames(L, stacks, kp_stacks_node(stacks, id), !stack->is_branches);
    return 1;
}

static int stack_funcs(lua_State *L)
{
    const struct kp_lua_stack *stack = check_stack(L, 1);
    struct kp_stacks *stacks = kp_stacks_of(stack->dictionary);
    struct kp_symbolizer *symbolizer = kp_stacks_symbolizer(stacks);
    lua_newtable(L);
    for (uint32_t id = stack->id; id;) {
        struct kp_stack_node node = kp_stacks_node(stacks, id);
        uint32_t func = kp_symbolizer_names(symbolizer, node.location, node.ip).func;
        lua_pushstring(L, kp_strings_get(kp_symbolizer_strings(symbolizer), func).bytes);
        kp_lua_append(L);
        id = node.caller;
    }
    return 1;
}

static int stack_tostring(lua_State *L)
{
    const struct kp_lua_stack *stack = check_stack(L, 1);
    KP_AUTO_BUFFER struct kp_buffer text = {0};
    kp_fold_stack(&text, stack->dictionary, stack->id);
    lua_pushlstring(L, text.size ? text.bytes : "", text.size);
    return 1;
}

static int stack_equals(lua_State *L)
{
    const struct kp_lua_stack *a = check_stack(L, 1), *b = check_stack(L, 2);
    lua_pushboolean(
        L, kp_stacks_equal(kp_stacks_of(a->dictionary), a->id, kp_stacks_of(b->dictionary), b->id));
    return 1;
}

static const luaL_Reg methods[] = {{"frames", stack_frames}, {"funcs", stack_funcs}, {NULL, NULL}};
const struct kp_lua_class kp_lua_stack_class = {"kperf.Stack", release, methods};

static int at(lua_State *L)
{
    const struct kp_column *column =
        kp_lua_check_column(L, kp_lua_check_table(L, 1), luaL_checkstring(L, 2));
    size_t row = (size_t)luaL_checkinteger(L, 3) - 1;
    luaL_argcheck(L, column->type == KP_TYPE_STACK && row < column->count, 3, "no stack there");
    struct kp_lua_stack **box = kp_lua_new_box(L, &kp_lua_stack_class);
    *box = KP_NEW(struct kp_lua_stack);
    **box = (struct kp_lua_stack){kp_dictionary_retain(column->dictionary), column->ids[row],
                                  strcmp(lua_tostring(L, 2), "branches") == 0};
    return 1;
}

static const struct kp_column *optional_column(lua_State *L, struct kp_table *table,
                                               const char *field)
{
    const char *name = kp_lua_get_text(L, 2, field);
    return name ? kp_lua_check_column(L, table, name) : NULL;
}

static int calls(lua_State *L)
{
    struct kp_table *table = kp_lua_check_table(L, 1);
    struct kp_call_tree_options options = {
        .by_func = kp_lua_get_boolean(L, 2, "by_func"),
        .by_module = kp_lua_get_boolean(L, 2, "by_module"),
        .by_language = kp_lua_get_boolean(L, 2, "by_language"),
        .counts = optional_column(L, table, "counts"),
        .weights = optional_column(L, table, "weights"),
    };
    KP_AUTO_CALL_TREE struct kp_call_tree tree = {0};
    struct kp_error err;
    if (!kp_call_tree_build(&tree, table, options, &err))
        return kp_lua_raise(L, &err);
    bool inclusive = kp_lua_get_boolean(L, 2, "inclusive"), is_pruned = false;
    double least_share = kp_lua_get_number(L, 2, "least_share", 0);
    kp_lua_push_table(L, inclusive ? kp_call_tree_inclusive(&tree)
                                   : kp_call_tree_table(&tree, least_share, &is_pruned));
    lua_pushnumber(L, tree.total.weight);
    lua_pushboolean(L, is_pruned);
    return 3;
}

static int unnamed(lua_State *L)
{
    const struct kp_column *code = kp_table_code_column(kp_lua_check_table(L, 1));
    if (!code)
        return 0;
    lua_pushnumber(L, (double)kp_column_count_unnamed(code));
    return 1;
}

static int of_addresses(lua_State *L)
{
    const struct kp_column *code = kp_table_code_column(kp_lua_check_table(L, 1));
    if (!code || code->type != KP_TYPE_ADDRESS)
        return 0;
    struct kp_stacks *stacks = kp_stacks_of(code->dictionary);
    struct kp_column *column = kp_column_new_stack(code->dictionary);
    kp_column_reserve(column, code->count);
    for (size_t row = 0; row < code->count; row++) {
        if (code->missing && code->missing[row])
            kp_column_push_missing(column);
        else
            kp_column_push_id(column,
                              kp_stacks_push(stacks, 0, code->locations[row], code->uint64s[row]));
    }
    struct kp_table *table = kp_table_new();
    kp_table_add(table, "stack", column);
    kp_lua_push_table(L, table);
    return 1;
}

static int of_scripts(lua_State *L)
{
    const struct kp_column *stacks = kp_table_stack_column(kp_lua_check_table(L, 1));
    if (!stacks)
        return 0;
    struct kp_table *table = kp_table_new();
    kp_table_add(table, "stack", kp_column_script_stacks(stacks));
    kp_lua_push_table(L, table);
    return 1;
}

static int has_scripts(lua_State *L)
{
    struct kp_table *table = kp_lua_check_packed_table(L, 1);
    const struct kp_column *code = kp_table_stack_column(table);
    code = code ? code : kp_table_code_column(table);
    // A script may have made the column itself, or kept it when grouping.
    bool has = !code || kp_table_column(table, "script_func") ||
               kp_stacks_has_scripts(kp_stacks_of(code->dictionary));
    if (!has)
        kp_advise_on_interpreters(code);
    lua_pushboolean(L, has);
    return 1;
}

static int leave_out_runtimes(lua_State *L)
{
    lua_pushboolean(L, kp_runtimes_leave_out(lua_toboolean(L, 1)));
    return 1;
}

int kp_bind_stack(lua_State *L)
{
    static const luaL_Reg metamethods[] = {
        {"__tostring", stack_tostring}, {"__eq", stack_equals}, {NULL, NULL}};
    static const luaL_Reg functions[] = {{"at", at},
                                         {"calls", calls},
                                         {"unnamed", unnamed},
                                         {"of_addresses", of_addresses},
                                         {"of_scripts", of_scripts},
                                         {"has_scripts", has_scripts},
                                         {"leave_out_runtimes", leave_out_runtimes},
                                         {NULL, NULL}};
    kp_lua_push_metatable(L, &kp_lua_stack_class);
    luaL_setfuncs(L, metamethods, 0);
    kp_lua_set_text(L, "__metatable", kp_lua_stack_class.name);
    luaL_newlib(L, functions);
    return 1;
}
