#include "formats/sqlite/database.h"

#include "base/buffer.h"
#include "base/destination.h"
#include "base/sysfs.h"
#include "formats/sqlite/database_file.h"
#include "symbol/paths.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <sqlite3.h>
#include <unistd.h>

enum {
    BUSY_TIMEOUT_MS = 2000,
    FIRST_STEPS = 1 << 20,
    STEPS_PER_BYTE = 64,
    STEPS_BETWEEN_CHECKS = 1000,
};

bool kp_database_fail_damaged(const struct kp_database *database, const char *problem,
                              struct kp_error *err)
{
    kp_fail(err, KP_ERROR_FORMAT, "%s: it is damaged (%s)", database->action, problem);
    return kp_error_advise(err, "copy it again, with its -wal file if it has one; or rescue what "
                                "is left with `.recover` in sqlite3");
}

// If it is a commit that fails, only the file or its log knows why.
static int errnum_of_files(sqlite3 *handle)
{
    int errnum = 0;
    sqlite3_file *log = NULL;
    sqlite3_file_control(handle, "main", SQLITE_FCNTL_LAST_ERRNO, &errnum);
    sqlite3_file_control(handle, "main", SQLITE_FCNTL_JOURNAL_POINTER, &log);
    if (!errnum && log && log->pMethods)
        log->pMethods->xFileControl(log, SQLITE_FCNTL_LAST_ERRNO, &errnum);
    return errnum;
}

bool kp_database_fail(const struct kp_database *database, struct kp_error *err)
{
    bool malloc_has_failed = errno == ENOMEM;
    int code = sqlite3_errcode(database->handle) & 0xff;
    int errnum = code == SQLITE_FULL ? ENOSPC : sqlite3_system_errno(database->handle);
    if (code == SQLITE_IOERR && !errnum)
        errnum = errnum_of_files(database->handle);
    const char *message = sqlite3_errmsg(database->handle);
    // SQLite also says so of a size in the file that it would never ask malloc for.
    if (code == SQLITE_NOMEM && database->mode == KP_DATABASE_READ && !malloc_has_failed)
        return kp_database_fail_damaged(database, "a size in it is impossible", err);
    if (code == SQLITE_NOMEM)
        kp_out_of_memory();
    if (errnum && (code == SQLITE_CANTOPEN || code == SQLITE_IOERR || code == SQLITE_FULL))
        return kp_fail_errno(err, errnum, "%s", database->action);
    if (code == SQLITE_BUSY) {
        kp_fail(err, KP_ERROR_SYSTEM, "%s: another program has locked it", database->action);
        return kp_error_advise(err, "end that program's transaction");
    }
    if (database->mode == KP_DATABASE_READ && database->steps_left < 0)
        return kp_database_fail_damaged(database, "it takes more work than its size explains", err);
    if (code == SQLITE_NOTADB) {
        kp_fail(err, KP_ERROR_FORMAT, "%s: it is no SQLite database", database->action);
        return kp_error_advise(err, "give a .db file that kperf-lua saved");
    }
    if (database->mode == KP_DATABASE_READ && code != SQLITE_READONLY)
        return kp_database_fail_damaged(database, message, err);
    return kp_fail(err, database->mode == KP_DATABASE_MEMORY ? KP_ERROR_USAGE : KP_ERROR_SYSTEM,
                   "%s: %s", database->action, message);
}

void kp_database_renew_allowance(struct kp_database *database)
{
    database->steps_left = FIRST_STEPS + (int64_t)database->file_bytes * STEPS_PER_BYTE;
}

bool kp_database_charge(struct kp_database *database, size_t steps)
{
    database->steps_left -= (int64_t)steps;
    return database->mode != KP_DATABASE_READ || database->steps_left >= 0;
}

static int is_overdrawn(void *database)
{
    return !kp_database_charge(database, STEPS_BETWEEN_CHECKS);
}

static uint64_t size_of(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 ? (uint64_t)status.st_size : 0;
}

static void configure(struct kp_database *database)
{
    sqlite3 *handle = database->handle;
    sqlite3_busy_timeout(handle, BUSY_TIMEOUT_MS);
    sqlite3_limit(handle, SQLITE_LIMIT_ATTACHED, 0);
    // Else a misspelled name in double quotes is taken for a string.
    sqlite3_db_config(handle, SQLITE_DBCONFIG_DQS_DML, 0, NULL);
    if (database->mode == KP_DATABASE_READ) {
        sqlite3_db_config(handle, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, NULL);
        sqlite3_db_config(handle, SQLITE_DBCONFIG_ENABLE_VIEW, 0, NULL);
        sqlite3_drop_modules(handle, NULL);
        sqlite3_exec(handle, "PRAGMA cell_size_check = ON", NULL, NULL, NULL);
        // The log first, since its pages may move to the file meanwhile.
        const char *path = sqlite3_db_filename(handle, "main");
        database->file_bytes = size_of(sqlite3_filename_wal(path));
        database->file_bytes += size_of(path);
        kp_database_renew_allowance(database);
        sqlite3_progress_handler(handle, STEPS_BETWEEN_CHECKS, is_overdrawn, database);
    }
}

// The files that SQLite keeps beside a database: its log, the log's index, and its journal.
static const char *const COMPANIONS[] = {"-wal", "-shm", "-journal"};

// The type of such a file as S_IFMT masks it, or 0 if there is none.
static mode_t companion_type(const char *path, const char *suffix)
{
    KP_AUTO_FREE char *real_path = realpath(path, NULL);
    KP_AUTO_FREE char *companion = kp_format("%s%s", real_path ? real_path : path, suffix);
    struct stat status;
    return lstat(companion, &status) == 0 ? status.st_mode & S_IFMT : 0;
}

// SQLite would wait on a FIFO.
static bool check_companions(const struct kp_database *database, const char *path,
                             struct kp_error *err)
{
    for (size_t i = 0; i < KP_COUNT(COMPANIONS); i++) {
        mode_t type = companion_type(path, COMPANIONS[i]);
        if (type && type != S_IFREG) {
            kp_fail(err, KP_ERROR_FORMAT, "%s: its %s file is not a plain file", database->action,
                    COMPANIONS[i]);
            return kp_error_advise(err, "remove that, or copy the database to another directory");
        }
    }
    return true;
}

// Makes the companions of a new database, since SQLite would write to any that another user had
// made. Gives its path with no link among the directories, which the caller frees, or NULL.
static char *reserve(const struct kp_database *database, const char *path, struct kp_error *err)
{
    const char *name;
    KP_AUTO_CLOSE int directory = kp_destination_directory(path, &name);
    bool is_made = directory >= 0;
    for (size_t i = 0; is_made && i < KP_COUNT(COMPANIONS); i++) {
        KP_AUTO_FREE char *companion = kp_format("%s%s", name, COMPANIONS[i]);
        KP_AUTO_CLOSE int fd = openat(directory, companion, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                                      S_IRUSR | S_IWUSR);
        is_made = fd >= 0;
    }
    KP_AUTO_FREE char *real_directory = is_made ? kp_path_of(directory) : NULL;
    if (real_directory)
        return kp_format("%s/%s", real_directory, name);
    kp_destination_fail(err, errno == EEXIST ? KP_PLANTED : errno, database->action);
    return NULL;
}

static void append_uri(struct kp_buffer *uri, const char *path, const struct kp_database *database)
{
    enum kp_database_mode mode = database->mode;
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
    // Otherwise SQLite would want to make files beside it.
    if (database->holds_still)
        kp_buffer_append_text(uri, "?immutable=1");
}

// SQLite would count its memory under one lock, for which all threads' connections then wait.
static void stop_counting_memory(void)
{
    static bool is_done;
    if (!is_done)
        sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
    is_done = true;
}

struct kp_database *kp_database_open(const char *path, enum kp_database_mode mode,
                                     const char *action, struct kp_error *err)
{
    stop_counting_memory();
    struct kp_database *database = KP_NEW(struct kp_database);
    *database = (struct kp_database){.mode = mode, .action = kp_strdup(action), .references = 1};
    KP_AUTO_FREE char *reserved = mode == KP_DATABASE_WRITE ? reserve(database, path, err) : NULL;
    if (mode == KP_DATABASE_WRITE
            ? !reserved
            : mode == KP_DATABASE_READ && !check_companions(database, path, err)) {
        kp_database_release(database);
        return NULL;
    }
    KP_AUTO_BUFFER struct kp_buffer uri = {0};
    database->holds_still = mode == KP_DATABASE_READ && !companion_type(path, "-wal") &&
                            !companion_type(path, "-journal");
    append_uri(&uri, reserved ? reserved : path, database);
    int flags = SQLITE_OPEN_URI | SQLITE_OPEN_NOMUTEX | (reserved ? SQLITE_OPEN_NOFOLLOW : 0) |
                (mode == KP_DATABASE_READ ? SQLITE_OPEN_READONLY : SQLITE_OPEN_READWRITE);
    if (sqlite3_open_v2(uri.bytes, &database->handle, flags, NULL) != SQLITE_OK) {
        kp_database_fail(database, err);
        kp_database_release(database);
        return NULL;
    }
    configure(database);
    return database;
}

struct kp_database *kp_database_reopen(const struct kp_database *database)
{
    if (!database->holds_still)
        return NULL;
    struct kp_error ignored;
    struct kp_database *other = kp_database_open(sqlite3_db_filename(database->handle, "main"),
                                                 KP_DATABASE_READ, database->action, &ignored);
    int has_moved = true;
    sqlite3_file_control(database->handle, "main", SQLITE_FCNTL_HAS_MOVED, &has_moved);
    if (!other || (other->holds_still && !has_moved))
        return other;
    kp_database_release(other);
    return NULL;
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
