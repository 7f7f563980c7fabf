#include "base/map.h"
#include "base/text.h"
#include "formats/sqlite/db.h"
#include "stack/data_names.h"
#include "stack/dictionary.h"
#include "stack/symbolizer.h"

#include <math.h>
#include <sqlite3.h>

// Past these the writer forgets what a table holds, and stores it again when it next comes up.
enum {
    MOST_REMEMBERED_BYTES = 16 << 20,
};

static const char *const INSERTS[KP_ENTRY_KINDS] = {
    [KP_ENTRY_TEXT] = "INSERT INTO kperf_text VALUES (?, ?, ?)",
    [KP_ENTRY_MODULE] = "INSERT INTO kperf_module VALUES (?, ?, ?)",
    [KP_ENTRY_PLACE] = "INSERT INTO kperf_place VALUES (?, ?, ?, ?, ?, ?, ?)",
    [KP_ENTRY_CODE] = "INSERT INTO kperf_code VALUES (?, ?, ?, ?, ?, ?, ?)",
    [KP_ENTRY_DATA] = "INSERT INTO kperf_data VALUES (?, ?, ?, ?, ?, ?)",
    [KP_ENTRY_STACK] = "INSERT INTO kperf_stack VALUES (?, ?, ?)",
    [KP_ENTRY_FRAME] = "REPLACE INTO kperf_frame VALUES (?, ?, ?, ?, ?)",
};

// One table of the file. A row's id is `base` plus the id of its key.
struct entries {
    sqlite3_stmt *insert;
    struct kp_strings *keys;
    int64_t base;
};

// A module that the file has a row for. It is held, since its address is its key.
struct held_module {
    struct kp_module *module;
    int64_t id;
    int64_t first_code; // none of its rows of kperf_code has a lower id
    uint64_t revision;  // when it was first stored
};

struct kp_db_writer {
    struct kp_database *database;
    struct entries entries[KP_ENTRY_KINDS];
    struct kp_map modules; // held_module by address
    int64_t module_count;
    bool failed;
    struct kp_error error;
};

// A column on its way into the file.
struct source {
    const struct kp_column *column;
    const struct kp_db_type *type;
    struct kp_stacks *stacks;
    struct kp_column *regions; // of data addresses
    // The file's ids, by the column's own.
    struct kp_map ids;
    struct kp_map locations;
};

static void run(struct kp_db_writer *writer, sqlite3_stmt *statement)
{
    if (!writer->failed && sqlite3_step(statement) != SQLITE_DONE)
        writer->failed = !kp_database_fail(writer->database, &writer->error);
    sqlite3_reset(statement);
}

// Sets `id`. Unless the file has that key already, gives the INSERT to complete and run.
static sqlite3_stmt *enter(struct kp_db_writer *writer, enum kp_db_entry kind, const void *key,
                           size_t size, int64_t *id)
{
    struct entries *entries = &writer->entries[kind];
    uint32_t fresh = kp_strings_count(entries->keys);
    uint32_t found = kp_strings_intern(entries->keys, key, size);
    *id = entries->base + found;
    if (found != fresh)
        return NULL;
    sqlite3_clear_bindings(entries->insert);
    sqlite3_bind_int64(entries->insert, 1, *id);
    return entries->insert;
}

// Binds NULL for 0.
static void bind_id(sqlite3_stmt *statement, int index, int64_t id)
{
    if (id)
        sqlite3_bind_int64(statement, index, id);
    else
        sqlite3_bind_null(statement, index);
}

// The key has the zero byte after the text, so that an empty text is one like any other.
static int64_t store_text(struct kp_db_writer *writer, struct kp_string text)
{
    int64_t id;
    sqlite3_stmt *insert = enter(writer, KP_ENTRY_TEXT, text.bytes, text.size + 1, &id);
    if (insert) {
        KP_AUTO_BUFFER struct kp_buffer shown = {0};
        kp_text_printable(&shown, text.bytes, text.size);
        sqlite3_bind_text64(insert, 2, shown.bytes, shown.size, SQLITE_STATIC, SQLITE_UTF8);
        if (shown.size != text.size)
            sqlite3_bind_blob64(insert, 3, text.bytes, text.size, SQLITE_STATIC);
        run(writer, insert);
    }
    return id;
}

static int64_t store_name(struct kp_db_writer *writer, const char *name)
{
    return name ? store_text(writer, (struct kp_string){name, strlen(name)}) : 0;
}

static int64_t store_module(struct kp_db_writer *writer, struct kp_module *module)
{
    struct held_module *held = kp_map_get(&writer->modules, (uintptr_t)module);
    if (held || !module)
        return held ? held->id : 0;
    const struct entries *codes = &writer->entries[KP_ENTRY_CODE];
    held = kp_map_put(&writer->modules, (uintptr_t)module)->pointer = KP_NEW(struct held_module);
    *held = (struct held_module){kp_module_retain(module), ++writer->module_count,
                                 codes->base + kp_strings_count(codes->keys),
                                 kp_module_revision(module, false)};
    sqlite3_stmt *insert = writer->entries[KP_ENTRY_MODULE].insert;
    sqlite3_bind_int64(insert, 1, held->id);
    bind_id(insert, 2, store_name(writer, kp_module_path(module)));
    bind_id(insert, 3, store_name(writer, kp_module_build_id(module)));
    run(writer, insert);
    return held->id;
}

static int64_t store_location(struct kp_db_writer *writer, struct source *source, uint32_t own_id)
{
    struct kp_map_entry *known = kp_map_put(&source->locations, own_id);
    if (known->number || own_id == 0)
        return (int64_t)known->number;
    struct kp_location location = kp_stacks_get_location(source->stacks, own_id);
    int64_t id,
        key[] = {store_module(writer, location.module), (int64_t)location.bias, location.flags};
    sqlite3_stmt *insert = enter(writer, KP_ENTRY_PLACE, key, sizeof(key), &id);
    if (insert) {
        bind_id(insert, 2, key[0]);
        sqlite3_bind_int64(insert, 3, key[1]);
        sqlite3_bind_int(insert, 4, (location.flags & KP_LOCATION_KERNEL) != 0);
        sqlite3_bind_int(insert, 5, (location.flags & KP_LOCATION_RETURN) != 0);
        sqlite3_bind_int(insert, 6, (location.flags & KP_LOCATION_TRUNCATED) != 0);
        sqlite3_bind_text(insert, 7, kp_code_kind_language(kp_location_kind(location)), -1,
                          SQLITE_STATIC);
        run(writer, insert);
    }
    known->number = (uint64_t)id;
    return id;
}

static int64_t store_symbolizer_text(struct kp_db_writer *writer, struct kp_symbolizer *symbolizer,
                                     uint32_t id)
{
    return store_text(writer, kp_strings_get(kp_symbolizer_strings(symbolizer), id));
}

static void store_frames(struct kp_db_writer *writer, struct kp_symbolizer *symbolizer,
                         struct kp_stack_node node, int64_t code)
{
    size_t count;
    const struct kp_named_frame *frames =
        kp_symbolizer_frames(symbolizer, node.location, node.ip, &count);
    sqlite3_stmt *insert = writer->entries[KP_ENTRY_FRAME].insert;
    for (size_t i = 0; i < count; i++) {
        sqlite3_bind_int64(insert, 1, code);
        sqlite3_bind_int64(insert, 2, (int64_t)i);
        bind_id(insert, 3, store_symbolizer_text(writer, symbolizer, frames[i].func));
        bind_id(insert, 4,
                frames[i].file ? store_symbolizer_text(writer, symbolizer, frames[i].file) : 0);
        bind_id(insert, 5, frames[i].line);
        run(writer, insert);
    }
}

static int64_t store_code(struct kp_db_writer *writer, struct source *source,
                          struct kp_stack_node node)
{
    int64_t id, key[] = {store_location(writer, source, node.location), (int64_t)node.ip};
    sqlite3_stmt *insert = enter(writer, KP_ENTRY_CODE, key, sizeof(key), &id);
    if (!insert)
        return id;
    struct kp_symbolizer *symbolizer = kp_stacks_symbolizer(source->stacks);
    struct kp_frame_names names = kp_symbolizer_names(symbolizer, node.location, node.ip);
    struct kp_location location = kp_stacks_get_location(source->stacks, node.location);
    uint64_t vaddr;
    bind_id(insert, 2, key[0]);
    sqlite3_bind_int64(insert, 3, key[1]);
    if (location.module && kp_module_vaddr(location.module, node.ip - location.bias, &vaddr))
        sqlite3_bind_int64(insert, 4, (int64_t)vaddr);
    bind_id(insert, 5, store_symbolizer_text(writer, symbolizer, names.module));
    bind_id(insert, 6, store_symbolizer_text(writer, symbolizer, names.func));
    sqlite3_bind_int(insert, 7, names.has_symbol);
    run(writer, insert);
    store_frames(writer, symbolizer, node, id);
    return id;
}

static int64_t store_data(struct kp_db_writer *writer, struct source *source, size_t row)
{
    uint32_t own_location = source->column->locations[row];
    struct kp_location location = kp_stacks_get_location(source->stacks, own_location);
    if (!location.module)
        return 0;
    uint64_t address = source->column->uint64s[row], within = 0;
    const char *symbol = kp_module_data_symbol(location.module, address - location.bias, &within);
    int64_t id, key[] = {
                    store_location(writer, source, own_location),
                    store_name(writer, kp_module_name(location.module, address - location.bias)),
                    store_name(writer, symbol),
                    symbol ? (int64_t)(address - within) : 0,
                };
    sqlite3_stmt *insert = enter(writer, KP_ENTRY_DATA, key, sizeof(key), &id);
    if (insert) {
        for (int i = 0; i < (int)KP_COUNT(key); i++)
            bind_id(insert, i + 2, key[i]);
        bind_id(insert, 6, store_text(writer, kp_column_text(source->regions, row)));
        run(writer, insert);
    }
    return id;
}

static int64_t store_stack(struct kp_db_writer *writer, struct source *source, uint32_t own_id)
{
    KP_VEC(uint32_t) unknown = {0};
    const struct kp_map_entry *known = NULL;
    for (; own_id && !(known = kp_map_find(&source->ids, own_id));
         own_id = kp_stacks_node(source->stacks, own_id).caller)
        KP_VEC_PUSH(&unknown, own_id);
    int64_t id = known ? (int64_t)known->number : 0;
    while (unknown.count) {
        own_id = unknown.items[--unknown.count];
        int64_t key[] = {id, store_code(writer, source, kp_stacks_node(source->stacks, own_id))};
        sqlite3_stmt *insert = enter(writer, KP_ENTRY_STACK, key, sizeof(key), &id);
        if (insert) {
            sqlite3_bind_int64(insert, 2, key[0]);
            sqlite3_bind_int64(insert, 3, key[1]);
            run(writer, insert);
        }
        kp_map_put(&source->ids, own_id)->number = (uint64_t)id;
    }
    KP_VEC_FREE(&unknown);
    return id;
}

static int64_t stored_integer(struct kp_db_writer *writer, struct source *source, size_t row)
{
    const struct kp_column *column = source->column;
    switch (column->type) {
    case KP_TYPE_BOOL:
        return column->bools[row];
    case KP_TYPE_INT32:
        return column->int32s[row];
    case KP_TYPE_STACK:
        return store_stack(writer, source, column->ids[row]);
    case KP_TYPE_TEXT: {
        struct kp_map_entry *known = kp_map_put(&source->ids, column->ids[row]);
        if (!known->number)
            known->number = (uint64_t)store_text(writer, kp_column_text(column, row));
        return (int64_t)known->number;
    }
    default:
        return source->type->address == KP_ADDRESS_CODE
                   ? store_code(writer, source, kp_column_leaf(column, row))
                   : column->int64s[row];
    }
}

// Gives the index of the next parameter.
static int bind_cell(struct kp_db_writer *writer, sqlite3_stmt *insert, int index,
                     struct source *source, size_t row)
{
    const struct kp_column *column = source->column;
    bool is_missing = kp_column_is_missing(column, row);
    if (is_missing)
        sqlite3_bind_null(insert, index);
    else if (column->type != KP_TYPE_DOUBLE)
        sqlite3_bind_int64(insert, index, stored_integer(writer, source, row));
    else if (isnan(column->doubles[row]))
        sqlite3_bind_text(insert, index, "NaN", -1, SQLITE_STATIC);
    else
        sqlite3_bind_double(insert, index, column->doubles[row]);
    if (source->type->address == KP_ADDRESS_DATA)
        bind_id(insert, ++index, is_missing ? 0 : store_data(writer, source, row));
    return index + 1;
}

// Symbolizes anew a row of the query in `revise_code`, and corrects it if its name has changed.
static void revise_row(struct kp_db_writer *writer, struct kp_module *module, sqlite3_stmt *row,
                       sqlite3_stmt *update, struct kp_stacks *stacks)
{
    int64_t id = sqlite3_column_int64(row, 0);
    struct kp_location location = {.module = module,
                                   .bias = (uint64_t)sqlite3_column_int64(row, 2),
                                   .flags = sqlite3_column_int(row, 3) ? KP_LOCATION_RETURN : 0};
    struct kp_stack_node node = {.ip = (uint64_t)sqlite3_column_int64(row, 1),
                                 .location = kp_stacks_location(stacks, location)};
    struct kp_symbolizer *symbolizer = kp_stacks_symbolizer(stacks);
    struct kp_frame_names names = kp_symbolizer_names(symbolizer, node.location, node.ip);
    int64_t func = store_symbolizer_text(writer, symbolizer, names.func);
    if (func == sqlite3_column_int64(row, 4))
        return;
    sqlite3_bind_int64(update, 1, func);
    sqlite3_bind_int(update, 2, names.has_symbol);
    sqlite3_bind_int64(update, 3, id);
    run(writer, update);
    store_frames(writer, symbolizer, node, id);
}

// A JIT may announce code long after it ran, even at its exit.
static void revise_code(struct kp_db_writer *writer, const struct held_module *held)
{
    struct kp_database *database = writer->database;
    KP_AUTO_STATEMENT sqlite3_stmt *rows = kp_database_prepare(
        database,
        "SELECT c.id, c.ip, p.bias, p.follows_call, c.func FROM kperf_code c "
        "CROSS JOIN kperf_place p ON p.id = c.place WHERE c.id >= ? AND p.module = ?",
        &writer->error);
    KP_AUTO_STATEMENT sqlite3_stmt *update = kp_database_prepare(
        database, "UPDATE kperf_code SET func = ?, has_symbol = ? WHERE id = ?", &writer->error);
    writer->failed |= !rows || !update;
    if (writer->failed)
        return;
    sqlite3_bind_int64(rows, 1, held->first_code);
    sqlite3_bind_int64(rows, 2, held->id);
    struct kp_stacks *stacks = kp_stacks_new();
    int status = SQLITE_DONE;
    while (!writer->failed && (status = sqlite3_step(rows)) == SQLITE_ROW) {
        revise_row(writer, held->module, rows, update, stacks);
        if (kp_stacks_bytes(stacks) > MOST_REMEMBERED_BYTES) {
            kp_stacks_release(stacks);
            stacks = kp_stacks_new();
        }
    }
    kp_stacks_release(stacks);
    if (!writer->failed && status != SQLITE_DONE)
        writer->failed = !kp_database_fail(database, &writer->error);
}

static void settle_module(struct kp_db_writer *writer, struct held_module *held)
{
    uint64_t revision = kp_module_revision(held->module, true);
    if (revision != held->revision && !writer->failed)
        revise_code(writer, held);
    held->revision = revision;
}

static void free_module(struct held_module *held)
{
    kp_module_release(held->module);
    free(held);
}

// No more rows can come from a module that only the writer holds.
static bool keep_if_shared(struct kp_map_entry *entry, void *writer)
{
    struct held_module *held = entry->pointer;
    if (!kp_module_is_unshared(held->module))
        return true;
    settle_module(writer, held);
    free_module(held);
    return false;
}

bool kp_db_writer_settle(struct kp_db_writer *writer, bool is_last, struct kp_error *err)
{
    kp_map_filter(&writer->modules, keep_if_shared, writer);
    for (struct kp_map_entry *entry = NULL;
         is_last && (entry = kp_map_next(&writer->modules, entry));)
        settle_module(writer, entry->pointer);
    if (writer->failed)
        *err = writer->error;
    return !writer->failed;
}

static void bound_memory(struct kp_db_writer *writer)
{
    for (int kind = 0; kind < KP_ENTRY_KINDS; kind++) {
        struct entries *entries = &writer->entries[kind];
        if (kp_strings_bytes(entries->keys) <= MOST_REMEMBERED_BYTES)
            continue;
        entries->base += kp_strings_count(entries->keys) - 1;
        kp_strings_release(entries->keys);
        entries->keys = kp_strings_new();
    }
}

bool kp_db_write(struct kp_db_writer *writer, const char *insert_text, const struct kp_table *table,
                 struct kp_error *err)
{
    KP_AUTO_STATEMENT sqlite3_stmt *insert =
        kp_database_prepare(writer->database, insert_text, err);
    if (!insert)
        return false;
    bound_memory(writer);
    size_t count = table->fields.count;
    KP_AUTO_FREE struct source *sources = kp_alloc(count + 1, sizeof(*sources));
    for (size_t i = 0; i < count; i++) {
        const struct kp_column *column = sources[i].column = table->fields.items[i].column;
        sources[i].type = kp_db_type_of(column);
        sources[i].stacks = column->dictionary ? kp_stacks_of(column->dictionary) : NULL;
        if (sources[i].type->address == KP_ADDRESS_DATA)
            sources[i].regions = kp_derive_data_column(column, "data_region");
    }
    for (size_t row = 0; row < table->rows && !writer->failed; row++) {
        int index = 1;
        for (size_t i = 0; i < count; i++)
            index = bind_cell(writer, insert, index, &sources[i], row);
        run(writer, insert);
    }
    for (size_t i = 0; i < count; i++) {
        kp_column_release(sources[i].regions);
        kp_map_free(&sources[i].ids);
        kp_map_free(&sources[i].locations);
    }
    if (writer->failed)
        *err = writer->error;
    return !writer->failed;
}

struct kp_db_writer *kp_db_writer_new(struct kp_database *database, struct kp_error *err)
{
    struct kp_db_writer *writer = KP_NEW(struct kp_db_writer);
    writer->database = kp_database_retain(database);
    for (int kind = 0; kind < KP_ENTRY_KINDS; kind++) {
        writer->entries[kind].keys = kp_strings_new();
        writer->entries[kind].insert = kp_database_prepare(database, INSERTS[kind], err);
        if (!writer->entries[kind].insert) {
            kp_db_writer_free(writer);
            return NULL;
        }
    }
    return writer;
}

void kp_db_writer_free(struct kp_db_writer *writer)
{
    for (struct kp_map_entry *entry = NULL; (entry = kp_map_next(&writer->modules, entry));)
        free_module(entry->pointer);
    kp_map_free(&writer->modules);
    for (int kind = 0; kind < KP_ENTRY_KINDS; kind++) {
        sqlite3_finalize(writer->entries[kind].insert);
        kp_strings_release(writer->entries[kind].keys);
    }
    kp_database_release(writer->database);
    free(writer);
}
