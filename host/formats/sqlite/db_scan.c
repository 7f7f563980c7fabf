#include "formats/sqlite/db_scan.h"

#include "base/workers.h"

#include <sqlite3.h>

enum {
    // Fewer are not worth further connections.
    LEAST_SHARED_PIECES = 16,
};

struct scanner {
    struct kp_database *database;
    sqlite3_stmt *statement;
    struct kp_db_piece piece;
    bool failed;
    struct kp_error error;
};

struct scan {
    const char *select;
    int64_t first;
    int64_t last;
    kp_db_consumer *consume;
    void *context;
    struct scanner *scanners; // by slot
    const struct kp_error *error;
};

bool kp_db_fetch(const struct kp_database *database, sqlite3_stmt *statement, size_t rows,
                 struct kp_db_piece *piece, struct kp_error *err)
{
    size_t width = piece->width = (size_t)sqlite3_column_count(statement), count = 0;
    int status = SQLITE_DONE;
    for (; count < rows && (status = sqlite3_step(statement)) == SQLITE_ROW; count++) {
        KP_VEC_RESERVE(&piece->cells, (count + 1) * width);
        struct kp_db_cell *cells = &piece->cells.items[count * width];
        for (size_t i = 0; i < width; i++) {
            sqlite3_value *value = sqlite3_column_value(statement, (int)i);
            int type = cells[i].type = sqlite3_value_type(value);
            if (type == SQLITE_FLOAT)
                cells[i].real = sqlite3_value_double(value);
            else
                cells[i].integer = type == SQLITE_INTEGER ? sqlite3_value_int64(value) : 0;
        }
    }
    piece->rows = count;
    return status == SQLITE_ROW || status == SQLITE_DONE || kp_database_fail(database, err);
}

static void read_piece(void *context, size_t index, size_t slot)
{
    const struct scan *scan = context;
    struct scanner *scanner = &scan->scanners[slot];
    if (!scanner->statement)
        scanner->statement = kp_database_prepare(scanner->database, scan->select, &scanner->error);
    if ((scanner->failed = !scanner->statement))
        return;
    int64_t first = scan->first + (int64_t)index * KP_DB_PIECE_ROWS;
    sqlite3_bind_int64(scanner->statement, 1, first);
    sqlite3_bind_int64(scanner->statement, 2, KP_MIN(first + KP_DB_PIECE_ROWS - 1, scan->last));
    scanner->failed = !kp_db_fetch(scanner->database, scanner->statement, SIZE_MAX, &scanner->piece,
                                   &scanner->error);
    sqlite3_reset(scanner->statement);
}

static bool hand_over(void *context, size_t index, size_t slot)
{
    (void)index;
    struct scan *scan = context;
    const struct scanner *scanner = &scan->scanners[slot];
    scan->error = scanner->failed ? &scanner->error : NULL;
    return !scanner->failed && scan->consume(scan->context, &scanner->piece);
}

bool kp_db_scan(struct kp_database *database, const char *select, int64_t first, int64_t last,
                kp_db_consumer *consume, void *context, struct kp_error *err)
{
    size_t pieces = last < first ? 0 : (size_t)(last - first) / KP_DB_PIECE_ROWS + 1;
    size_t threads = pieces < LEAST_SHARED_PIECES ? 1 : kp_workers_count();
    size_t slots = threads > 1 ? 2 * threads : 1, opened = 0;
    KP_AUTO_FREE struct scanner *scanners = kp_alloc(slots, sizeof(*scanners));
    struct scan scan = {select, first, last, consume, context, scanners, NULL};
    // A scan reads each page once, so a cache would only take fresh memory.
    while (slots > 1 && opened < slots &&
           (scanners[opened].database = kp_database_reopen(database)))
        sqlite3_exec(scanners[opened++].database->handle, "PRAGMA cache_size = 32", NULL, NULL,
                     NULL);
    if (opened == slots) {
        kp_parallel_ordered(pieces, read_piece, hand_over, &scan);
    } else {
        if (opened == 0)
            scanners[opened++].database = kp_database_retain(database);
        bool goes_on = true;
        for (size_t i = 0; i < pieces && goes_on; i++) {
            read_piece(&scan, i, 0);
            goes_on = hand_over(&scan, i, 0);
        }
    }
    if (scan.error)
        *err = *scan.error;
    for (size_t i = 0; i < opened; i++) {
        sqlite3_finalize(scanners[i].statement);
        KP_VEC_FREE(&scanners[i].piece.cells);
        kp_database_release(scanners[i].database);
    }
    return !scan.error;
}
