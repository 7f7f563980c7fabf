// Runs a statement, and gathers its rows in columns whose types follow from the values.
#include "formats/sqlite/database.h"

#include <sqlite3.h>
#include <stdio.h>

static bool bind_parameters(const struct kp_database *database, sqlite3_stmt *statement,
                            const struct kp_table *parameters, struct kp_error *err)
{
    for (int i = 1; i <= sqlite3_bind_parameter_count(statement); i++) {
        const char *spelled = sqlite3_bind_parameter_name(statement, i);
        char numbered[16];
        snprintf(numbered, sizeof(numbered), "?%d", i);
        const struct kp_column *column =
            kp_table_column(parameters, (spelled ? spelled : numbered) + 1);
        if (!column || column->count == 0 || column->type == KP_TYPE_STACK) {
            kp_fail(err, KP_ERROR_USAGE, "%s: the parameter %s has no value", database->action,
                    spelled ? spelled : numbered);
            return kp_error_advise(err, "give a number, string, boolean or address for it");
        }
        struct kp_sql_value value = kp_sql_value_at(column, 0);
        if (value.type == SQLITE_INTEGER)
            sqlite3_bind_int64(statement, i, value.integer);
        else if (value.type == SQLITE_FLOAT)
            sqlite3_bind_double(statement, i, value.real);
        else if (value.type == SQLITE_TEXT)
            sqlite3_bind_text64(statement, i, value.text.bytes, value.text.size, SQLITE_STATIC,
                                SQLITE_UTF8);
    }
    return true;
}

// Takes over `old`, and gives its numbers and missing values in a column of another type.
static struct kp_column *convert(struct kp_column *old, enum kp_type type)
{
    struct kp_column *column =
        type == KP_TYPE_TEXT ? kp_column_new_text(NULL) : kp_column_new(type, NULL);
    for (size_t row = 0; row < old->count; row++) {
        if (kp_column_is_missing(old, row))
            kp_column_push_missing(column);
        else if (type == KP_TYPE_DOUBLE)
            kp_column_push_double(column, (double)old->int64s[row]);
        else if (type == KP_TYPE_BOOL)
            kp_column_push_bool(column, old->int64s[row]);
        else
            kp_column_push_uint64(column, old->uint64s[row]);
    }
    kp_column_release(old);
    return column;
}

// False if the column would hold both text and numbers.
static bool push_result(struct kp_column **column, sqlite3_stmt *statement, int index)
{
    int type = sqlite3_column_type(statement, index);
    bool is_text = type == SQLITE_TEXT || type == SQLITE_BLOB;
    if (type == SQLITE_NULL) {
        kp_column_push_missing(*column);
        return true;
    }
    if (is_text != ((*column)->type == KP_TYPE_TEXT)) {
        if (kp_column_has_values(*column))
            return false;
        *column = convert(*column, KP_TYPE_TEXT);
    } else if (type == SQLITE_FLOAT && (*column)->type == KP_TYPE_INT64) {
        *column = convert(*column, KP_TYPE_DOUBLE);
    }
    if (is_text) {
        const char *bytes = sqlite3_column_blob(statement, index);
        kp_column_push_text(*column, bytes, (size_t)sqlite3_column_bytes(statement, index));
    } else if ((*column)->type == KP_TYPE_DOUBLE) {
        kp_column_push_double(*column, sqlite3_column_double(statement, index));
    } else {
        kp_column_push_int64(*column, sqlite3_column_int64(statement, index));
    }
    return true;
}

// The column that a result comes straight from; or for an expression, an address of its name.
static const struct kp_column *model_of(const struct kp_database *database, sqlite3_stmt *statement,
                                        int index)
{
    const char *declared = sqlite3_column_decltype(statement, index);
    const char *mark = declared ? strstr(declared, KP_MODEL_MARK) : NULL;
    size_t number = mark ? strtoul(mark + strlen(KP_MODEL_MARK), NULL, 10) : SIZE_MAX;
    if (number < database->models.count)
        return database->models.items[number].column;
    KP_VEC_EACH (model, &database->models) {
        if (model->column->type == KP_TYPE_ADDRESS &&
            strcmp(model->name, sqlite3_column_name(statement, index)) == 0)
            return model->column;
    }
    return NULL;
}

static bool holds_only_flags(const struct kp_column *column)
{
    for (size_t row = 0; row < column->count; row++) {
        if (column->uint64s[row] > 1)
            return false;
    }
    return true;
}

// Takes over `column`, and gives it the type and unit of `model` as far as its values allow.
static struct kp_column *take_after(struct kp_column *column, const struct kp_column *model)
{
    if (!model)
        return column;
    if (column->type == KP_TYPE_INT64) {
        if (model->type == KP_TYPE_ADDRESS ||
            (model->type == KP_TYPE_BOOL && holds_only_flags(column)))
            column = convert(column, model->type);
        else if (!kp_column_has_values(column) && !kp_type_is_number(model->type))
            column = convert(column, KP_TYPE_TEXT);
    }
    kp_column_set_unit(column, model->unit);
    return column;
}

static bool read_rows(struct kp_database *database, sqlite3_stmt *statement,
                      struct kp_column **columns, struct kp_error *err)
{
    int status;
    while ((status = sqlite3_step(statement)) == SQLITE_ROW) {
        for (int i = 0; columns[i]; i++) {
            int type = sqlite3_column_type(statement, i);
            if ((type == SQLITE_TEXT || type == SQLITE_BLOB) &&
                !kp_database_charge(database, (size_t)sqlite3_column_bytes(statement, i)))
                return kp_database_fail(database, err);
            if (push_result(&columns[i], statement, i))
                continue;
            if (database->mode == KP_DATABASE_READ)
                return kp_database_fail_damaged(database, "a value of the wrong type", err);
            kp_fail(err, KP_ERROR_USAGE, "%s: \"%s\" has both text and numbers", database->action,
                    sqlite3_column_name(statement, i));
            return kp_error_advise(err, "a column holds one kind of value: use CAST(... AS TEXT)");
        }
    }
    return status == SQLITE_DONE || kp_database_fail(database, err);
}

static struct kp_table *gather(struct kp_database *database, sqlite3_stmt *statement,
                               struct kp_error *err)
{
    int count = sqlite3_column_count(statement);
    KP_AUTO_FREE struct kp_column **columns =
        kp_alloc((size_t)count + 1, sizeof(struct kp_column *));
    for (int i = 0; i < count; i++)
        columns[i] = kp_column_new(KP_TYPE_INT64, NULL);
    struct kp_table *table = read_rows(database, statement, columns, err) ? kp_table_new() : NULL;
    for (int i = 0; i < count; i++) {
        if (!table) {
            kp_column_release(columns[i]);
            continue;
        }
        const char *given = sqlite3_column_name(statement, i);
        KP_AUTO_FREE char *name = kp_strdup(given);
        // As SQLite itself names the repeats in a subquery.
        for (int repeat = 1; !name[0] || kp_table_column(table, name); repeat++) {
            free(name);
            name = kp_format("%s:%d", given, repeat);
        }
        kp_table_add(table, name, take_after(columns[i], model_of(database, statement, i)));
    }
    return table;
}

// Whether `text` holds more than white space, semicolons and comments.
static bool has_statement(const struct kp_database *database, const char *text)
{
    KP_AUTO_STATEMENT sqlite3_stmt *statement = NULL;
    return sqlite3_prepare_v2(database->handle, text, -1, &statement, NULL) != SQLITE_OK ||
           statement;
}

struct kp_table *kp_database_query(struct kp_database *database, const char *text,
                                   const struct kp_table *parameters, struct kp_error *err)
{
    KP_AUTO_STATEMENT sqlite3_stmt *statement = NULL;
    const char *rest;
    kp_database_renew_allowance(database);
    if (sqlite3_prepare_v2(database->handle, text, -1, &statement, &rest) != SQLITE_OK) {
        kp_database_fail(database, err);
        return NULL;
    }
    bool is_select = sqlite3_stmt_readonly(statement) && sqlite3_column_count(statement) > 0;
    if (!statement || has_statement(database, rest) ||
        (database->mode == KP_DATABASE_MEMORY && !is_select)) {
        kp_fail(err, KP_ERROR_USAGE, "%s: it must be one SELECT statement", database->action);
        kp_error_advise(err, "Tables never change; name the steps of a query with WITH");
        return NULL;
    }
    return bind_parameters(database, statement, parameters, err) ? gather(database, statement, err)
                                                                 : NULL;
}
