// The rules of a Table's columns, and putting Tables together from the columns of others.
#include "script/attachment.h"
#include "script/table_box.h"
#include "table/packed.h"

static const char *const AGGREGATIONS[] = {
    [KP_AGGREGATE_NONE] = "none",     [KP_AGGREGATE_SUM] = "sum",
    [KP_AGGREGATE_MIN] = "min",       [KP_AGGREGATE_MAX] = "max",
    [KP_AGGREGATE_MEAN] = "mean",     [KP_AGGREGATE_ELAPSED] = "elapsed",
    [KP_AGGREGATE_TIMING] = "timing", NULL,
};

static void push_rules(lua_State *L, const struct kp_table *table, const struct kp_field *field)
{
    lua_createtable(L, 0, 4);
    kp_lua_set_text(L, "name", field->name);
    kp_lua_set_text(L, "aggregate", field->aggregation ? AGGREGATIONS[field->aggregation] : NULL);
    kp_lua_set_text(L, "metric", field->metric);
    kp_lua_set_boolean(L, "hidden", field->hidden);
    kp_lua_set_boolean(L, "is_key", field->is_key);
    if (table->counted && !field->hidden && strcmp(field->name, "count") == 0)
        kp_lua_set_boolean(L, "counted", table->counted == KP_COUNTED_YES);
    kp_lua_push_attachment(L, field->formula);
    lua_setfield(L, -2, "computed");
}

static int rules(lua_State *L)
{
    const struct kp_table *table = kp_lua_check_packed_table(L, 1);
    size_t count = lua_toboolean(L, 2) ? kp_table_width(table) : table->fields.count;
    lua_createtable(L, (int)count, 0);
    for (size_t i = 0; i < count; i++) {
        push_rules(L, table, kp_table_field_at(table, i));
        lua_rawseti(L, -2, (int)i + 1);
    }
    return 1;
}

static int computed(lua_State *L)
{
    const struct kp_field *field =
        kp_fields_find(&kp_lua_check_packed_table(L, 1)->fields, NULL, luaL_checkstring(L, 2));
    kp_lua_push_attachment(L, field ? field->formula : NULL);
    return 1;
}

static int is_counted(lua_State *L)
{
    lua_pushboolean(L, kp_table_counts(kp_lua_check_packed_table(L, 1)) != NULL);
    return 1;
}

static int sources(lua_State *L)
{
    const struct kp_table *table = kp_lua_check_packed_table(L, 1);
    const struct kp_field *fields[] = {kp_table_code_field(table), kp_table_stack_field(table),
                                       kp_table_address_field(table, KP_ADDRESS_DATA)};
    for (size_t i = 0; i < KP_COUNT(fields); i++)
        lua_pushstring(L, fields[i] ? fields[i]->name : NULL);
    return KP_COUNT(fields);
}

static int totals(lua_State *L)
{
    struct kp_table *table = kp_lua_check_packed_table(L, 1);
    const char *name = luaL_checkstring(L, 2);
    kp_lua_push_column(L, name, kp_table_totals(table, kp_lua_check_column(L, table, name)));
    return 1;
}

// Where `assemble` has things on the stack.
enum {
    PARTS = 1,
    STATS,
    PART,
    FROM,
    RULES,
};

static void put(lua_State *L, struct kp_table *table, const struct kp_field *model,
                struct kp_column *column, const char *unit)
{
    luaL_argcheck(L, !kp_table_width(table) || column->count == table->rows, PARTS,
                  "columns of unlike lengths");
    if (unit && strcmp(unit, column->unit) != 0) {
        column = kp_column_slice(kp_column_unpack(column), 0, column->count);
        kp_column_set_unit(column, unit);
    } else {
        kp_column_retain(column);
    }
    kp_table_put(table, model, column);
}

// Adds the hidden fields of `from` that belong to `metric`, as those of `new_metric`.
static void put_hidden(lua_State *L, struct kp_table *table, const struct kp_table *from,
                       const char *metric, const char *new_metric)
{
    KP_VEC_EACH (field, &from->hidden) {
        struct kp_field model = *field;
        model.metric = (char *)new_metric;
        if (kp_field_belongs_to(field, metric))
            put(L, table, &model, field->column, NULL);
    }
}

static void release_formula(struct kp_field *model)
{
    kp_attachment_release(model->formula);
}

static void put_with_new_rules(lua_State *L, struct kp_table *table, const char *name,
                               struct kp_column *column, const char *unit)
{
    KP_CLEANUP(release_formula)
    struct kp_field model = {
        .name = (char *)name,
        .metric = (char *)kp_lua_get_text(L, RULES, "metric"),
        .hidden = kp_lua_get_boolean(L, RULES, "hidden"),
        .is_key = kp_lua_get_boolean(L, RULES, "is_key"),
    };
    luaL_argcheck(
        L, !model.metric || (model.hidden && kp_fields_find(&table->fields, NULL, model.metric)),
        PARTS, "an input without its metric");
    lua_getfield(L, RULES, "aggregate");
    model.aggregation = (enum kp_aggregation)luaL_checkoption(L, -1, "none", AGGREGATIONS);
    lua_getfield(L, RULES, "computed");
    model.formula = kp_lua_attach(L, -1);
    put(L, table, &model, column, unit);
    if (!model.hidden && strcmp(name, "count") == 0) {
        lua_getfield(L, RULES, "counted");
        table->counted = lua_isnil(L, -1)       ? KP_COUNTED_UNSAID
                         : lua_toboolean(L, -1) ? KP_COUNTED_YES
                                                : KP_COUNTED_NO;
    }
}

static struct kp_field source_field(lua_State *L, struct kp_table *from, const char *name)
{
    size_t position = (size_t)kp_lua_get_number(L, PART, "position", 0);
    luaL_argcheck(L, position <= kp_table_width(from), PARTS, "no column there");
    if (position)
        return *kp_table_field_at(from, position - 1);
    const char *source = kp_lua_get_text(L, PART, "column");
    kp_lua_check_packed_column(L, from, source ? source : name);
    return *kp_table_find_field(from, source ? source : name);
}

static void add_part(lua_State *L, struct kp_table *table)
{
    lua_getfield(L, PART, "from");
    lua_getfield(L, PART, "rules");
    struct kp_table *from = kp_lua_check_packed_table(L, FROM);
    const char *name = kp_lua_get_text(L, PART, "name"), *unit = kp_lua_get_text(L, PART, "unit");
    if (!name) {
        put_hidden(L, table, from, NULL, NULL);
        return;
    }
    struct kp_field source = source_field(L, from, name), model = source;
    lua_getfield(L, PART, "values");
    if (!lua_isnil(L, -1))
        source.column = kp_lua_check_packed_column(L, kp_lua_check_packed_table(L, -1), name);
    if (!lua_isnil(L, RULES)) {
        put_with_new_rules(L, table, name, source.column, unit);
        return;
    }
    model.name = (char *)name;
    put(L, table, &model, source.column, unit);
    if (source.formula)
        put_hidden(L, table, from, source.name, name);
    if (strcmp(name, "count") == 0)
        table->counted = strcmp(source.name, name) != 0 ? KP_COUNTED_UNSAID
                         : kp_table_counts(from)        ? KP_COUNTED_YES
                                                        : KP_COUNTED_NO;
}

static int push_with_stats(lua_State *L, struct kp_table *table)
{
    luaL_checktype(L, STATS, LUA_TTABLE);
    for (lua_pushnil(L); lua_next(L, STATS); lua_pop(L, 1)) {
        luaL_checktype(L, -2, LUA_TSTRING);
        if (lua_type(L, -1) == LUA_TNUMBER)
            kp_table_set_stat(table, lua_tostring(L, -2), lua_tonumber(L, -1));
        else if (lua_type(L, -1) == LUA_TSTRING)
            kp_table_set_stat_text(table, lua_tostring(L, -2), lua_tostring(L, -1));
    }
    kp_lua_push_table(L, kp_table_retain(table));
    return 1;
}

static int assemble(lua_State *L)
{
    size_t count = kp_lua_check_list(L, PARTS);
    KP_AUTO_TABLE struct kp_table *table = kp_table_new();
    for (size_t i = 0; i < count; i++) {
        lua_settop(L, STATS);
        lua_rawgeti(L, PARTS, (int)i + 1);
        add_part(L, table);
    }
    return push_with_stats(L, table);
}

static int with_stats(lua_State *L)
{
    KP_AUTO_TABLE struct kp_table *table = kp_table_copy(kp_lua_check_packed_table(L, 1));
    return push_with_stats(L, table);
}

static int with_origin(lua_State *L)
{
    KP_AUTO_TABLE struct kp_table *table = kp_table_copy(kp_lua_check_packed_table(L, 1));
    struct kp_attachment *attachment = kp_lua_attach(L, 2);
    kp_attachment_release(table->origin);
    table->origin = attachment;
    kp_lua_push_table(L, kp_table_retain(table));
    return 1;
}

static int origin(lua_State *L)
{
    kp_lua_push_attachment(L, kp_lua_check_packed_table(L, 1)->origin);
    return 1;
}

void kp_lua_set_schema_functions(lua_State *L)
{
    static const luaL_Reg functions[] = {
        {"rules", rules},           {"computed", computed},
        {"is_counted", is_counted}, {"sources", sources},
        {"totals", totals},         {"assemble", assemble},
        {"with_stats", with_stats}, {"with_origin", with_origin},
        {"origin", origin},         {NULL, NULL},
    };
    luaL_setfuncs(L, functions, 0);
}
