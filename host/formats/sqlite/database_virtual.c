// Tables as SQLite's virtual tables. SQLite builds no index on one, so a join gets ours; and our
// sort is much faster than its own, so GROUP BY and ORDER BY get their rows in order.
#include "base/map.h"
#include "formats/formats.h"
#include "formats/sqlite/database.h"

#include <math.h>
#include <sqlite3.h>

// How far ahead of a scan in sorted order its values are fetched.
#define PREFETCH_ROWS 16

// A plan's text has a number for each column that it uses.
enum plan {
    LOOK_UP, // columns that must equal the arguments of `filter`, if any
    SORT,    // columns to order by, from 1, and negative to descend
};

// The rows in the order that a plan asks for.
struct ordering {
    char *plan;
    uint32_t *rows;
};

// The rows of a column by the hash of their values. Rows are numbered from 1, and 0 ends a chain.
struct chains {
    struct kp_map firsts;
    uint32_t *nexts; // NULL until they are made
};

struct offered_column {
    const char *name; // the table's own
    bool is_text;
    struct kp_column *values; // NULL until a query reads them
    size_t lookups;
    struct chains chains;
};

struct offer {
    sqlite3_vtab base;
    struct kp_table *table;
    KP_VEC(struct offered_column) columns;
    KP_VEC(struct ordering) orderings;
    sqlite3_str *declaration;
};

struct cursor {
    sqlite3_vtab_cursor base;
    size_t row;            // from 1; 0 at the end
    const uint32_t *nexts; // NULL for all rows
    // The rows after this one, if they come in sorted order.
    const uint32_t *sorted, *sorted_end;
};

static const struct kp_column *values_of(struct offer *offer, int index)
{
    struct offered_column *column = &offer->columns.items[index];
    if (!column->values) {
        struct kp_column *found = kp_table_find(offer->table, column->name);
        column->values =
            found->type == KP_TYPE_STACK ? kp_fold_column(found) : kp_column_retain(found);
    }
    return column->values;
}

// Values that SQL holds equal have the same hash.
static uint64_t hash_value(struct kp_sql_value value)
{
    if (value.type == SQLITE_TEXT)
        return kp_hash_bytes(value.text.bytes, value.text.size);
    if (value.type == SQLITE_FLOAT && value.real == floor(value.real) && value.real >= -0x1p63 &&
        value.real < 0x1p63)
        return (uint64_t)(int64_t)value.real;
    return (uint64_t)value.integer;
}

static void make_chains(struct chains *chains, const struct kp_column *column)
{
    chains->nexts = kp_alloc(column->count + 1, sizeof(*chains->nexts));
    for (size_t row = column->count; row > 0; row--) {
        struct kp_sql_value value = kp_sql_value_at(column, row - 1);
        if (value.type == SQLITE_NULL)
            continue;
        struct kp_map_entry *first = kp_map_put(&chains->firsts, hash_value(value));
        chains->nexts[row] = (uint32_t)first->number;
        first->number = row;
    }
}

static int connect(sqlite3 *handle, void *context, int count, const char *const *arguments,
                   sqlite3_vtab **table, char **message)
{
    (void)count, (void)arguments;
    struct offer *offer = context;
    *table = &offer->base;
    int status = sqlite3_declare_vtab(handle, sqlite3_str_value(offer->declaration));
    if (status != SQLITE_OK)
        *message = sqlite3_mprintf("%s", sqlite3_errmsg(handle));
    return status;
}

static int disconnect(sqlite3_vtab *table)
{
    (void)table;
    return SQLITE_OK;
}

static bool can_sort(const sqlite3_index_info *plan)
{
    for (int i = 0; i < plan->nOrderBy; i++) {
        if (plan->aOrderBy[i].iColumn < 0)
            return false;
    }
    return plan->nOrderBy > 0;
}

static int best_index(sqlite3_vtab *table, sqlite3_index_info *plan)
{
    sqlite3_str *columns = sqlite3_str_new(NULL);
    int count = 0;
    for (int i = 0; i < plan->nConstraint; i++) {
        const struct sqlite3_index_constraint *constraint = &plan->aConstraint[i];
        if (constraint->usable && constraint->op == SQLITE_INDEX_CONSTRAINT_EQ &&
            constraint->iColumn >= 0 &&
            sqlite3_stricmp(sqlite3_vtab_collation(plan, i), "BINARY") == 0) {
            sqlite3_str_appendf(columns, "%d ", constraint->iColumn);
            plan->aConstraintUsage[i].argvIndex = ++count;
        }
    }
    plan->orderByConsumed = count == 0 && can_sort(plan);
    plan->idxNum = plan->orderByConsumed ? SORT : LOOK_UP;
    for (int i = 0; plan->orderByConsumed && i < plan->nOrderBy; i++) {
        const struct sqlite3_index_orderby *term = &plan->aOrderBy[i];
        sqlite3_str_appendf(columns, "%s%d ", term->desc ? "-" : "", term->iColumn + 1);
    }
    plan->idxStr = sqlite3_str_finish(columns);
    plan->needToFreeIdxStr = true;
    plan->estimatedCost = pow((double)((struct offer *)table)->table->rows + 2, 1.0 / (count + 1));
    plan->estimatedRows = (sqlite3_int64)plan->estimatedCost;
    return SQLITE_OK;
}

static int open_cursor(sqlite3_vtab *table, sqlite3_vtab_cursor **cursor)
{
    (void)table;
    *cursor = &KP_NEW(struct cursor)->base;
    return SQLITE_OK;
}

static int close_cursor(sqlite3_vtab_cursor *cursor)
{
    free(cursor);
    return SQLITE_OK;
}

static struct kp_sql_value wanted_value(sqlite3_value *given)
{
    struct kp_sql_value value = {.type = sqlite3_value_type(given)};
    if (value.type == SQLITE_TEXT) {
        value.text.bytes = (const char *)sqlite3_value_text(given);
        value.text.size = (size_t)sqlite3_value_bytes(given);
    } else if (value.type == SQLITE_FLOAT) {
        value.real = sqlite3_value_double(given);
    } else {
        value.integer = sqlite3_value_int64(given);
    }
    return value;
}

// A new reference to a column that sorts as SQL sorts the values of `column`.
static struct kp_column *as_sql_sorts(const struct kp_column *column)
{
    if (column->type != KP_TYPE_ADDRESS && column->type != KP_TYPE_UINT64)
        return kp_column_retain((struct kp_column *)column);
    struct kp_column *copy = kp_column_slice(column, 0, column->count);
    if (column->type == KP_TYPE_ADDRESS)
        copy->type = KP_TYPE_INT64;
    // Numbers that are one real to SQL must tie. The last real is 2^64.
    for (size_t row = 0; column->type == KP_TYPE_UINT64 && row < copy->count; row++) {
        double real = (double)copy->uint64s[row];
        if (copy->uint64s[row] > INT64_MAX)
            copy->uint64s[row] = real < 0x1p64 ? (uint64_t)real : UINT64_MAX;
    }
    return copy;
}

// Kept, since a subquery may be run for each row of another.
static const uint32_t *rows_in_order_of(struct offer *offer, const char *plan)
{
    KP_VEC_EACH (ordering, &offer->orderings) {
        if (strcmp(ordering->plan, plan) == 0)
            return ordering->rows;
    }
    KP_VEC(struct kp_sort_key) keys = {0};
    long term;
    for (char *rest = (char *)plan; (term = strtol(rest, &rest, 10));) {
        const struct kp_column *column = as_sql_sorts(values_of(offer, (int)labs(term) - 1));
        KP_VEC_PUSH(&keys, (struct kp_sort_key){column, (term < 0), (term > 0)});
    }
    uint32_t *rows = kp_sorted_rows(keys.items, keys.count, offer->table->rows, offer->table->rows);
    KP_VEC_EACH (key, &keys)
        kp_column_release((struct kp_column *)key->column);
    KP_VEC_FREE(&keys);
    KP_VEC_PUSH(&offer->orderings, (struct ordering){kp_strdup(plan), rows});
    return rows;
}

static int next(sqlite3_vtab_cursor *base)
{
    struct cursor *cursor = (struct cursor *)base;
    if (cursor->sorted)
        cursor->row = cursor->sorted < cursor->sorted_end ? *cursor->sorted++ + 1 : 0;
    else if (cursor->nexts)
        cursor->row = cursor->nexts[cursor->row];
    else if (cursor->row++ == ((struct offer *)base->pVtab)->table->rows)
        cursor->row = 0;
    return SQLITE_OK;
}

// A look-up follows the column with the most distinct values. SQLite tests each row again, so
// giving it too many is only slow.
static int filter(sqlite3_vtab_cursor *base, int plan_number, const char *plan, int count,
                  sqlite3_value **arguments)
{
    struct cursor *cursor = (struct cursor *)base;
    struct offer *offer = (struct offer *)base->pVtab;
    cursor->row = offer->table->rows ? 1 : 0;
    cursor->nexts = cursor->sorted = NULL;
    if (plan_number == SORT) {
        cursor->sorted = rows_in_order_of(offer, plan);
        cursor->sorted_end = cursor->sorted + offer->table->rows;
        return next(base);
    }
    size_t most_values = 0;
    for (int i = 0; i < count; i++) {
        int index = (int)strtol(plan, (char **)&plan, 10);
        struct offered_column *column = &offer->columns.items[index];
        struct kp_sql_value wanted = wanted_value(arguments[i]);
        if (wanted.type == SQLITE_NULL) {
            cursor->row = 0;
            break;
        }
        // SQL converts between text and numbers; and a single look-up is no slower than indexing.
        if ((wanted.type == SQLITE_TEXT) != column->is_text || column->lookups++ == 0)
            continue;
        if (!column->chains.nexts)
            make_chains(&column->chains, values_of(offer, index));
        if (column->chains.firsts.count < most_values)
            continue;
        const struct kp_map_entry *first = kp_map_find(&column->chains.firsts, hash_value(wanted));
        most_values = column->chains.firsts.count;
        cursor->row = first ? first->number : 0;
        cursor->nexts = column->chains.nexts;
    }
    return SQLITE_OK;
}

static int at_end(sqlite3_vtab_cursor *base)
{
    return ((struct cursor *)base)->row == 0;
}

static int cell(sqlite3_vtab_cursor *base, sqlite3_context *result, int index)
{
    const struct cursor *cursor = (struct cursor *)base;
    const struct kp_column *column = values_of((struct offer *)base->pVtab, index);
    if (cursor->sorted && cursor->sorted_end - cursor->sorted > PREFETCH_ROWS)
        __builtin_prefetch((char *)column->values +
                           cursor->sorted[PREFETCH_ROWS] * kp_type_size(column->type));
    struct kp_sql_value value = kp_sql_value_at(column, cursor->row - 1);
    if (value.type == SQLITE_INTEGER)
        sqlite3_result_int64(result, value.integer);
    else if (value.type == SQLITE_FLOAT)
        sqlite3_result_double(result, value.real);
    // Copied, since a pool of names moves when another column is derived.
    else if (value.type == SQLITE_TEXT)
        sqlite3_result_text64(result, value.text.bytes, value.text.size, SQLITE_TRANSIENT,
                              SQLITE_UTF8);
    return SQLITE_OK;
}

static int row_number(sqlite3_vtab_cursor *base, sqlite3_int64 *number)
{
    *number = (sqlite3_int64)((struct cursor *)base)->row;
    return SQLITE_OK;
}

static void destroy(void *object)
{
    struct offer *offer = object;
    KP_VEC_EACH (column, &offer->columns) {
        kp_column_release(column->values);
        kp_map_free(&column->chains.firsts);
        free(column->chains.nexts);
    }
    KP_VEC_FREE(&offer->columns);
    KP_VEC_EACH (ordering, &offer->orderings) {
        free(ordering->plan);
        free(ordering->rows);
    }
    KP_VEC_FREE(&offer->orderings);
    sqlite3_free(sqlite3_str_finish(offer->declaration));
    kp_table_release(offer->table);
    free(offer);
}

// `empty` is the table without its rows, which tells a derived column's type at no cost.
static void declare(struct kp_database *database, struct offer *offer, struct kp_table *empty,
                    const char *name)
{
    int repeats = 0;
    KP_VEC_EACH (column, &offer->columns) {
        if (strcmp(column->name, name) == 0)
            return;
        repeats += sqlite3_stricmp(column->name, name) == 0;
    }
    struct kp_column *model = kp_table_find(empty, name);
    bool is_text = model->type == KP_TYPE_TEXT || model->type == KP_TYPE_STACK;
    sqlite3_str_appendf(offer->declaration, "%s\"%w", offer->columns.count ? ", " : "", name);
    if (repeats)
        sqlite3_str_appendf(offer->declaration, ":%d", repeats);
    sqlite3_str_appendf(offer->declaration, "\" %s" KP_MODEL_MARK "%d",
                        is_text ? "TEXT" : "NUMERIC", (int)database->models.count);
    KP_VEC_PUSH(&offer->columns, (struct offered_column){.name = name, .is_text = is_text});
    KP_VEC_PUSH(&database->models,
                (struct kp_field){.name = kp_strdup(name), .column = kp_column_retain(model)});
}

bool kp_database_offer(struct kp_database *database, const char *name, struct kp_table *table,
                       struct kp_error *err)
{
    // Without xCreate, the module is itself a table of its name.
    static const sqlite3_module module = {
        .xConnect = connect,
        .xBestIndex = best_index,
        .xDisconnect = disconnect,
        .xOpen = open_cursor,
        .xClose = close_cursor,
        .xFilter = filter,
        .xNext = next,
        .xEof = at_end,
        .xColumn = cell,
        .xRowid = row_number,
    };
    struct offer *offer = KP_NEW(struct offer);
    offer->table = kp_table_retain(table);
    offer->declaration = sqlite3_str_new(NULL);
    sqlite3_str_appendall(offer->declaration, "CREATE TABLE offered(");
    KP_AUTO_TABLE struct kp_table *empty = kp_table_slice(table, 0, 0);
    KP_VEC_EACH (field, &table->fields)
        declare(database, offer, empty, field->name);
    KP_VEC_EACH (field, &table->fields) {
        for (const char *const *derived = kp_field_derived_names(field); *derived; derived++)
            declare(database, offer, empty, *derived);
    }
    sqlite3_str_appendall(offer->declaration, ")");
    return sqlite3_create_module_v2(database->handle, name, &module, offer, destroy) == SQLITE_OK ||
           kp_database_fail(database, err);
}
