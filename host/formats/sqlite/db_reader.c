#include "formats/sqlite/db.h"
#include "formats/sqlite/db_entries.h"
#include "stack/data_types.h"
#include "stack/dictionary.h"

#include <math.h>
#include <sqlite3.h>

enum {
    // A new generation must look each stack and string up again, so these last longer than a
    // source's.
    GENERATION_BYTES = 16 << 20,
};

// One of the SELECT's values, or two for a data address.
struct expected {
    size_t column;  // the builder's
    bool has_types; // then the columns of KP_DATA_TYPE_COLUMNS follow it
    bool is_one_frame;
};

struct kp_db_reader {
    struct kp_database *database;
    char *select;
    sqlite3_stmt *rows; // unless they are numbered
    int64_t numbered;
    int64_t done;
    bool at_end;
    KP_VEC(struct expected) expected;
    struct kp_builder builder;
    struct kp_db_entries entries;
};

static void push_name(struct kp_column *column, uint32_t text)
{
    if (text)
        kp_column_push_id(column, text);
    else
        kp_column_push_missing(column);
}

// `cell` is the address, and its id follows.
static void push_data(struct kp_db_reader *reader, struct expected expected,
                      const struct kp_db_cell *cell)
{
    const struct kp_builder_column *columns = &reader->builder.columns.items[expected.column];
    if (cell[0].type == SQLITE_FLOAT || cell[0].type == SQLITE_TEXT ||
        cell[0].type == SQLITE_BLOB ||
        (cell[1].type != SQLITE_INTEGER && cell[1].type != SQLITE_NULL))
        kp_db_note_damage(&reader->entries, "a value of the wrong type");
    const struct kp_db_data *data =
        kp_db_data(&reader->entries, cell[1].integer, (uint64_t)cell[0].integer);
    if (cell[0].type == SQLITE_NULL)
        kp_column_push_missing(columns[0].values);
    else
        kp_column_push_located(columns[0].values, (uint64_t)cell[0].integer, data->location);
    if (!expected.has_types)
        return;
    push_name(columns[1].values, data->type);
    push_name(columns[2].values, data->field);
    if (data->has_offset)
        kp_column_push_int64(columns[3].values, data->offset);
    else
        kp_column_push_missing(columns[3].values);
    push_name(columns[4].values, data->untyped);
}

static inline void push_cell(struct kp_db_entries *entries, struct kp_column *column,
                             struct kp_db_cell cell)
{
    int64_t integer = cell.integer;
    if (cell.type == SQLITE_NULL) {
        kp_column_push_missing(column);
    } else if (column->type == KP_TYPE_DOUBLE) {
        kp_column_push_double(column, cell.type == SQLITE_FLOAT     ? cell.real
                                      : cell.type == SQLITE_INTEGER ? (double)integer
                                                                    : NAN);
    } else if (cell.type != SQLITE_INTEGER ||
               (column->type == KP_TYPE_INT32 && integer != (int32_t)integer)) {
        kp_db_note_damage(entries, "a value of the wrong type");
        kp_column_push_missing(column);
    } else if (column->address == KP_ADDRESS_CODE) {
        struct kp_db_code code = kp_db_code(entries, integer);
        kp_column_push_located(column, code.ip, code.location);
    } else if (column->type == KP_TYPE_TEXT) {
        kp_column_push_id(column, kp_db_text(entries, integer));
    } else if (column->type == KP_TYPE_STACK) {
        kp_column_push_id(column, kp_db_stack(entries, integer));
    } else if (column->type == KP_TYPE_BOOL) {
        kp_column_push_bool(column, integer);
    } else if (column->type == KP_TYPE_INT32) {
        kp_column_push_int32(column, (int32_t)integer);
    } else {
        kp_column_push_int64(column, integer);
    }
}

static bool add_rows(void *context, const struct kp_db_piece *piece)
{
    struct kp_db_reader *reader = context;
    struct kp_db_entries *entries = &reader->entries;
    size_t index = 0;
    KP_VEC_EACH (expected, &reader->expected) {
        struct kp_column *column = kp_builder_dense_cell(&reader->builder, expected->column);
        bool is_data = column->address == KP_ADDRESS_DATA;
        if (column->address == KP_ADDRESS_CODE || expected->is_one_frame)
            kp_db_entries_prepare(entries, KP_ENTRY_CODE, piece, index);
        else if (column->type == KP_TYPE_STACK)
            kp_db_entries_prepare(entries, KP_ENTRY_STACK, piece, index);
        for (size_t row = 0; row < piece->rows; row++) {
            const struct kp_db_cell *cell = &piece->cells.items[row * piece->width + index];
            if (is_data)
                push_data(reader, *expected, cell);
            else if (expected->is_one_frame && cell->type == SQLITE_INTEGER)
                kp_column_push_id(column, kp_db_frame(entries, cell->integer));
            else
                push_cell(entries, column, *cell);
        }
        index += is_data ? 2 : 1;
    }
    reader->builder.rows += piece->rows;
    return !entries->failed;
}

// Reading all the addresses and stacks first lets the threads share that too.
static void prepare_for_the_rest(struct kp_db_reader *reader)
{
    size_t rows = (size_t)(reader->numbered - reader->done);
    bool has_code = false, has_stacks = false;
    KP_VEC_EACH (expected, &reader->expected) {
        const struct kp_column_spec *spec = &reader->builder.columns.items[expected->column].spec;
        has_code |= spec->address == KP_ADDRESS_CODE;
        has_stacks |= spec->type == KP_TYPE_STACK && !expected->is_one_frame;
    }
    if (has_code || has_stacks)
        kp_db_entries_prepare_all(&reader->entries, KP_ENTRY_CODE, rows);
    if (has_stacks)
        kp_db_entries_prepare_all(&reader->entries, KP_ENTRY_STACK, rows);
}

static void load_numbered(struct kp_db_reader *reader, size_t rows, bool wants_all)
{
    struct kp_db_entries *entries = &reader->entries;
    if (wants_all)
        prepare_for_the_rest(reader);
    int64_t first = reader->done + 1, last = KP_MIN(reader->done + (int64_t)rows, reader->numbered);
    KP_VEC_EACH (column, &reader->builder.columns)
        kp_column_reserve(column->values, reader->builder.rows + (size_t)(last - reader->done));
    reader->done = last;
    reader->at_end = last == reader->numbered;
    if (!entries->failed && !kp_db_scan(reader->database, reader->select, first, last, add_rows,
                                        reader, &entries->error))
        entries->failed = true;
}

static void load_in_turn(struct kp_db_reader *reader, size_t rows)
{
    struct kp_db_entries *entries = &reader->entries;
    struct kp_db_piece piece = {0};
    while (rows > 0 && !reader->at_end && !entries->failed) {
        size_t wanted = KP_MIN(rows, KP_DB_PIECE_ROWS);
        entries->failed =
            !kp_db_fetch(reader->database, reader->rows, wanted, &piece, &entries->error);
        reader->at_end = piece.rows < wanted;
        rows -= wanted;
        add_rows(reader, &piece);
    }
    KP_VEC_FREE(&piece.cells);
}

bool kp_db_load(struct kp_db_reader *reader, size_t rows, bool wants_all, size_t *loaded,
                struct kp_error *err)
{
    size_t before = reader->builder.rows;
    kp_database_renew_allowance(reader->database);
    // Rows that will be joined with earlier ones had better share their stacks.
    if (before == 0 && !wants_all)
        kp_builder_renew_if_large(&reader->builder);
    if (reader->rows)
        load_in_turn(reader, rows);
    else if (!reader->at_end)
        load_numbered(reader, rows, wants_all);
    *loaded = reader->builder.rows - before;
    if (reader->entries.failed)
        *err = reader->entries.error;
    return !reader->entries.failed;
}

struct kp_table *kp_db_read(struct kp_db_reader *reader, bool take)
{
    if (!take)
        return kp_builder_read(&reader->builder, false);
    struct kp_table *table = kp_builder_drain(&reader->builder);
    if (reader->at_end)
        kp_builder_finish(&reader->builder);
    return table;
}

void kp_db_reader_expect(struct kp_db_reader *reader, const char *name,
                         const struct kp_db_type *type, const char *unit, bool has_types)
{
    static const char *const TYPE_NAMES[] = {KP_DATA_TYPE_COLUMNS};
    static const enum kp_type TYPES[] = {KP_TYPE_TEXT, KP_TYPE_TEXT, KP_TYPE_INT64, KP_TYPE_TEXT};
    struct kp_column_spec spec = {
        .name = name, .type = type->type, .unit = unit, .address = type->address};
    has_types &= type->address == KP_ADDRESS_DATA;
    KP_VEC_PUSH(&reader->expected, (struct expected){kp_builder_append(&reader->builder, &spec),
                                                     has_types, type->is_one_frame});
    for (size_t i = 0; has_types && i < KP_COUNT(TYPES); i++)
        kp_builder_append(&reader->builder,
                          &(struct kp_column_spec){.name = TYPE_NAMES[i], .type = TYPES[i]});
}

static void start_generation(struct kp_builder *builder, struct kp_dictionary *old)
{
    (void)old;
    kp_db_entries_renew(&KP_CONTAINER(builder, struct kp_db_reader, builder)->entries);
}

struct kp_db_reader *kp_db_reader_new(struct kp_database *database, const char *select,
                                      size_t numbered, struct kp_error *err)
{
    struct kp_db_reader *reader = KP_NEW(struct kp_db_reader);
    reader->database = kp_database_retain(database);
    reader->select = kp_strdup(select);
    reader->numbered = (int64_t)numbered;
    kp_builder_init(&reader->builder, kp_stacks_dictionary(kp_stacks_new()));
    reader->builder.generation_bytes = GENERATION_BYTES;
    reader->builder.renewed = start_generation;
    if (kp_db_entries_init(&reader->entries, database, &reader->builder, err) &&
        (numbered || (reader->rows = kp_database_prepare(database, select, err))))
        return reader;
    kp_db_reader_free(reader);
    return NULL;
}

void kp_db_reader_free(struct kp_db_reader *reader)
{
    kp_db_entries_free(&reader->entries);
    kp_builder_free(&reader->builder);
    KP_VEC_FREE(&reader->expected);
    sqlite3_finalize(reader->rows);
    free(reader->select);
    kp_database_release(reader->database);
    free(reader);
}
