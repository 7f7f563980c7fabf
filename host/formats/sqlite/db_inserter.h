// Adds rows to one SQL table, many to a statement: starting a statement and finding the end of the
// table cost SQLite more than a row does. One thread can add rows while another inserts earlier
// ones.
#pragma once

#include "formats/sqlite/database.h"

struct kp_db_rows {
    KP_VEC(struct kp_sql_value) values;
    KP_VEC(char *) strings; // that the values point to
};

struct kp_db_inserter {
    struct kp_database *database; // borrowed
    char *head;
    size_t width;
    struct sqlite3_stmt *statements[2]; // for one row and for a group, once needed
    struct kp_db_rows added;
    struct kp_db_rows sealed;
};

// `head` is a statement up to its VALUES, with `width` columns. Begin it with INSERT OR FAIL or
// REPLACE, or SQLite keeps a journal by which to undo it.
void kp_db_inserter_init(struct kp_db_inserter *inserter, struct kp_database *database,
                         const char *head, size_t width);
// Drops the rows that were not inserted, and leaves it zeroed.
void kp_db_inserter_free(struct kp_db_inserter *inserter);

// Room for the values of one more row, valid until the next is added.
static inline struct kp_sql_value *kp_db_inserter_add(struct kp_db_inserter *inserter)
{
    KP_VEC_RESERVE(&inserter->added.values, inserter->added.values.count + inserter->width);
    inserter->added.values.count += inserter->width;
    return &inserter->added.values.items[inserter->added.values.count - inserter->width];
}

// A value for such a row, of SQLITE_TEXT or SQLITE_BLOB, with a copy of the bytes.
struct kp_sql_value kp_db_inserter_string(struct kp_db_inserter *inserter, int type,
                                          struct kp_string string);

// Makes the added rows the sealed ones, in place of those.
void kp_db_inserter_seal(struct kp_db_inserter *inserter);
// Inserts the sealed rows. No other thread may use the database meanwhile.
bool kp_db_inserter_run(struct kp_db_inserter *inserter, struct kp_error *err);
