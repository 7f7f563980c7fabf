// A connection to SQLite that takes its parameters from Tables and gives its results as Tables.
#pragma once

#include "table/table.h"

struct sqlite3;
struct sqlite3_stmt;

enum kp_database_mode {
    KP_DATABASE_MEMORY, // for queries that change nothing
    KP_DATABASE_READ,   // of a file that may be damaged: its views and triggers are ignored
    KP_DATABASE_WRITE,  // of a file that exists
    KP_DATABASE_DRAFT,  // of an open file, with no journal: the path is its descriptor in decimal
};

// Counted.
struct kp_database {
    struct sqlite3 *handle;
    enum kp_database_mode mode;
    char *action; // starts each message, as in: cannot read "a.db"
    // An empty column like each that queries can read in place, for results to take after.
    KP_VEC(struct kp_field) models;
    // For KP_DATABASE_READ: the size of the file with its log, and what the present call may yet
    // do.
    uint64_t file_bytes;
    int64_t steps_left;
    bool holds_still; // nobody was writing to the file
    size_t references;
};

struct kp_database *kp_database_open(const char *path, enum kp_database_mode mode,
                                     const char *action, struct kp_error *err);
struct kp_database *kp_database_retain(struct kp_database *database);
void kp_database_release(struct kp_database *database);

// Runs statements that have no parameters, and drops their results.
bool kp_database_execute(struct kp_database *database, const char *text, struct kp_error *err);

// Runs one statement. Its parameters come from the first row of `parameters`, whose columns are
// named "1" for the first `?`, and "x" for `:x`.
struct kp_table *kp_database_query(struct kp_database *database, const char *text,
                                   const struct kp_table *parameters, struct kp_error *err);

// Lets queries read `table`, which has a column, and its derived ones in place. Retains it.
bool kp_database_offer(struct kp_database *database, const char *name, struct kp_table *table,
                       struct kp_error *err);

// For this directory.

// Another connection to a file that is read, for another thread. NULL unless it is sure to see the
// same rows.
struct kp_database *kp_database_reopen(const struct kp_database *database);

// Fills `err` with the connection's latest failure, and returns false.
bool kp_database_fail(const struct kp_database *database, struct kp_error *err);
// The same for a file that SQLite can read, but whose content makes no sense.
bool kp_database_fail_damaged(const struct kp_database *database, const char *problem,
                              struct kp_error *err);

// Pages that refer to each other can make a small file seem endless. So each call on a file that is
// read begins with an allowance of steps, by the file's size, which SQLite's instructions use up.
void kp_database_renew_allowance(struct kp_database *database);
// A byte of text is a step too. False if none is left, which kp_database_fail then tells.
bool kp_database_charge(struct kp_database *database, size_t steps);

struct sqlite3_stmt *kp_database_prepare(struct kp_database *database, const char *text,
                                         struct kp_error *err);

// Finalizes a local statement when it leaves scope.
#define KP_AUTO_STATEMENT KP_CLEANUP(kp_statement_finalize_at)
void kp_statement_finalize_at(struct sqlite3_stmt **statement);

// The declared type of a column read in place ends in this and its index in `models`.
#define KP_MODEL_MARK " kperf"

// A value as SQL sees it.
struct kp_sql_value {
    int type; // SQLITE_NULL and so on
    union {
        int64_t integer;
        double real;
        struct kp_string text;
    };
};

// Not for a column of stacks. NaN is NULL, and an address has the bits of a signed integer.
struct kp_sql_value kp_sql_value_at(const struct kp_column *column, size_t row);
