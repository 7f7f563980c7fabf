// Named columns of one length, with named statistics. Counted. Its producer adds columns and
// statistics and then hands it out; from then on it never changes. For the loop thread only.
#pragma once

#include "base/error.h"
#include "table/field.h"

struct kp_stat {
    char *name;
    char *text; // NULL for a number
    double number;
};

// Whether the column `count` says how many rows each row stands for.
enum kp_count_meaning {
    KP_COUNTED_UNSAID, // yes, but beside `period` it is some tracepoint's field
    KP_COUNTED_YES,
    KP_COUNTED_NO,
};

struct kp_table {
    size_t rows;
    kp_fields fields; // the visible ones
    kp_fields hidden;
    kp_fields derived; // those worked out so far
    enum kp_count_meaning counted;
    struct kp_attachment *origin; // what it was made from; kept by what only chooses rows
    KP_VEC(struct kp_stat) stats;
    size_t references;
};

// Its stored fields by position: the visible, then the hidden.
static inline size_t kp_table_width(const struct kp_table *table)
{
    return table->fields.count + table->hidden.count;
}

static inline struct kp_field *kp_table_field_at(const struct kp_table *table, size_t position)
{
    return position < table->fields.count ? &table->fields.items[position]
                                          : &table->hidden.items[position - table->fields.count];
}

// Its first column sets its number of rows.
struct kp_table *kp_table_new(void);
struct kp_table *kp_table_retain(struct kp_table *table);
void kp_table_release(struct kp_table *table); // takes NULL

// Releases a local table when it leaves scope.
#define KP_AUTO_TABLE KP_CLEANUP(kp_table_release_at)
static inline void kp_table_release_at(struct kp_table **table)
{
    kp_table_release(*table);
}

// Takes over a reference to `column`, which must be complete and as long as the others.
// It replaces a column of that name.
void kp_table_add(struct kp_table *table, const char *name, struct kp_column *column);
// The same, with the name and rules of `model` or `spec`. A metric that is replaced loses its
// inputs.
void kp_table_put(struct kp_table *table, const struct kp_field *model, struct kp_column *column);
void kp_table_add_spec(struct kp_table *table, const struct kp_column_spec *spec,
                       struct kp_column *column);

// These add or replace a statistic.
void kp_table_set_stat(struct kp_table *table, const char *name, double number);
void kp_table_set_stat_text(struct kp_table *table, const char *name, const char *text);
void kp_table_copy_stats(struct kp_table *to, const struct kp_table *from);
// NULL if there is none.
const struct kp_stat *kp_table_stat(const struct kp_table *table, const char *name);
// NULL if it has no such statistic, or that is a number.
const char *kp_table_stat_text(const struct kp_table *table, const char *name);

// A stored column, borrowed; NULL if there is none.
struct kp_column *kp_table_column(const struct kp_table *table, const char *name);
// The same, or a derived column, which is worked out when first asked for.
struct kp_column *kp_table_find(struct kp_table *table, const char *name);
// The same, but it may be packed: see packed.h.
struct kp_column *kp_table_find_packed(struct kp_table *table, const char *name);
// The field of such a column.
const struct kp_field *kp_table_find_field(struct kp_table *table, const char *name);
// The column that says how many rows each row stands for, or NULL if each is one.
const struct kp_column *kp_table_counts(const struct kp_table *table);
// What each row adds to the sum of a stored column: a key's value times the row's count, and any
// other as it is. A new reference, or NULL for NULL.
struct kp_column *kp_table_totals(const struct kp_table *table, const struct kp_column *column);
// Gives all its stored columns their values.
void kp_table_unpack(const struct kp_table *table);
// The stored column of code addresses, of data addresses or of stacks that names are derived from.
// Of several it is `ip`, `addr` or `stack`, else the first. NULL if there is none; it may be
// packed.
const struct kp_field *kp_table_address_field(const struct kp_table *table,
                                              enum kp_address_kind kind);
const struct kp_field *kp_table_stack_field(const struct kp_table *table);
// The one that `func` comes from: an address, since a stack may be empty, unless only the stack has
// its usual name.
const struct kp_field *kp_table_code_field(const struct kp_table *table);

// What its columns take, without the pools and dictionaries that it may share.
size_t kp_table_bytes(const struct kp_table *table);
// What those pools and dictionaries take.
size_t kp_table_shared_bytes(const struct kp_table *table);

// These give a new table with the same schema and statistics. A copy shares the columns.
struct kp_table *kp_table_copy(const struct kp_table *table);
struct kp_table *kp_table_slice(const struct kp_table *table, size_t first, size_t count);
struct kp_table *kp_table_gather(const struct kp_table *table, const uint32_t *rows, size_t count);

// The rows of all `tables` under all their columns, missing where a table lacks one. Numeric
// statistics are added up; a text one is kept if none disagrees.
struct kp_table *kp_table_concat(struct kp_table *const *tables, size_t count,
                                 struct kp_error *err);

struct kp_sort_key {
    const struct kp_column *column;
    bool descending;
    bool voids_first; // missing values and NaN; otherwise they come last
};

// The numbers of `rows` rows in the order of `keys`, which is stable. Only the first `limit` are
// sure to be in their places, with all that tie with them. The caller frees them.
uint32_t *kp_sorted_rows(const struct kp_sort_key *keys, size_t count, size_t rows, size_t limit);

// Stable, and a mere copy if the rows are in order.
struct kp_table *kp_table_sort(const struct kp_table *table, const struct kp_sort_key *keys,
                               size_t count);
// The first `limit` rows of that, which are no more than it has.
struct kp_table *kp_table_sort_head(const struct kp_table *table, const struct kp_sort_key *keys,
                                    size_t count, size_t limit);
// Ascending by one stored column, if the table has it.
struct kp_table *kp_table_sort_by(const struct kp_table *table, const char *name);
