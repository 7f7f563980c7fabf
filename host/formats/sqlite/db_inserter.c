#include "formats/sqlite/db_inserter.h"

#include "base/buffer.h"

#include <sqlite3.h>

enum {
    GROUP_VALUES = 256
};

void kp_db_inserter_init(struct kp_db_inserter *inserter, struct kp_database *database,
                         const char *head, size_t width)
{
    size_t group_rows = KP_MAX(GROUP_VALUES / width, 1);
    *inserter =
        (struct kp_db_inserter){database, kp_strdup(head), width, group_rows,
                                .values = kp_alloc(group_rows * width, sizeof(*inserter->values))};
}

void kp_db_inserter_free(struct kp_db_inserter *inserter)
{
    sqlite3_finalize(inserter->statements[0]);
    sqlite3_finalize(inserter->statements[1]);
    free(inserter->head);
    free(inserter->values);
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
        else
            sqlite3_bind_null(statement, i + 1);
    }
}

bool kp_db_inserter_flush(struct kp_db_inserter *inserter, struct kp_error *err)
{
    bool is_full = kp_db_inserter_is_full(inserter);
    size_t count = inserter->count, rows = is_full ? inserter->group_rows : 1;
    inserter->count = 0;
    sqlite3_stmt **statement = &inserter->statements[is_full];
    if (count && !*statement && !(*statement = prepare(inserter, rows, err)))
        return false;
    bool ok = true;
    for (size_t done = 0; done < count && ok; done += rows * inserter->width) {
        bind_values(*statement, inserter->values + done, rows * inserter->width);
        ok = sqlite3_step(*statement) == SQLITE_DONE || kp_database_fail(inserter->database, err);
        sqlite3_reset(*statement);
    }
    return ok;
}
