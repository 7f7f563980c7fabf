// This thread gives ids to strings, addresses and stacks, while a worker has SQLite insert the rows
// that were made before.
#include "formats/sqlite/db_ids.h"
#include "formats/stack_encoder.h"
#include "stack/data_types.h"
#include "stack/dictionary.h"

#include <sqlite3.h>

enum {
    // Past this the writer forgets what a table holds, and stores it again when it next comes up.
    MOST_REMEMBERED_BYTES = 16 << 20,
    HANDED_OVER_VALUES = 32 << 10,
};

// Ids are consecutive, and SQLite is quicker to number rows than to check that an id is new.
static const struct {
    const char *head;
    size_t width;
} INSERTS[KP_DB_ROWS] = {
    [KP_ENTRY_TEXT] = {"INSERT OR FAIL INTO kperf_text(text, bytes)", 2},
    [KP_ENTRY_MODULE] = {"INSERT OR FAIL INTO kperf_module(path, build_id)", 2},
    [KP_ENTRY_PLACE] = {"INSERT OR FAIL INTO kperf_place(module, bias, kernel, follows_call, "
                        "truncated, lang)",
                        6},
    [KP_ENTRY_CODE] = {"INSERT OR FAIL INTO kperf_code(place, ip, vaddr, module, func, has_symbol)",
                       6},
    [KP_ENTRY_DATA] = {"INSERT OR FAIL INTO kperf_data(place, module, symbol, start, region, type, "
                       "field, offset, untyped)",
                       9},
    [KP_ENTRY_STACK] = {"INSERT OR FAIL INTO kperf_stack(caller, code)", 2},
    [KP_DB_FRAMES] = {"REPLACE INTO kperf_frame", 5},
};

static void insert_sealed(struct kp_task *task)
{
    struct kp_db_writer *writer = KP_CONTAINER(task, struct kp_db_writer, inserting);
    for (int table = 0; table < KP_DB_TABLES && !writer->failed; table++)
        writer->failed = !kp_db_inserter_run(&writer->inserters[table], &writer->error);
}

// False after a failure.
static bool seal(struct kp_db_writer *writer)
{
    kp_task_wait(&writer->inserting);
    for (int table = 0; table < KP_DB_TABLES; table++)
        kp_db_inserter_seal(&writer->inserters[table]);
    writer->added_values = 0;
    return !writer->failed;
}

static bool finish(struct kp_db_writer *writer, struct kp_error *err)
{
    seal(writer);
    insert_sealed(&writer->inserting);
    if (writer->failed)
        *err = writer->error;
    return !writer->failed;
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
    KP_CLEANUP(kp_map_free) struct kp_map texts = {0};
    int64_t func = kp_db_store_name(writer, &texts, symbolizer, names.func);
    if (func == sqlite3_column_int64(row, 4))
        return;
    sqlite3_bind_int64(update, 1, func);
    sqlite3_bind_int(update, 2, names.has_symbol);
    sqlite3_bind_int64(update, 3, id);
    if (sqlite3_step(update) != SQLITE_DONE)
        writer->failed = !kp_database_fail(writer->database, &writer->error);
    sqlite3_reset(update);
    kp_db_store_frames(writer, &texts, symbolizer, node, id);
}

// A JIT may announce code long after it ran, even at its exit.
static void revise_code(struct kp_db_writer *writer, const struct kp_db_module *held)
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

static void settle_module(struct kp_db_writer *writer, struct kp_db_module *held)
{
    uint64_t revision = kp_module_revision(held->module, true);
    if (revision != held->revision && !writer->failed)
        revise_code(writer, held);
    held->revision = revision;
}

static void free_module(struct kp_db_module *held)
{
    kp_module_release(held->module);
    free(held);
}

// No more rows can come from a module that only the writer holds.
static bool keep_if_shared(struct kp_map_entry *entry, void *writer)
{
    struct kp_db_module *held = entry->pointer;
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
    return finish(writer, err);
}

static void bound_memory(struct kp_db_writer *writer)
{
    for (int kind = 0; kind < KP_ENTRY_KINDS; kind++) {
        struct kp_db_keys *entries = &writer->entries[kind];
        if (kp_strings_bytes(entries->keys) <= MOST_REMEMBERED_BYTES)
            continue;
        entries->base += kp_strings_count(entries->keys) - 1;
        kp_strings_release(entries->keys);
        entries->keys = kp_strings_new();
    }
    if (writer->stack_keys.count * sizeof(struct kp_db_stack_key) > MOST_REMEMBERED_BYTES) {
        writer->entries[KP_ENTRY_STACK].base += (int64_t)writer->stack_keys.count - 1;
        writer->stack_keys.count = 1;
        kp_index_free(&writer->stack_index);
    }
}

// The stacks have most of the addresses that any other column has.
static void prepare_names(const struct kp_table *whole)
{
    const struct kp_column *stacks = kp_table_stack_column(whole);
    const struct kp_column *code = kp_table_code_column(whole);
    if (stacks) {
        KP_CLEANUP(kp_stack_encoder_free) struct kp_stack_encoder encoder;
        kp_stack_encoder_init(&encoder, stacks, 0, stacks->count, KP_OUTERMOST_FIRST);
        free(kp_stack_encoder_locate(&encoder, true));
    } else if (code) {
        // Deriving a column has all cores read the DWARF of its distinct addresses.
        kp_column_release(kp_derive_column(code, "line", NULL));
    }
}

bool kp_db_write(struct kp_db_writer *writer, const char *insert, const struct kp_table *table,
                 struct kp_table *whole, struct kp_error *err)
{
    bound_memory(writer);
    prepare_names(whole);
    KP_AUTO_TABLE struct kp_table *typed = kp_table_with_data_types(whole);
    size_t count = table->fields.count, width = count;
    KP_AUTO_FREE struct kp_db_source *sources = kp_alloc(count + 1, sizeof(*sources));
    for (size_t i = 0; i < count; i++) {
        sources[i] = kp_db_source_open(table->fields.items[i].column, typed);
        width += sources[i].accesses || sources[i].stack_keys;
    }
    kp_db_inserter_init(&writer->inserters[KP_DB_ROWS], writer->database, insert, width);
    for (size_t row = 0; row < table->rows; row++) {
        kp_db_add_row(writer, sources, count, row);
        if (writer->added_values < HANDED_OVER_VALUES)
            continue;
        if (!seal(writer))
            break;
        kp_task_start(&writer->inserting);
    }
    for (size_t i = 0; i < count; i++)
        kp_db_source_close(&sources[i]);
    bool ok = finish(writer, err);
    kp_db_inserter_free(&writer->inserters[KP_DB_ROWS]);
    return ok;
}

struct kp_db_writer *kp_db_writer_new(struct kp_database *database)
{
    struct kp_db_writer *writer = KP_NEW(struct kp_db_writer);
    writer->database = kp_database_retain(database);
    KP_VEC_PUSH(&writer->stack_keys, (struct kp_db_stack_key){0});
    writer->inserting.run = insert_sealed;
    for (int table = 0; table < KP_DB_ROWS; table++)
        kp_db_inserter_init(&writer->inserters[table], database, INSERTS[table].head,
                            INSERTS[table].width);
    for (int kind = 0; kind < KP_ENTRY_KINDS; kind++)
        writer->entries[kind].keys = kp_strings_new();
    return writer;
}

void kp_db_writer_free(struct kp_db_writer *writer)
{
    for (struct kp_map_entry *entry = NULL; (entry = kp_map_next(&writer->modules, entry));)
        free_module(entry->pointer);
    kp_map_free(&writer->modules);
    for (int kind = 0; kind < KP_ENTRY_KINDS; kind++)
        kp_strings_release(writer->entries[kind].keys);
    for (int table = 0; table < KP_DB_TABLES; table++)
        kp_db_inserter_free(&writer->inserters[table]);
    KP_VEC_FREE(&writer->stack_keys);
    kp_index_free(&writer->stack_index);
    kp_database_release(writer->database);
    free(writer);
}
