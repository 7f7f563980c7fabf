// Collects rows in columns, and hands them out as Tables. Every source fills one: it defines its
// columns, and then gives each row the values that it has. For the loop thread only.
//
// The Tables of one builder share a string pool and a dictionary, so that an id or a name is worked
// out once. When these have grown large, the next read starts a new generation of both, and the old
// one lasts only as long as its Tables. So a source's memory follows its window, not its history.
#pragma once

#include "table/table.h"

struct kp_builder_column {
    struct kp_column_spec spec; // it owns the strings
    struct kp_column *values;   // NULL if it is not defined; it may lag behind the rows
    bool has_own_pool;
};

// Zeroed, it can only be freed.
struct kp_builder {
    KP_VEC(struct kp_builder_column) columns;
    size_t rows; // since the last read
    struct kp_strings *strings;
    struct kp_dictionary *dictionary;
    size_t generation_bytes; // past this it is large; a source whose ids are dear may raise it
    size_t carried_bytes;    // that this generation began with

    // If set, it is called as a new generation begins. The source must then forget the ids that it
    // remembers, or import them from `old`.
    void (*renewed)(struct kp_builder *builder, struct kp_dictionary *old);
};

// Takes over a reference to `dictionary`, which may be NULL if no column will need one.
void kp_builder_init(struct kp_builder *builder, struct kp_dictionary *dictionary);
void kp_builder_free(struct kp_builder *builder);

// Defines the column at `index`, which is missing in the rows so far. Tables have the columns in
// order of their indexes, which may have gaps. Copies `spec`.
void kp_builder_define(struct kp_builder *builder, size_t index, const struct kp_column_spec *spec);
// The same after the last one. Returns its index.
size_t kp_builder_append(struct kp_builder *builder, const struct kp_column_spec *spec);
// Gives a column of strings, which has no rows yet, a pool that goes with each Table.
void kp_builder_use_own_pool(struct kp_builder *builder, size_t index);
// `unit` may be NULL.
void kp_builder_set_unit(struct kp_builder *builder, size_t index, const char *unit);

static inline bool kp_builder_has(const struct kp_builder *builder, size_t index)
{
    return index < builder->columns.count && builder->columns.items[index].values;
}

// The index of the column of that name, or the number of indexes.
size_t kp_builder_find(const struct kp_builder *builder, const char *name);

// A column to which nothing is pushed is missing in that row, and costs the row nothing.
static inline void kp_builder_add_row(struct kp_builder *builder)
{
    builder->rows++;
}

// The slow half of the next one.
void kp_builder_pad(struct kp_column *column, size_t rows);

// A defined column, ready to be pushed the value of `row`. Rows must be filled in order.
static inline struct kp_column *kp_builder_cell_at(const struct kp_builder *builder, size_t index,
                                                   size_t row)
{
    struct kp_column *column = builder->columns.items[index].values;
    if (column->count < row)
        kp_builder_pad(column, row);
    return column;
}

// The same for the latest row.
static inline struct kp_column *kp_builder_cell(const struct kp_builder *builder, size_t index)
{
    return kp_builder_cell_at(builder, index, builder->rows - 1);
}

// The same, and quicker, for a column that has been pushed something in every earlier row.
static inline struct kp_column *kp_builder_dense_cell(const struct kp_builder *builder,
                                                      size_t index)
{
    return builder->columns.items[index].values;
}

// A new table of the rows since the last read, in the order that they were added. A read removes
// them, and may begin a new generation.
struct kp_table *kp_builder_read(struct kp_builder *builder, bool take);
// The same, in order of `time`.
struct kp_table *kp_builder_read_by_time(struct kp_builder *builder, bool take);

// The two halves of a read, for a source that holds ids beyond its rows.
struct kp_table *kp_builder_drain(struct kp_builder *builder);
void kp_builder_renew_if_large(struct kp_builder *builder); // it must have no rows

// What this generation's pool and dictionary take.
size_t kp_builder_shared_bytes(const struct kp_builder *builder);

// No more rows will be added, so what only adding needs is freed.
void kp_builder_finish(struct kp_builder *builder);
