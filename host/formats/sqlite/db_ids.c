#include "formats/sqlite/db_ids.h"

#include "base/text.h"
#include "stack/data_names.h"
#include "stack/data_types.h"
#include "table/packed.h"

#include <math.h>
#include <sqlite3.h>

static const char *const TYPE_COLUMNS[KP_DB_DATA_TYPES] = {KP_DATA_TYPE_COLUMNS};

// What tells the rows of kperf_data apart, as a column has it.
struct access {
    uint64_t location;
    const char *module_name;
    const char *symbol;
    uint64_t start;
    uint64_t types[KP_DB_DATA_TYPES]; // the id of a string or the offset, plus 1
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

// Sets `id`, and tells whether the file has yet to get that key.
static bool is_new(struct kp_db_keys *entries, const void *key, size_t size, int64_t *id)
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

static int64_t store_string(struct kp_db_writer *writer, const char *name)
{
    return name ? store_text(writer, (struct kp_string){name, strlen(name)}) : 0;
}

static int64_t store_module(struct kp_db_writer *writer, struct kp_module *module)
{
    struct kp_db_module *held = kp_map_get(&writer->modules, (uintptr_t)module);
    if (held || !module)
        return held ? held->id : 0;
    const struct kp_db_keys *codes = &writer->entries[KP_ENTRY_CODE];
    held = kp_map_put(&writer->modules, (uintptr_t)module)->pointer = KP_NEW(struct kp_db_module);
    *held = (struct kp_db_module){kp_module_retain(module), ++writer->module_count,
                                  codes->base + kp_strings_count(codes->keys),
                                  kp_module_revision(module, false)};
    struct kp_sql_value *row = add_row(writer, KP_ENTRY_MODULE);
    row[0] = id_or_null(store_string(writer, kp_module_path(module)));
    row[1] = id_or_null(store_string(writer, kp_module_build_id(module)));
    return held->id;
}

static int64_t store_location(struct kp_db_writer *writer, struct kp_db_source *source,
                              uint32_t own_id)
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

int64_t kp_db_store_name(struct kp_db_writer *writer, struct kp_map *known,
                         struct kp_symbolizer *symbolizer, uint32_t id)
{
    struct kp_map_entry *entry = kp_map_put(known, id);
    if (!entry->number)
        entry->number =
            (uint64_t)store_text(writer, kp_strings_get(kp_symbolizer_strings(symbolizer), id));
    return (int64_t)entry->number;
}

void kp_db_store_frames(struct kp_db_writer *writer, struct kp_map *known,
                        struct kp_symbolizer *symbolizer, struct kp_stack_node node, int64_t code)
{
    size_t count;
    const struct kp_named_frame *frames =
        kp_symbolizer_frames(symbolizer, node.location, node.ip, &count);
    for (size_t i = 0; i < count; i++) {
        struct kp_sql_value *row = add_row(writer, KP_DB_FRAMES);
        row[0] = integer(code);
        row[1] = integer((int64_t)i);
        row[2] = integer(kp_db_store_name(writer, known, symbolizer, frames[i].func));
        row[3] = id_or_null(
            frames[i].file ? kp_db_store_name(writer, known, symbolizer, frames[i].file) : 0);
        row[4] = id_or_null(frames[i].line);
    }
}

static int64_t store_code(struct kp_db_writer *writer, struct kp_db_source *source,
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
    row[3] = integer(kp_db_store_name(writer, &source->texts, symbolizer, names.module));
    row[4] = integer(kp_db_store_name(writer, &source->texts, symbolizer, names.func));
    row[5] = integer(names.has_symbol);
    kp_db_store_frames(writer, &source->texts, symbolizer, node, id);
    return id;
}

static int64_t store_access(struct kp_db_writer *writer, struct kp_db_source *source, size_t row,
                            const struct access *access)
{
    enum {
        FIRST_TYPE = 5 // the values before it are those up to `region`
    };
    KP_AUTO_COLUMN struct kp_column *address = kp_column_slice(source->column, row, 1);
    KP_AUTO_COLUMN struct kp_column *region =
        kp_column_unpack(kp_derive_data_column(address, "data_region"));
    int64_t id, key[FIRST_TYPE + KP_DB_DATA_TYPES] = {0};
    if (access->module_name) {
        key[0] = store_location(writer, source, (uint32_t)access->location);
        key[1] = store_string(writer, access->module_name);
        key[2] = store_string(writer, access->symbol);
        key[3] = (int64_t)access->start;
        key[4] = store_text(writer, kp_column_text(region, 0));
    }
    bool is_offset[KP_COUNT(key)] = {0};
    for (size_t i = 0; i < KP_DB_DATA_TYPES; i++) {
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

static int64_t store_data(struct kp_db_writer *writer, struct kp_db_source *source, size_t row)
{
    struct access access = {.location = source->column->locations[row]};
    struct kp_location location = kp_stacks_get_location(source->stacks, (uint32_t)access.location);
    if (location.module) {
        uint64_t address = source->column->uint64s[row], within = 0;
        access.symbol = kp_module_data_symbol(location.module, address - location.bias, &within);
        access.module_name = kp_module_name(location.module, address - location.bias);
        access.start = access.symbol ? address - within : 0;
    }
    for (size_t i = 0; i < KP_DB_DATA_TYPES; i++) {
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
    const struct kp_db_stack_key *keys;
    struct kp_db_stack_key wanted;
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
static uint32_t enter_stack(struct kp_db_writer *writer, struct kp_db_stack_key wanted,
                            bool is_script)
{
    struct stack_lookup lookup = {writer->stack_keys.items, wanted};
    uint32_t fresh = (uint32_t)writer->stack_keys.count, key = wanted.caller + 1;
    if (key < fresh && !stack_matches(&lookup, key))
        key =
            kp_index_intern(&writer->stack_index, kp_hash_add(wanted.caller, (uint64_t)wanted.code),
                            fresh, stack_matches, &lookup);
    if (key == fresh) {
        wanted.script = is_script ? key : writer->stack_keys.items[wanted.caller].script;
        KP_VEC_PUSH(&writer->stack_keys, wanted);
        struct kp_sql_value *row = add_row(writer, KP_ENTRY_STACK);
        row[0] = integer(id_of_stack(writer, wanted.caller));
        row[1] = integer(wanted.code);
    }
    return key;
}

static int64_t store_stack(struct kp_db_writer *writer, struct kp_db_source *source, uint32_t stack)
{
    for (; stack && !source->stack_keys[stack];
         stack = kp_stacks_link(source->stacks, stack).caller)
        KP_VEC_PUSH(&source->path, stack);
    uint32_t key = source->stack_keys[stack];
    while (source->path.count) {
        stack = source->path.items[--source->path.count];
        uint32_t frame = kp_stacks_link(source->stacks, stack).frame;
        if (!source->codes[frame]) {
            struct kp_stack_node node = kp_stacks_frame(source->stacks, frame);
            source->codes[frame] = store_code(writer, source, node);
            source->is_script[frame] =
                kp_location_is_script(kp_stacks_get_location(source->stacks, node.location));
        }
        struct kp_db_stack_key wanted = {.code = source->codes[frame], .caller = key};
        key = source->stack_keys[stack] = enter_stack(writer, wanted, source->is_script[frame]);
    }
    return id_of_stack(writer, key);
}

// The code of the innermost frame of a runtime in a stack that has been stored, or 0.
static int64_t script_of(const struct kp_db_writer *writer, const struct kp_db_source *source,
                         uint32_t stack)
{
    const struct kp_db_stack_key *keys = writer->stack_keys.items;
    return keys[keys[source->stack_keys[stack]].script].code;
}

static struct kp_sql_value stored_value(struct kp_db_writer *writer, struct kp_db_source *source,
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

void kp_db_add_row(struct kp_db_writer *writer, struct kp_db_source *sources, size_t count,
                   size_t row)
{
    struct kp_sql_value *value = add_row(writer, KP_DB_ROWS);
    for (struct kp_db_source *source = sources; source < sources + count; source++) {
        *value++ = stored_value(writer, source, row);
        if (source->accesses)
            *value++ = id_or_null(store_data(writer, source, row));
        else if (source->stack_keys)
            *value++ = id_or_null(script_of(writer, source, source->column->ids[row]));
    }
}

struct kp_db_source kp_db_source_open(const struct kp_column *column, const struct kp_table *typed)
{
    struct kp_db_source source = {
        .column = column,
        .type = kp_db_type_of(column),
        .stacks = column->dictionary ? kp_stacks_of(column->dictionary) : NULL,
    };
    if (column->type == KP_TYPE_STACK) {
        source.codes = kp_alloc(kp_stacks_frame_count(source.stacks), sizeof(*source.codes));
        source.is_script = kp_alloc(kp_stacks_frame_count(source.stacks), sizeof(bool));
        source.stack_keys = kp_alloc(kp_stacks_count(source.stacks), sizeof(*source.stack_keys));
    }
    if (column->address != KP_ADDRESS_DATA)
        return source;
    source.accesses = kp_strings_new();
    const struct kp_field *addresses = kp_table_address_field(typed, KP_ADDRESS_DATA);
    for (size_t i = 0; addresses && addresses->column == column && i < KP_DB_DATA_TYPES; i++)
        source.types[i] =
            kp_column_unpack(kp_fields_find(&typed->hidden, NULL, TYPE_COLUMNS[i])->column);
    return source;
}

void kp_db_source_close(struct kp_db_source *source)
{
    kp_map_free(&source->texts);
    kp_map_free(&source->locations);
    free(source->codes);
    free(source->is_script);
    free(source->stack_keys);
    kp_strings_release(source->accesses);
    KP_VEC_FREE(&source->data);
    KP_VEC_FREE(&source->path);
}
