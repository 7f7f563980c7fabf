// This thread gives ids to strings, addresses and stacks, while a worker has SQLite insert the rows
// that were made before.
#include "base/map.h"
#include "base/text.h"
#include "base/workers.h"
#include "formats/sqlite/db.h"
#include "formats/sqlite/db_inserter.h"
#include "formats/stack_encoder.h"
#include "stack/data_names.h"
#include "stack/data_types.h"
#include "stack/dictionary.h"
#include "stack/symbolizer.h"
#include "table/index.h"
#include "table/packed.h"

#include <math.h>
#include <sqlite3.h>

enum {
    // Past this the writer forgets what a table holds, and stores it again when it next comes up.
    MOST_REMEMBERED_BYTES = 16 << 20,
    HANDED_OVER_VALUES = 32 << 10,
};

// The file's tables, after those of enum kp_db_entry.
enum {
    FRAMES = KP_ENTRY_KINDS,
    ROWS,
    TABLES
};

static const char *const TYPE_COLUMNS[] = {KP_DATA_TYPE_COLUMNS};

// Ids are consecutive, and SQLite is quicker to number rows than to check that an id is new.
static const struct {
    const char *head;
    size_t width;
} INSERTS[ROWS] = {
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
    [FRAMES] = {"REPLACE INTO kperf_frame", 5},
};

// One table of the file. A row's id is `base` plus the id of its key.
struct entries {
    struct kp_strings *keys;
    int64_t base;
};

// The key of a row of kperf_stack. Key 0 is the empty stack.
struct stack_key {
    int64_t code;
    uint32_t caller;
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
    struct kp_db_inserter inserters[TABLES];
    size_t added_values;
    struct kp_task inserting; // while it runs, the database and the last two fields are its own
    KP_VEC(struct stack_key) stack_keys;
    struct kp_index stack_index; // leaves out each key that directly follows its caller
    struct kp_map modules;       // held_module by address
    int64_t module_count;
    bool failed;
    struct kp_error error;
};

// A column on its way into the file.
struct source {
    const struct kp_column *column;
    const struct kp_db_type *type;
    struct kp_stacks *stacks;
    const struct kp_column *types[KP_COUNT(TYPE_COLUMNS)]; // of data addresses, or NULL
    // The file's ids, by the column's own.
    struct kp_map texts; // of its pool, or of its symbolizer's
    struct kp_map locations;
    int64_t *codes;              // by frame
    uint32_t *stack_keys;        // by stack
    struct kp_strings *accesses; // each a struct access
    KP_VEC(int64_t) data;        // by its id there
    KP_VEC(uint32_t) path;
};

// What tells the rows of kperf_data apart, as a column has it.
struct access {
    uint64_t location;
    const char *module_name;
    const char *symbol;
    uint64_t start;
    uint64_t types[KP_COUNT(TYPE_COLUMNS)]; // the id of a string or the offset, plus 1
};

static struct kp_sql_value integer(int64_t value)
{
    return (struct kp_sql_value){SQLITE_INTEGER, .integer = value};
}

static struct kp_sql_value id_or_null(int64_t id)
{
    return (struct kp_sql_value){id ? SQLITE_INTEGER : SQLITE_NULL, .integer = id};
}

static struct kp_sql_value literal(const char *text)
{
    return (struct kp_sql_value){SQLITE_TEXT, .text = {text, strlen(text)}};
}

static inline struct kp_sql_value *add_row(struct kp_db_writer *writer, int table)
{
    writer->added_values += writer->inserters[table].width;
    return kp_db_inserter_add(&writer->inserters[table]);
}

static void insert_sealed(struct kp_task *task)
{
    struct kp_db_writer *writer = KP_CONTAINER(task, struct kp_db_writer, inserting);
    for (int table = 0; table < TABLES && !writer->failed; table++)
        writer->failed = !kp_db_inserter_run(&writer->inserters[table], &writer->error);
}

// False after a failure.
static bool seal(struct kp_db_writer *writer)
{
    kp_task_wait(&writer->inserting);
    for (int table = 0; table < TABLES; table++)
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

// Sets `id`, and tells whether the file has yet to get that key.
static bool is_new(struct entries *entries, const void *key, size_t size, int64_t *id)
{
    uint32_t fresh = kp_strings_count(entries->keys);
    uint32_t found = kp_strings_intern(entries->keys, key, size);
    *id = entries->base + found;
    return found == fresh;
}

// The key has the zero byte after the text, so that an empty text is one like any other.
static int64_t store_text(struct kp_db_writer *writer, struct kp_string text)
{
    int64_t id;
    if (is_new(&writer->entries[KP_ENTRY_TEXT], text.bytes, text.size + 1, &id)) {
        struct kp_db_inserter *texts = &writer->inserters[KP_ENTRY_TEXT];
        KP_AUTO_BUFFER struct kp_buffer shown = {0};
        kp_text_printable(&shown, text.bytes, text.size);
        struct kp_sql_value *row = add_row(writer, KP_ENTRY_TEXT);
        row[0] =
            kp_db_inserter_string(texts, SQLITE_TEXT, (struct kp_string){shown.bytes, shown.size});
        row[1] = shown.size != text.size ? kp_db_inserter_string(texts, SQLITE_BLOB, text)
                                         : id_or_null(0);
        writer->added_values += text.size / sizeof(*row);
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
    struct kp_sql_value *row = add_row(writer, KP_ENTRY_MODULE);
    row[0] = id_or_null(store_name(writer, kp_module_path(module)));
    row[1] = id_or_null(store_name(writer, kp_module_build_id(module)));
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
    if (is_new(&writer->entries[KP_ENTRY_PLACE], key, sizeof(key), &id)) {
        const char *language = kp_code_kind_language(kp_location_kind(location));
        struct kp_sql_value *row = add_row(writer, KP_ENTRY_PLACE);
        row[0] = id_or_null(key[0]);
        row[1] = integer(key[1]);
        row[2] = integer((location.flags & KP_LOCATION_KERNEL) != 0);
        row[3] = integer((location.flags & KP_LOCATION_RETURN) != 0);
        row[4] = integer((location.flags & KP_LOCATION_TRUNCATED) != 0);
        row[5] = language ? literal(language) : id_or_null(0);
    }
    known->number = (uint64_t)id;
    return id;
}

// `known` has the ids that were given to that symbolizer's strings.
static int64_t store_symbolizer_text(struct kp_db_writer *writer, struct kp_map *known,
                                     struct kp_symbolizer *symbolizer, uint32_t id)
{
    struct kp_map_entry *entry = kp_map_put(known, id);
    if (!entry->number)
        entry->number =
            (uint64_t)store_text(writer, kp_strings_get(kp_symbolizer_strings(symbolizer), id));
    return (int64_t)entry->number;
}

static void store_frames(struct kp_db_writer *writer, struct kp_map *texts,
                         struct kp_symbolizer *symbolizer, struct kp_stack_node node, int64_t code)
{
    size_t count;
    const struct kp_named_frame *frames =
        kp_symbolizer_frames(symbolizer, node.location, node.ip, &count);
    for (size_t i = 0; i < count; i++) {
        struct kp_sql_value *row = add_row(writer, FRAMES);
        row[0] = integer(code);
        row[1] = integer((int64_t)i);
        row[2] = integer(store_symbolizer_text(writer, texts, symbolizer, frames[i].func));
        row[3] = id_or_null(
            frames[i].file ? store_symbolizer_text(writer, texts, symbolizer, frames[i].file) : 0);
        row[4] = id_or_null(frames[i].line);
    }
}

static int64_t store_code(struct kp_db_writer *writer, struct source *source,
                          struct kp_stack_node node)
{
    int64_t id, key[] = {store_location(writer, source, node.location), (int64_t)node.ip};
    if (!is_new(&writer->entries[KP_ENTRY_CODE], key, sizeof(key), &id))
        return id;
    struct kp_symbolizer *symbolizer = kp_stacks_symbolizer(source->stacks);
    struct kp_frame_names names = kp_symbolizer_names(symbolizer, node.location, node.ip);
    struct kp_location location = kp_stacks_get_location(source->stacks, node.location);
    uint64_t vaddr;
    bool has_vaddr =
        location.module && kp_module_vaddr(location.module, node.ip - location.bias, &vaddr);
    struct kp_sql_value *row = add_row(writer, KP_ENTRY_CODE);
    row[0] = id_or_null(key[0]);
    row[1] = integer(key[1]);
    row[2] = has_vaddr ? integer((int64_t)vaddr) : id_or_null(0);
    row[3] = integer(store_symbolizer_text(writer, &source->texts, symbolizer, names.module));
    row[4] = integer(store_symbolizer_text(writer, &source->texts, symbolizer, names.func));
    row[5] = integer(names.has_symbol);
    store_frames(writer, &source->texts, symbolizer, node, id);
    return id;
}

static int64_t store_access(struct kp_db_writer *writer, struct source *source, size_t row,
                            const struct access *access)
{
    enum {
        FIRST_TYPE = 5 // the values before it are those up to `region`
    };
    KP_AUTO_COLUMN struct kp_column *address = kp_column_slice(source->column, row, 1);
    KP_AUTO_COLUMN struct kp_column *region = kp_derive_data_column(address, "data_region");
    int64_t id, key[FIRST_TYPE + KP_COUNT(TYPE_COLUMNS)] = {0};
    if (access->module_name) {
        key[0] = store_location(writer, source, (uint32_t)access->location);
        key[1] = store_name(writer, access->module_name);
        key[2] = store_name(writer, access->symbol);
        key[3] = (int64_t)access->start;
        key[4] = store_text(writer, kp_column_text(region, 0));
    }
    bool is_offset[KP_COUNT(key)] = {0};
    for (size_t i = 0; i < KP_COUNT(TYPE_COLUMNS); i++) {
        if (!access->types[i])
            continue;
        is_offset[FIRST_TYPE + i] = source->types[i]->type != KP_TYPE_TEXT;
        key[FIRST_TYPE + i] = is_offset[FIRST_TYPE + i]
                                  ? (int64_t)access->types[i]
                                  : store_text(writer, kp_column_text(source->types[i], row));
    }
    if (memcmp(key, (int64_t[KP_COUNT(key)]){0}, sizeof(key)) == 0)
        return 0;
    if (is_new(&writer->entries[KP_ENTRY_DATA], key, sizeof(key), &id)) {
        struct kp_sql_value *values = add_row(writer, KP_ENTRY_DATA);
        for (size_t i = 0; i < KP_COUNT(key); i++)
            values[i] = is_offset[i] ? integer(key[i] - 1) : id_or_null(key[i]);
    }
    return id;
}

static int64_t store_data(struct kp_db_writer *writer, struct source *source, size_t row)
{
    struct access access = {.location = source->column->locations[row]};
    struct kp_location location = kp_stacks_get_location(source->stacks, (uint32_t)access.location);
    if (location.module) {
        uint64_t address = source->column->uint64s[row], within = 0;
        access.symbol = kp_module_data_symbol(location.module, address - location.bias, &within);
        access.module_name = kp_module_name(location.module, address - location.bias);
        access.start = access.symbol ? address - within : 0;
    }
    for (size_t i = 0; i < KP_COUNT(TYPE_COLUMNS); i++) {
        const struct kp_column *type = source->types[i];
        if (type && !kp_column_is_missing(type, row))
            access.types[i] =
                1 + (type->type == KP_TYPE_TEXT ? type->ids[row] : type->uint64s[row]);
    }
    uint32_t known = kp_strings_intern(source->accesses, (const char *)&access, sizeof(access));
    if (known > source->data.count)
        KP_VEC_PUSH(&source->data, store_access(writer, source, row, &access));
    return source->data.items[known - 1];
}

struct stack_lookup {
    const struct stack_key *keys;
    struct stack_key wanted;
};

static bool stack_matches(const void *context, uint32_t key)
{
    const struct stack_lookup *lookup = context;
    return lookup->keys[key].caller == lookup->wanted.caller &&
           lookup->keys[key].code == lookup->wanted.code;
}

static int64_t id_of_stack(const struct kp_db_writer *writer, uint32_t key)
{
    return key ? writer->entries[KP_ENTRY_STACK].base + key : 0;
}

// The new frames of a stack come one after another, so most keys need no index.
static uint32_t enter_stack(struct kp_db_writer *writer, struct stack_key wanted)
{
    struct stack_lookup lookup = {writer->stack_keys.items, wanted};
    uint32_t fresh = (uint32_t)writer->stack_keys.count, key = wanted.caller + 1;
    if (key < fresh && !stack_matches(&lookup, key))
        key =
            kp_index_intern(&writer->stack_index, kp_hash_add(wanted.caller, (uint64_t)wanted.code),
                            fresh, stack_matches, &lookup);
    if (key == fresh) {
        KP_VEC_PUSH(&writer->stack_keys, wanted);
        struct kp_sql_value *row = add_row(writer, KP_ENTRY_STACK);
        row[0] = integer(id_of_stack(writer, wanted.caller));
        row[1] = integer(wanted.code);
    }
    return key;
}

static int64_t store_stack(struct kp_db_writer *writer, struct source *source, uint32_t stack)
{
    for (; stack && !source->stack_keys[stack];
         stack = kp_stacks_link(source->stacks, stack).caller)
        KP_VEC_PUSH(&source->path, stack);
    uint32_t key = source->stack_keys[stack];
    while (source->path.count) {
        stack = source->path.items[--source->path.count];
        int64_t *code = &source->codes[kp_stacks_link(source->stacks, stack).frame];
        if (!*code)
            *code = store_code(writer, source, kp_stacks_node(source->stacks, stack));
        key = source->stack_keys[stack] = enter_stack(writer, (struct stack_key){*code, key});
    }
    return id_of_stack(writer, key);
}

static struct kp_sql_value stored_value(struct kp_db_writer *writer, struct source *source,
                                        size_t row)
{
    const struct kp_column *column = source->column;
    if (kp_column_is_missing(column, row))
        return id_or_null(0);
    switch (column->type) {
    case KP_TYPE_BOOL:
        return integer(column->bools[row]);
    case KP_TYPE_INT32:
        return integer(column->int32s[row]);
    case KP_TYPE_DOUBLE:
        return isnan(column->doubles[row])
                   ? literal("NaN")
                   : (struct kp_sql_value){SQLITE_FLOAT, .real = column->doubles[row]};
    case KP_TYPE_STACK:
        return integer(store_stack(writer, source, column->ids[row]));
    case KP_TYPE_TEXT: {
        struct kp_map_entry *known = kp_map_put(&source->texts, column->ids[row]);
        if (!known->number)
            known->number = (uint64_t)store_text(writer, kp_column_text(column, row));
        return integer((int64_t)known->number);
    }
    default:
        return integer(source->type->address == KP_ADDRESS_CODE
                           ? store_code(writer, source, kp_column_leaf(column, row))
                           : column->int64s[row]);
    }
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
    int64_t func = store_symbolizer_text(writer, &texts, symbolizer, names.func);
    if (func == sqlite3_column_int64(row, 4))
        return;
    sqlite3_bind_int64(update, 1, func);
    sqlite3_bind_int(update, 2, names.has_symbol);
    sqlite3_bind_int64(update, 3, id);
    if (sqlite3_step(update) != SQLITE_DONE)
        writer->failed = !kp_database_fail(writer->database, &writer->error);
    sqlite3_reset(update);
    store_frames(writer, &texts, symbolizer, node, id);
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
    return finish(writer, err);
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
    if (writer->stack_keys.count * sizeof(struct stack_key) > MOST_REMEMBERED_BYTES) {
        writer->entries[KP_ENTRY_STACK].base += (int64_t)writer->stack_keys.count - 1;
        writer->stack_keys.count = 1;
        kp_index_free(&writer->stack_index);
    }
}

// `typed` is as kp_table_with_data_types gives it.
static struct source open_source(const struct kp_column *column, const struct kp_table *typed)
{
    struct source source = {
        .column = column,
        .type = kp_db_type_of(column),
        .stacks = column->dictionary ? kp_stacks_of(column->dictionary) : NULL,
    };
    if (column->type == KP_TYPE_STACK) {
        source.codes = kp_alloc(kp_stacks_frame_count(source.stacks), sizeof(*source.codes));
        source.stack_keys = kp_alloc(kp_stacks_count(source.stacks), sizeof(*source.stack_keys));
    }
    if (column->address != KP_ADDRESS_DATA)
        return source;
    source.accesses = kp_strings_new();
    const struct kp_field *addresses = kp_table_address_field(typed, KP_ADDRESS_DATA);
    for (size_t i = 0; addresses && addresses->column == column && i < KP_COUNT(TYPE_COLUMNS); i++)
        source.types[i] =
            kp_column_unpack(kp_fields_find(&typed->hidden, NULL, TYPE_COLUMNS[i])->column);
    return source;
}

// The stacks have most of the addresses that any other column has.
static void prepare_names(const struct kp_table *whole)
{
    const struct kp_column *stacks = kp_table_stack_column(whole);
    const struct kp_column *code = kp_table_code_column(whole);
    if (stacks) {
        KP_CLEANUP(kp_stack_encoder_free) struct kp_stack_encoder encoder;
        kp_stack_encoder_init(&encoder, stacks, 0, stacks->count, KP_OUTERMOST_FIRST);
        kp_stack_encoder_prepare(&encoder, true);
    } else if (code) {
        // Deriving a column has all cores read the DWARF of its distinct addresses.
        kp_column_release(kp_derive_column(code, "line", NULL));
    }
}

static void close_source(struct source *source)
{
    kp_map_free(&source->texts);
    kp_map_free(&source->locations);
    free(source->codes);
    free(source->stack_keys);
    kp_strings_release(source->accesses);
    KP_VEC_FREE(&source->data);
    KP_VEC_FREE(&source->path);
}

bool kp_db_write(struct kp_db_writer *writer, const char *insert, const struct kp_table *table,
                 struct kp_table *whole, struct kp_error *err)
{
    bound_memory(writer);
    prepare_names(whole);
    KP_AUTO_TABLE struct kp_table *typed = kp_table_with_data_types(whole);
    size_t count = table->fields.count, width = count;
    KP_AUTO_FREE struct source *sources = kp_alloc(count + 1, sizeof(*sources));
    for (size_t i = 0; i < count; i++) {
        sources[i] = open_source(table->fields.items[i].column, typed);
        width += sources[i].accesses != NULL;
    }
    kp_db_inserter_init(&writer->inserters[ROWS], writer->database, insert, width);
    for (size_t row = 0; row < table->rows; row++) {
        struct kp_sql_value *value = add_row(writer, ROWS);
        for (struct source *source = sources; source < sources + count; source++) {
            *value++ = stored_value(writer, source, row);
            if (source->accesses)
                *value++ = id_or_null(store_data(writer, source, row));
        }
        if (writer->added_values < HANDED_OVER_VALUES)
            continue;
        if (!seal(writer))
            break;
        kp_task_start(&writer->inserting);
    }
    for (size_t i = 0; i < count; i++)
        close_source(&sources[i]);
    bool ok = finish(writer, err);
    kp_db_inserter_free(&writer->inserters[ROWS]);
    return ok;
}

struct kp_db_writer *kp_db_writer_new(struct kp_database *database)
{
    struct kp_db_writer *writer = KP_NEW(struct kp_db_writer);
    writer->database = kp_database_retain(database);
    KP_VEC_PUSH(&writer->stack_keys, (struct stack_key){0});
    writer->inserting.run = insert_sealed;
    for (int table = 0; table < ROWS; table++)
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
    for (int table = 0; table < TABLES; table++)
        kp_db_inserter_free(&writer->inserters[table]);
    KP_VEC_FREE(&writer->stack_keys);
    kp_index_free(&writer->stack_index);
    kp_database_release(writer->database);
    free(writer);
}
