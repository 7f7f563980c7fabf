#include "export/database.h"

#include "base/buffer.h"
#include "export/database_file.h"

#include <errno.h>
#include <math.h>
#include <sqlite3.h>
#include <unistd.h>

enum {
    BUSY_TIMEOUT_MS = 2000
};

bool kp_database_fail_damaged(const struct kp_database *database, const char *problem,
                              struct kp_error *err)
{
    kp_fail(err, KP_ERROR_FORMAT, "%s: it is damaged (%s)", database->action, problem);
    return kp_error_advise(err, "copy it again, with its -wal file if it has one; or rescue what "
                                "is left with `.recover` in sqlite3");
}

bool kp_database_fail(const struct kp_database *database, struct kp_error *err)
{
    int code = sqlite3_errcode(database->handle) & 0xff;
    int errnum = code == SQLITE_FULL ? ENOSPC : sqlite3_system_errno(database->handle);
    const char *message = sqlite3_errmsg(database->handle);
    if (code == SQLITE_NOMEM)
        kp_out_of_memory();
    if (errnum && (code == SQLITE_CANTOPEN || code == SQLITE_IOERR || code == SQLITE_FULL))
        return kp_fail_errno(err, errnum, "%s", database->action);
    if (code == SQLITE_BUSY) {
        kp_fail(err, KP_ERROR_SYSTEM, "%s: another program has locked it", database->action);
        return kp_error_advise(err, "end that program's transaction");
    }
    if (code == SQLITE_NOTADB) {
        kp_fail(err, KP_ERROR_FORMAT, "%s: it is no SQLite database", database->action);
        return kp_error_advise(err, "give a .db file that kperf-lua saved");
    }
    if (database->mode == KP_DATABASE_READ && code != SQLITE_READONLY)
        return kp_database_fail_damaged(database, message, err);
    return kp_fail(err, database->mode == KP_DATABASE_MEMORY ? KP_ERROR_USAGE : KP_ERROR_SYSTEM,
                   "%s: %s", database->action, message);
}

static void configure(struct kp_database *database)
{
    sqlite3 *handle = database->handle;
    sqlite3_busy_timeout(handle, BUSY_TIMEOUT_MS);
    sqlite3_limit(handle, SQLITE_LIMIT_ATTACHED, 0);
    // Else a misspelt name in double quotes is taken for a string.
    sqlite3_db_config(handle, SQLITE_DBCONFIG_DQS_DML, 0, NULL);
    if (database->mode == KP_DATABASE_READ) {
        sqlite3_db_config(handle, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, NULL);
        sqlite3_db_config(handle, SQLITE_DBCONFIG_ENABLE_VIEW, 0, NULL);
        sqlite3_drop_modules(handle, NULL);
    }
}

static bool has_companion(const char *path, const char *ending)
{
    KP_AUTO_FREE char *real_path = realpath(path, NULL);
    KP_AUTO_FREE char *companion = kp_format("%s%s", real_path ? real_path : path, ending);
    return access(companion, F_OK) == 0;
}

static void append_uri(struct kp_buffer *uri, const char *path, enum kp_database_mode mode)
{
    if (mode == KP_DATABASE_MEMORY) {
        kp_buffer_append_text(uri, ":memory:");
        return;
    }
    if (mode == KP_DATABASE_DRAFT) {
        kp_buffer_printf(uri, "file:%s?vfs=%s", path, kp_database_descriptor_vfs());
        return;
    }
    kp_buffer_append_text(uri, path[0] == '/' ? "file:" : "file:./");
    for (const char *byte = path; *byte; byte++)
        kp_buffer_printf(uri, "%%%02x", (unsigned char)*byte);
    // Nobody is writing to it then. Otherwise SQLite would want to make files beside it.
    if (mode == KP_DATABASE_READ && !has_companion(path, "-wal") &&
        !has_companion(path, "-journal"))
        kp_buffer_append_text(uri, "?immutable=1");
}

struct kp_database *kp_database_open(const char *path, enum kp_database_mode mode,
                                     const char *action, struct kp_error *err)
{
    struct kp_database *database = KP_NEW(struct kp_database);
    *database = (struct kp_database){.mode = mode, .action = kp_strdup(action), .references = 1};
    KP_AUTO_BUFFER struct kp_buffer uri = {0};
    append_uri(&uri, path, mode);
    int flags = SQLITE_OPEN_URI | SQLITE_OPEN_NOMUTEX |
                (mode == KP_DATABASE_READ ? SQLITE_OPEN_READONLY : SQLITE_OPEN_READWRITE);
    if (sqlite3_open_v2(uri.bytes, &database->handle, flags, NULL) != SQLITE_OK) {
        kp_database_fail(database, err);
        kp_database_release(database);
        return NULL;
    }
    configure(database);
    return database;
}

struct kp_database *kp_database_retain(struct kp_database *database)
{
    database->references++;
    return database;
}

void kp_database_release(struct kp_database *database)
{
    if (--database->references)
        return;
    sqlite3_close(database->handle);
    KP_VEC_EACH (model, &database->models) {
        free(model->name);
        kp_column_release(model->column);
    }
    KP_VEC_FREE(&database->models);
    free(database->action);
    free(database);
}

bool kp_database_execute(struct kp_database *database, const char *text, struct kp_error *err)
{
    return sqlite3_exec(database->handle, text, NULL, NULL, NULL) == SQLITE_OK ||
           kp_database_fail(database, err);
}

sqlite3_stmt *kp_database_prepare(struct kp_database *database, const char *text,
                                  struct kp_error *err)
{
    sqlite3_stmt *statement = NULL;
    if (sqlite3_prepare_v2(database->handle, text, -1, &statement, NULL) != SQLITE_OK)
        kp_database_fail(database, err);
    return statement;
}

void kp_statement_finalize_at(sqlite3_stmt **statement)
{
    sqlite3_finalize(*statement);
}

struct kp_sql_value kp_sql_value_at(const struct kp_column *column, size_t row)
{
    if (kp_column_is_missing(column, row))
        return (struct kp_sql_value){.type = SQLITE_NULL};
    switch (column->type) {
    case KP_TYPE_BOOL:
        return (struct kp_sql_value){SQLITE_INTEGER, .integer = column->bools[row]};
    case KP_TYPE_INT32:
        return (struct kp_sql_value){SQLITE_INTEGER, .integer = column->int32s[row]};
    case KP_TYPE_DOUBLE:
        return (struct kp_sql_value){isnan(column->doubles[row]) ? SQLITE_NULL : SQLITE_FLOAT,
                                     .real = column->doubles[row]};
    case KP_TYPE_TEXT:
        return (struct kp_sql_value){SQLITE_TEXT, .text = kp_column_text(column, row)};
    default:
        if (column->type == KP_TYPE_UINT64 && column->int64s[row] < 0)
            return (struct kp_sql_value){SQLITE_FLOAT, .real = (double)column->uint64s[row]};
        return (struct kp_sql_value){SQLITE_INTEGER, .integer = column->int64s[row]};
    }
}
