// Filtering, sorting, grouping and joining Tables.
#include "script/table_box.h"
#include "stack/search.h"
#include "stack/symbolizer.h"
#include "table/group.h"
#include "table/histogram.h"
#include "table/order.h"
#include "table/summarize.h"

// Calls the function on top of the stack.
static bool lua_accepts(struct kp_string text, void *context)
{
    lua_State *L = context;
    // Copied before anything can run that adds to the pool.
    lua_pushlstring(L, text.bytes, text.size);
    lua_pushvalue(L, -2);
    lua_insert(L, -2);
    lua_call(L, 1, 1);
    bool accepted = lua_toboolean(L, -1);
    lua_pop(L, 1);
    return accepted;
}

// Of the list on top of the stack.
static uint64_t bound_at(lua_State *L, size_t position, enum kp_type type, bool as_doubles)
{
    lua_rawgeti(L, -1, (int)position + 1);
    uint64_t bound = 0;
    if (as_doubles)
        bound = kp_order_of_double(lua_tonumber(L, -1));
    else if (kp_lua_to_address(L, -1, &bound) && type == KP_TYPE_INT64)
        bound = kp_order_of_int64((int64_t)bound);
    lua_pop(L, 1);
    return bound;
}

static void free_condition(struct kp_condition *condition)
{
    KP_VEC_FREE(&condition->ranges);
    KP_VEC_FREE(&condition->texts);
}

// From the list on top of the stack, which keeps them alive.
static void get_texts(lua_State *L, struct kp_condition *condition)
{
    for (size_t i = 0, count = kp_lua_check_list(L, -1); i < count; i++, lua_pop(L, 1)) {
        lua_rawgeti(L, -1, (int)i + 1);
        luaL_checktype(L, -1, LUA_TSTRING);
        struct kp_string text;
        text.bytes = lua_tolstring(L, -1, &text.size);
        KP_VEC_PUSH(&condition->texts, text);
    }
    condition->accepts = NULL;
}

static void narrow(lua_State *L, struct kp_table *table, int given, struct kp_selection *selection)
{
    const char *name = kp_lua_get_text(L, given, "name");
    struct kp_column *column = kp_lua_check_packed_column(L, table, name);
    if (!column->packing.values || column->type == KP_TYPE_STACK)
        kp_lua_check_column(L, table, name);
    KP_CLEANUP(free_condition)
    struct kp_condition condition = {
        .accepts = lua_accepts,
        .context = L,
        .as_doubles = !kp_lua_get_boolean(L, given, "exact"),
        .negated = kp_lua_get_boolean(L, given, "negated"),
    };
    bool by_names = column->strings || column->type == KP_TYPE_STACK;
    lua_getfield(L, given, by_names ? "accepts" : "bounds");
    if (column->strings && lua_isnil(L, -1)) {
        lua_getfield(L, given, "texts");
        get_texts(L, &condition);
    }
    size_t bounds = by_names ? 0 : kp_lua_check_list(L, -1);
    for (size_t i = 0; i + 1 < bounds; i += 2) {
        struct kp_range range = {bound_at(L, i, column->type, condition.as_doubles),
                                 bound_at(L, i + 1, column->type, condition.as_doubles)};
        KP_VEC_PUSH(&condition.ranges, range);
    }
    if (column->type == KP_TYPE_STACK) {
        kp_selection_list(selection);
        kp_selection_narrow_by_stack(selection, column, &condition);
    } else {
        kp_selection_narrow(selection, column, &condition);
    }
}

static int where(lua_State *L)
{
    struct kp_table *table = kp_lua_check_packed_table(L, 1);
    size_t count = kp_lua_check_list(L, 2);
    KP_CLEANUP(kp_selection_free) struct kp_selection selection = {.count = table->rows};
    for (size_t i = 0; i < count; i++) {
        lua_settop(L, 2);
        lua_rawgeti(L, 2, (int)i + 1);
        narrow(L, table, 3, &selection);
    }
    kp_lua_push_table(L, selection.count == table->rows
                             ? kp_table_copy(table)
                             : kp_table_gather(table, selection.rows, selection.count));
    return 1;
}

static int sort(lua_State *L)
{
    struct kp_table *table = kp_lua_check_packed_table(L, 1);
    size_t count = kp_lua_check_list(L, 2);
    KP_AUTO_FREE struct kp_sort_key *keys = kp_alloc(count + 1, sizeof(*keys));
    for (size_t i = 0; i < count; i++) {
        lua_rawgeti(L, 2, (int)i + 1);
        keys[i].column = kp_lua_check_column(L, table, kp_lua_get_text(L, -1, "name"));
        keys[i].descending = kp_lua_get_boolean(L, -1, "descending");
        lua_pop(L, 1);
    }
    double limit = luaL_optnumber(L, 3, (double)table->rows);
    kp_lua_push_table(L, limit >= 0 && limit < (double)table->rows
                             ? kp_table_sort_head(table, keys, count, (size_t)limit)
                             : kp_table_sort(table, keys, count));
    return 1;
}

// Of the one on top of the stack.
static struct kp_aggregate get_aggregate(lua_State *L, struct kp_table *table)
{
    static const char *const FUNCTIONS[] = {
        [KP_FUNCTION_COUNT] = "count",       [KP_FUNCTION_SUM] = "sum",
        [KP_FUNCTION_MEAN] = "mean",         [KP_FUNCTION_STDDEV] = "stddev",
        [KP_FUNCTION_DISTINCT] = "distinct", [KP_FUNCTION_PERCENTILE] = "percentile",
        [KP_FUNCTION_METRIC] = "metric",     NULL,
    };
    struct kp_aggregate aggregate = {.name = kp_lua_get_text(L, -1, "name"),
                                     .column = kp_lua_get_text(L, -1, "column"),
                                     .percent = kp_lua_get_number(L, -1, "percent", 50)};
    luaL_argcheck(L, aggregate.name, 3, "an aggregate without a name");
    lua_getfield(L, -1, "how");
    aggregate.function = (enum kp_function)luaL_checkoption(L, -1, NULL, FUNCTIONS);
    lua_pop(L, 1);
    if (aggregate.function != KP_FUNCTION_COUNT)
        kp_lua_check_column(L, table, aggregate.column);
    return aggregate;
}

static int group(lua_State *L)
{
    struct kp_table *table = kp_lua_check_packed_table(L, 1);
    size_t key_count = kp_lua_check_list(L, 2), count = kp_lua_check_list(L, 3);
    KP_AUTO_FREE const char **keys = kp_alloc(key_count + 1, sizeof(*keys));
    for (size_t i = 0; i < key_count; i++) {
        keys[i] = kp_lua_text_at(L, 2, i);
        kp_lua_check_packed_column(L, table, keys[i]);
    }
    KP_AUTO_FREE struct kp_aggregate *aggregates = kp_alloc(count + 1, sizeof(*aggregates));
    for (size_t i = 0; i < count; i++, lua_pop(L, 1)) {
        lua_rawgeti(L, 3, (int)i + 1);
        aggregates[i] = get_aggregate(L, table);
    }
    kp_lua_push_table(L, kp_table_summarize(table, keys, key_count, aggregates, count));
    return 1;
}

static int join(lua_State *L)
{
    struct kp_table *left = kp_lua_check_packed_table(L, 1),
                    *right = kp_lua_check_packed_table(L, 2);
    size_t count = kp_lua_check_list(L, 3);
    KP_AUTO_FREE const char **keys = kp_alloc(count + 1, sizeof(*keys));
    for (size_t i = 0; i < count; i++) {
        keys[i] = kp_lua_text_at(L, 3, i);
        kp_lua_check_column(L, left, keys[i]);
        kp_lua_check_column(L, right, keys[i]);
    }
    KP_CLEANUP(kp_pairs_free) struct kp_pairs pairs = {0};
    struct kp_error err;
    if (!kp_pairs_join(&pairs, left, right, keys, count, lua_toboolean(L, 4), &err))
        return kp_lua_raise(L, &err);
    kp_lua_push_table(L, pairs.left ? kp_table_gather(left, pairs.left, pairs.count)
                                    : kp_table_copy(left));
    // The counts of the joined rows are those of the left ones.
    struct kp_table *matches = kp_table_gather(right, pairs.right, pairs.count);
    matches->counted = KP_COUNTED_NO;
    KP_VEC_EACH (field, &matches->fields)
        field->is_key = false;
    kp_lua_push_table(L, matches);
    return 2;
}

static const struct kp_column *optional_column(lua_State *L, struct kp_table *table, int index)
{
    return lua_isnoneornil(L, index) ? NULL : kp_lua_check_column(L, table, lua_tostring(L, index));
}

static int buckets(lua_State *L)
{
    struct kp_table *table = kp_lua_check_packed_table(L, 1);
    const struct kp_column *column = kp_lua_check_column(L, table, luaL_checkstring(L, 2));
    kp_lua_push_table(
        L, kp_column_histogram(column, optional_column(L, table, 4), luaL_optnumber(L, 3, 0)));
    return 1;
}

static int merge_alike(lua_State *L)
{
    const char *name = luaL_checkstring(L, 2);
    const struct kp_column *column = kp_lua_check_column(L, kp_lua_check_packed_table(L, 1), name);
    luaL_argcheck(L, column->type == KP_TYPE_STACK, 2, "no stacks there");
    kp_lua_push_column(L, name, kp_column_merge_alike(column));
    return 1;
}

static int neighbors(lua_State *L)
{
    static const char *const names[] = {[KP_CALLERS] = "callers", [KP_CALLEES] = "callees", NULL};
    struct kp_table *table = kp_lua_check_packed_table(L, 1);
    enum kp_neighbors which = luaL_checkoption(L, 2, NULL, names);
    struct kp_call_tree_options options = {.counts = optional_column(L, table, 4),
                                           .weights = optional_column(L, table, 5)};
    double weight;
    struct kp_error err;
    struct kp_table *found =
        kp_table_neighbors(table, luaL_checkstring(L, 3), which, options, &weight, &err);
    if (!found)
        return kp_lua_raise(L, &err);
    kp_lua_push_table(L, found);
    lua_pushnumber(L, weight);
    return 2;
}

// Calls the function at 3, and leaves its result on the stack.
static const char *lua_name_of(const struct kp_frame_texts *frame, void *context)
{
    lua_State *L = context;
    lua_settop(L, 3);
    lua_pushvalue(L, 3);
    lua_createtable(L, 0, 4);
    kp_lua_set_text(L, "func", frame->func);
    kp_lua_set_text(L, "module", frame->module);
    kp_lua_set_text(L, "file", frame->file);
    kp_lua_set_boolean(L, "kernel", frame->kernel);
    lua_call(L, 1, 1);
    return lua_tostring(L, -1);
}

static int innermost(lua_State *L)
{
    const struct kp_column *stacks = kp_table_stack_column(kp_lua_check_packed_table(L, 1));
    const char *name = luaL_checkstring(L, 2);
    luaL_argcheck(L, stacks, 1, "no stacks there");
    kp_lua_push_column(L, name, kp_column_innermost(stacks, lua_name_of, L));
    return 1;
}

int kp_bind_query(lua_State *L)
{
    static const luaL_Reg functions[] = {
        {"where", where},         {"sort", sort},           {"group", group},
        {"join", join},           {"buckets", buckets},     {"merge_alike", merge_alike},
        {"neighbors", neighbors}, {"innermost", innermost}, {NULL, NULL},
    };
    luaL_newlib(L, functions);
    return 1;
}
