// Adds rows to one SQL table, many to a statement: starting a statement and finding the end of the
// table cost SQLite more than a row does.
#pragma once

#include "formats/sqlite/database.h"

struct kp_db_inserter {
    struct kp_database *database; // borrowed
    char *head;
    size_t width;
    size_t group_rows;
    struct sqlite3_stmt *statements[2]; // for one row and for a group, once needed
    struct kp_sql_value *values;
    size_t count; // of values that wait
};

// `head` is a statement up to its VALUES, with `width` columns. Begin it with INSERT OR FAIL or
// REPLACE, or SQLite keeps a journal by which to undo it.
void kp_db_inserter_init(struct kp_db_inserter *inserter, struct kp_database *database,
                         const char *head, size_t width);
// Drops the rows that wait. Takes a zeroed one.
void kp_db_inserter_free(struct kp_db_inserter *inserter);

// Inserts the rows that wait, and forgets them even if that fails.
bool kp_db_inserter_flush(struct kp_db_inserter *inserter, struct kp_error *err);

// Room for the values of one more row. It must not be full. A string must outlast the flush.
static inline struct kp_sql_value *kp_db_inserter_add(struct kp_db_inserter *inserter)
{
    inserter->count += inserter->width;
    return &inserter->values[inserter->count - inserter->width];
}

static inline bool kp_db_inserter_is_full(const struct kp_db_inserter *inserter)
{
    return inserter->count == inserter->group_rows * inserter->width;
}
