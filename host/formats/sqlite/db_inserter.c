#include "formats/sqlite/db_inserter.h"

#include "base/buffer.h"

#include <sqlite3.h>

enum {
    GROUP_VALUES = 256
};

void kp_db_inserter_init(struct kp_db_inserter *inserter, struct kp_database *database,
                         const char *head, size_t width)
{
    *inserter = (struct kp_db_inserter){database, kp_strdup(head), .width = width};
}

static void clear(struct kp_db_rows *rows)
{
    KP_VEC_EACH (string, &rows->strings)
        free(*string);
    rows->values.count = rows->strings.count = 0;
}

static void free_rows(struct kp_db_rows *rows)
{
    clear(rows);
    KP_VEC_FREE(&rows->values);
    KP_VEC_FREE(&rows->strings);
}

void kp_db_inserter_free(struct kp_db_inserter *inserter)
{
    sqlite3_finalize(inserter->statements[0]);
    sqlite3_finalize(inserter->statements[1]);
    free(inserter->head);
    free_rows(&inserter->added);
    free_rows(&inserter->sealed);
    *inserter = (struct kp_db_inserter){0};
}

struct kp_sql_value kp_db_inserter_string(struct kp_db_inserter *inserter, int type,
                                          struct kp_string string)
{
    char *copy = kp_memdup(string.bytes, string.size + 1);
    KP_VEC_PUSH(&inserter->added.strings, copy);
    return (struct kp_sql_value){type, .text = {copy, string.size}};
}

void kp_db_inserter_seal(struct kp_db_inserter *inserter)
{
    struct kp_db_rows inserted = inserter->sealed;
    clear(&inserted);
    inserter->sealed = inserter->added;
    inserter->added = inserted;
}

static sqlite3_stmt *prepare(const struct kp_db_inserter *inserter, size_t rows,
                             struct kp_error *err)
{
    KP_AUTO_BUFFER struct kp_buffer text = {0};
    kp_buffer_printf(&text, "%s VALUES (?", inserter->head);
    for (size_t i = 1; i < rows * inserter->width; i++)
        kp_buffer_append_text(&text, i % inserter->width ? ",?" : "),(?");
    kp_buffer_append_text(&text, ")");
    return kp_database_prepare(inserter->database, text.bytes, err);
}

static void bind_values(sqlite3_stmt *statement, const struct kp_sql_value *values, size_t count)
{
    for (int i = 0; i < (int)count; i++) {
        if (values[i].type == SQLITE_INTEGER)
            sqlite3_bind_int64(statement, i + 1, values[i].integer);
        else if (values[i].type == SQLITE_FLOAT)
            sqlite3_bind_double(statement, i + 1, values[i].real);
        else if (values[i].type == SQLITE_TEXT)
            sqlite3_bind_text64(statement, i + 1, values[i].text.bytes, values[i].text.size,
                                SQLITE_STATIC, SQLITE_UTF8);
        else if (values[i].type == SQLITE_BLOB)
            sqlite3_bind_blob64(statement, i + 1, values[i].text.bytes, values[i].text.size,
                                SQLITE_STATIC);
        else
            sqlite3_bind_null(statement, i + 1);
    }
}

bool kp_db_inserter_run(struct kp_db_inserter *inserter, struct kp_error *err)
{
    size_t count = inserter->sealed.values.count, width = inserter->width;
    bool ok = true;
    for (size_t done = 0, rows = 0; done < count && ok; done += rows * width) {
        rows = KP_MAX(GROUP_VALUES / width, 1);
        rows = done + rows * width <= count ? rows : 1;
        sqlite3_stmt **statement = &inserter->statements[rows > 1];
        if (!*statement && !(*statement = prepare(inserter, rows, err)))
            return false;
        bind_values(*statement, inserter->sealed.values.items + done, rows * width);
        ok = sqlite3_step(*statement) == SQLITE_DONE || kp_database_fail(inserter->database, err);
        sqlite3_reset(*statement);
    }
    return ok;
}
