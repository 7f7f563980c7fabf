#include "base/map.h"
#include "formats/sqlite/db.h"
#include "stack/dictionary.h"
#include "stack/store.h"
#include "symbol/stored.h"
#include "table/builder.h"

#include <math.h>
#include <sqlite3.h>

enum {
    // A new generation must look each stack and string up again, so these last longer than a
    // source's.
    GENERATION_BYTES = 16 << 20,
    MAX_STACK_DEPTH = 32768,
};

static const char *const SELECTS[KP_ENTRY_KINDS] = {
    [KP_ENTRY_TEXT] = "SELECT coalesce(bytes, text) FROM kperf_text WHERE id = ?",
    [KP_ENTRY_MODULE] = "SELECT path, build_id FROM kperf_module WHERE id = ?",
    // Where the table has no `lang`, as in the first files, the name means the outer one.
    [KP_ENTRY_PLACE] = ("SELECT module, bias, kernel, follows_call, truncated, "
                        "(SELECT lang FROM kperf_place WHERE id = ?1) FROM (SELECT NULL AS lang), "
                        "(SELECT module, bias, kernel, follows_call, truncated "
                        "FROM kperf_place WHERE id = ?1)"),
    [KP_ENTRY_CODE] = "SELECT place, ip, vaddr, module, has_symbol FROM kperf_code WHERE id = ?",
    [KP_ENTRY_DATA] = "SELECT place, module, symbol, start FROM kperf_data WHERE id = ?",
    [KP_ENTRY_STACK] = "SELECT caller, code FROM kperf_stack WHERE id = ?",
    [KP_ENTRY_FRAME] = "SELECT func, file, line FROM kperf_frame WHERE code = ? ORDER BY depth",
};

// A row of kperf_code, or of kperf_data. Strings are ids in `strings`.
struct address {
    uint64_t value; // the ip, or where the variable starts
    uint32_t location;
    uint32_t module_name;
    uint32_t symbol;
};

struct kp_db_reader {
    struct kp_database *database;
    sqlite3_stmt *rows;
    sqlite3_stmt *selects[KP_ENTRY_KINDS];
    struct kp_builder builder;
    bool at_end;
    bool failed;
    struct kp_error error;

    // What the file's ids have become. Modules outlast a generation, so that stacks stay equal.
    struct kp_map known[KP_ENTRY_KINDS];
    struct kp_stacks *stacks; // the builder's
    KP_VEC(struct address) addresses;
};

static void note_damage(struct kp_db_reader *reader, const char *problem)
{
    if (!reader->failed)
        reader->failed = !kp_database_fail_damaged(reader->database, problem, &reader->error);
}

static bool step(struct kp_db_reader *reader, sqlite3_stmt *statement)
{
    int status = reader->failed ? SQLITE_DONE : sqlite3_step(statement);
    if (status != SQLITE_ROW && status != SQLITE_DONE)
        reader->failed = !kp_database_fail(reader->database, &reader->error);
    return status == SQLITE_ROW;
}

// The SELECT of `kind` on its first row for `id`; NULL after a failure.
static sqlite3_stmt *look_up(struct kp_db_reader *reader, enum kp_db_entry kind, int64_t id)
{
    sqlite3_stmt *select = reader->selects[kind];
    sqlite3_reset(select);
    sqlite3_bind_int64(select, 1, id);
    if (step(reader, select))
        return select;
    note_damage(reader, "a row refers to one that is missing");
    return NULL;
}

// NULL is 0.
static int64_t integer_at(struct kp_db_reader *reader, sqlite3_stmt *statement, int index)
{
    sqlite3_value *value = sqlite3_column_value(statement, index);
    int type = sqlite3_value_type(value);
    if (type != SQLITE_INTEGER && type != SQLITE_NULL)
        note_damage(reader, "a value of the wrong type");
    return sqlite3_value_int64(value);
}

// Makes something of the SELECT's row.
typedef uint64_t loader(struct kp_db_reader *reader, sqlite3_stmt *select, int64_t id);

// What `id` has become: 0 if it is 0, or after a failure.
static uint64_t load(struct kp_db_reader *reader, enum kp_db_entry kind, int64_t id, loader *make)
{
    const struct kp_map_entry *known = kp_map_find(&reader->known[kind], (uint64_t)id);
    if (known)
        return known->number;
    sqlite3_stmt *select = id ? look_up(reader, kind, id) : NULL;
    if (!select)
        return 0;
    uint64_t made = make(reader, select, id);
    kp_map_put(&reader->known[kind], (uint64_t)id)->number = made;
    return made;
}

static uint64_t make_text(struct kp_db_reader *reader, sqlite3_stmt *select, int64_t id)
{
    (void)id;
    const char *bytes = sqlite3_column_blob(select, 0);
    size_t size = (size_t)sqlite3_column_bytes(select, 0);
    if (!kp_database_charge(reader->database, size))
        reader->failed = !kp_database_fail(reader->database, &reader->error);
    return kp_strings_intern(reader->builder.strings, bytes, size);
}

static uint32_t text_at(struct kp_db_reader *reader, sqlite3_stmt *statement, int index)
{
    return (uint32_t)load(reader, KP_ENTRY_TEXT, integer_at(reader, statement, index), make_text);
}

// NULL if it is empty. Valid until the next text is loaded.
static const char *name_of(const struct kp_db_reader *reader, uint32_t text)
{
    return text ? kp_strings_get(reader->builder.strings, text).bytes : NULL;
}

static struct kp_module *load_module(struct kp_db_reader *reader, int64_t id)
{
    struct kp_module *module = kp_map_get(&reader->known[KP_ENTRY_MODULE], (uint64_t)id);
    sqlite3_stmt *select = id && !module ? look_up(reader, KP_ENTRY_MODULE, id) : NULL;
    if (select) {
        uint32_t path = text_at(reader, select, 0), build_id = text_at(reader, select, 1);
        module = kp_stored_new(kp_strings_get(reader->builder.strings, path).bytes,
                               name_of(reader, build_id));
        kp_map_put(&reader->known[KP_ENTRY_MODULE], (uint64_t)id)->pointer = module;
    }
    return module;
}

static uint64_t make_location(struct kp_db_reader *reader, sqlite3_stmt *select, int64_t id)
{
    (void)id;
    enum kp_code_kind kind = kp_code_kind_of_language((const char *)sqlite3_column_text(select, 5));
    struct kp_location location = {
        .module = load_module(reader, integer_at(reader, select, 0)),
        .bias = (uint64_t)integer_at(reader, select, 1),
        .flags = kp_location_flags_of(integer_at(reader, select, 2) ? KP_CODE_KERNEL : kind) |
                 (integer_at(reader, select, 3) ? KP_LOCATION_RETURN : 0) |
                 (integer_at(reader, select, 4) ? KP_LOCATION_TRUNCATED : 0),
    };
    return kp_stacks_location(reader->stacks, location);
}

static uint32_t location_at(struct kp_db_reader *reader, sqlite3_stmt *statement, int index)
{
    return (uint32_t)load(reader, KP_ENTRY_PLACE, integer_at(reader, statement, index),
                          make_location);
}

static size_t load_frames(struct kp_db_reader *reader, int64_t code, struct kp_source_frame *frames)
{
    uint32_t funcs[KP_MAX_INLINE_FRAMES], files[KP_MAX_INLINE_FRAMES];
    size_t count = 0;
    for (sqlite3_stmt *select = look_up(reader, KP_ENTRY_FRAME, code);
         select && count < KP_MAX_INLINE_FRAMES; select = step(reader, select) ? select : NULL) {
        funcs[count] = text_at(reader, select, 0);
        files[count] = text_at(reader, select, 1);
        frames[count++] = (struct kp_source_frame){.line = (uint32_t)integer_at(reader, select, 2)};
    }
    for (size_t i = 0; i < count; i++) {
        frames[i].func = kp_strings_get(reader->builder.strings, funcs[i]).bytes;
        frames[i].file = name_of(reader, files[i]);
    }
    return count;
}

static uint64_t make_code(struct kp_db_reader *reader, sqlite3_stmt *select, int64_t id)
{
    struct address address = {
        .value = (uint64_t)integer_at(reader, select, 1),
        .location = location_at(reader, select, 0),
        .module_name = text_at(reader, select, 3),
    };
    struct kp_location location = kp_stacks_get_location(reader->stacks, address.location);
    struct kp_source_frame frames[KP_MAX_INLINE_FRAMES];
    size_t count = load_frames(reader, id, frames);
    struct kp_stored_code code = {
        .offset = address.value - location.bias,
        .follows_call = location.flags & KP_LOCATION_RETURN,
        .module_name = name_of(reader, address.module_name),
        .has_symbol = integer_at(reader, select, 4),
        .has_vaddr = sqlite3_column_type(select, 2) != SQLITE_NULL,
        .vaddr = (uint64_t)integer_at(reader, select, 2),
        .frames = frames,
        .frame_count = count,
    };
    if (location.module && count)
        kp_stored_add_code(location.module, &code);
    KP_VEC_PUSH(&reader->addresses, address);
    return reader->addresses.count - 1;
}

static uint64_t make_data(struct kp_db_reader *reader, sqlite3_stmt *select, int64_t id)
{
    (void)id;
    struct address address = {
        .value = (uint64_t)integer_at(reader, select, 3),
        .location = location_at(reader, select, 0),
        .module_name = text_at(reader, select, 1),
        .symbol = text_at(reader, select, 2),
    };
    KP_VEC_PUSH(&reader->addresses, address);
    return reader->addresses.count - 1;
}

static struct address load_address(struct kp_db_reader *reader, enum kp_db_entry kind, int64_t id)
{
    uint64_t index = load(reader, kind, id, kind == KP_ENTRY_CODE ? make_code : make_data);
    return reader->addresses.items[index];
}

static uint32_t load_stack(struct kp_db_reader *reader, int64_t id)
{
    struct node {
        int64_t id;
        struct address code;
    };
    KP_VEC(struct node) unknown = {0};
    const struct kp_map_entry *known = NULL;
    sqlite3_stmt *select;
    while (id && !(known = kp_map_find(&reader->known[KP_ENTRY_STACK], (uint64_t)id)) &&
           (select = look_up(reader, KP_ENTRY_STACK, id))) {
        int64_t caller = integer_at(reader, select, 0);
        KP_VEC_PUSH(&unknown, (struct node){id, load_address(reader, KP_ENTRY_CODE,
                                                             integer_at(reader, select, 1))});
        if (caller >= id)
            note_damage(reader, "a stack is its own caller");
        id = caller;
    }
    // A known stack has its depth above its id.
    uint32_t stack = known ? (uint32_t)known->number : 0;
    uint64_t depth = known ? known->number >> 32 : 0;
    if (depth + unknown.count > MAX_STACK_DEPTH)
        note_damage(reader, "a stack has over 32768 frames");
    while (unknown.count) {
        struct node node = unknown.items[--unknown.count];
        stack = kp_stacks_push(reader->stacks, stack, node.code.location, node.code.value);
        kp_map_put(&reader->known[KP_ENTRY_STACK], (uint64_t)node.id)->number =
            ++depth << 32 | stack;
    }
    KP_VEC_FREE(&unknown);
    return stack;
}

static void push_data(struct kp_db_reader *reader, struct kp_column *column, uint64_t value,
                      int64_t id)
{
    struct address data = load_address(reader, KP_ENTRY_DATA, id);
    struct kp_location location = kp_stacks_get_location(reader->stacks, data.location);
    if (location.module)
        kp_stored_add_data(location.module, value - location.bias,
                           kp_strings_get(reader->builder.strings, data.module_name).bytes,
                           name_of(reader, data.symbol), value - data.value);
    kp_column_push_located(column, value, data.location);
}

static void push_cell(struct kp_db_reader *reader, struct kp_column *column, int index)
{
    sqlite3_value *value = sqlite3_column_value(reader->rows, index);
    int type = sqlite3_value_type(value);
    int64_t integer = type == SQLITE_INTEGER ? sqlite3_value_int64(value) : 0;
    if (type == SQLITE_NULL) {
        kp_column_push_missing(column);
    } else if (column->type == KP_TYPE_DOUBLE) {
        kp_column_push_double(column, type == SQLITE_TEXT ? NAN : sqlite3_value_double(value));
    } else if (type != SQLITE_INTEGER ||
               (column->type == KP_TYPE_INT32 && integer != (int32_t)integer)) {
        note_damage(reader, "a value of the wrong type");
    } else if (column->address == KP_ADDRESS_CODE) {
        struct address code = load_address(reader, KP_ENTRY_CODE, integer);
        kp_column_push_located(column, code.value, code.location);
    } else if (column->address == KP_ADDRESS_DATA) {
        push_data(reader, column, (uint64_t)integer, integer_at(reader, reader->rows, index + 1));
    } else if (column->type == KP_TYPE_TEXT) {
        kp_column_push_id(column, (uint32_t)load(reader, KP_ENTRY_TEXT, integer, make_text));
    } else if (column->type == KP_TYPE_STACK) {
        kp_column_push_id(column, load_stack(reader, integer));
    } else if (column->type == KP_TYPE_BOOL) {
        kp_column_push_bool(column, integer);
    } else if (column->type == KP_TYPE_INT32) {
        kp_column_push_int32(column, (int32_t)integer);
    } else {
        kp_column_push_int64(column, integer);
    }
}

static void forget_ids(struct kp_db_reader *reader)
{
    for (int kind = 0; kind < KP_ENTRY_KINDS; kind++) {
        if (kind != KP_ENTRY_MODULE)
            kp_map_free(&reader->known[kind]);
    }
    KP_VEC_FREE(&reader->addresses);
}

static void start_generation(struct kp_builder *builder, struct kp_dictionary *old)
{
    (void)old;
    struct kp_db_reader *reader = KP_CONTAINER(builder, struct kp_db_reader, builder);
    forget_ids(reader);
    reader->stacks = kp_stacks_of(builder->dictionary);
    KP_VEC_PUSH(&reader->addresses, (struct address){0});
}

struct kp_table *kp_db_read(struct kp_db_reader *reader, size_t rows, struct kp_error *err)
{
    struct kp_builder *builder = &reader->builder;
    kp_database_renew_allowance(reader->database);
    kp_builder_renew_if_large(builder);
    while (builder->rows < rows && !reader->at_end &&
           !(reader->at_end = !step(reader, reader->rows))) {
        kp_builder_add_row(builder);
        int index = 0;
        KP_VEC_EACH (column, &builder->columns) {
            push_cell(reader, column->values, index);
            index += column->spec.address == KP_ADDRESS_DATA ? 2 : 1;
        }
    }
    KP_AUTO_TABLE struct kp_table *table = kp_builder_drain(builder);
    if (reader->failed) {
        *err = reader->error;
        return NULL;
    }
    if (reader->at_end)
        kp_builder_finish(builder);
    return kp_table_retain(table);
}

void kp_db_reader_expect(struct kp_db_reader *reader, const char *name,
                         const struct kp_db_type *type, const char *unit)
{
    kp_builder_append(&reader->builder, &(struct kp_column_spec){.name = name,
                                                                 .type = type->type,
                                                                 .unit = unit,
                                                                 .address = type->address});
}

struct kp_db_reader *kp_db_reader_new(struct kp_database *database, const char *select,
                                      struct kp_error *err)
{
    struct kp_db_reader *reader = KP_NEW(struct kp_db_reader);
    reader->database = kp_database_retain(database);
    kp_builder_init(&reader->builder, kp_stacks_dictionary(kp_stacks_new()));
    reader->builder.generation_bytes = GENERATION_BYTES;
    reader->builder.renewed = start_generation;
    start_generation(&reader->builder, NULL);
    bool prepared = (reader->rows = kp_database_prepare(database, select, err));
    for (int kind = 0; kind < KP_ENTRY_KINDS && prepared; kind++)
        prepared = (reader->selects[kind] = kp_database_prepare(database, SELECTS[kind], err));
    if (prepared)
        return reader;
    kp_db_reader_free(reader);
    return NULL;
}

void kp_db_reader_free(struct kp_db_reader *reader)
{
    forget_ids(reader);
    struct kp_map *modules = &reader->known[KP_ENTRY_MODULE];
    for (struct kp_map_entry *entry = NULL; (entry = kp_map_next(modules, entry));)
        kp_module_release(entry->pointer);
    kp_map_free(modules);
    kp_builder_free(&reader->builder);
    sqlite3_finalize(reader->rows);
    for (int kind = 0; kind < KP_ENTRY_KINDS; kind++)
        sqlite3_finalize(reader->selects[kind]);
    kp_database_release(reader->database);
    free(reader);
}
