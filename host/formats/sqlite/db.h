// The rows of a .db file, and the strings, addresses and stacks that they refer to by id.
// docs/storage.md describes the tables; lua/kperf/internal/db/ creates them and says which column
// goes where.
#pragma once

#include "formats/sqlite/database.h"

// The tables that rows refer to: kperf_text, kperf_module and so on.
enum kp_db_entry {
    KP_ENTRY_TEXT,
    KP_ENTRY_MODULE,
    KP_ENTRY_PLACE,
    KP_ENTRY_CODE,
    KP_ENTRY_DATA,
    KP_ENTRY_STACK,
    KP_ENTRY_KINDS
};

// How a column is stored.
struct kp_db_type {
    const char *name; // as in the file
    enum kp_type type;
    // A code address is an id in kperf_code. A data address is two SQL values: itself, then an id
    // in kperf_data. So is a stack: its id, then that in kperf_code of its innermost frame of a
    // runtime. A reader takes only one of those two.
    enum kp_address_kind address;
    bool is_one_frame; // a stack that is read from the second
};

const struct kp_db_type *kp_db_type_of(const struct kp_column *column);
// NULL if there is none.
const struct kp_db_type *kp_db_type_named(const char *name);

// Adds rows to a file that it alone writes to. After a failure it can only be freed.
struct kp_db_writer;

struct kp_db_writer *kp_db_writer_new(struct kp_database *database);
void kp_db_writer_free(struct kp_db_writer *writer);

// Corrects the stored names of the modules that are no longer in use, or at last of all, and lets
// the former go.
bool kp_db_writer_settle(struct kp_db_writer *writer, bool is_last, struct kp_error *err);

// Inserts the rows of `table`. `insert` is a statement up to its VALUES, with an SQL column for
// each stored value. `whole` is the Table that the columns are from, whose data types are stored
// too.
bool kp_db_write(struct kp_db_writer *writer, const char *insert, const struct kp_table *table,
                 struct kp_table *whole, struct kp_error *err);

// Turns the results of a SELECT back into Tables. After a failure it can only be freed.
struct kp_db_reader;

// Unless `numbered` is 0, the rows have the ids from 1 to that, and the SELECT has two parameters:
// the first and the last of those that it is to give.
struct kp_db_reader *kp_db_reader_new(struct kp_database *database, const char *select,
                                      size_t numbered, struct kp_error *err);
void kp_db_reader_free(struct kp_db_reader *reader);

// Says what the next of the SELECT's values are. `unit` may be NULL. With `has_types`, a column of
// data addresses brings those of KP_DATA_TYPE_COLUMNS.
void kp_db_reader_expect(struct kp_db_reader *reader, const char *name,
                         const struct kp_db_type *type, const char *unit, bool has_types);

// Reads the next `rows`, or fewer at the end. `wants_all` says that the rest will follow.
bool kp_db_load(struct kp_db_reader *reader, size_t rows, bool wants_all, size_t *loaded,
                struct kp_error *err);
// The rows that were read since they were last taken.
struct kp_table *kp_db_read(struct kp_db_reader *reader, bool take);
