#include "stack/data_types.h"

#include "stack/symbolizer.h"
#include "symbol/access/attribution.h"
#include "symbol/loader/modules.h"
#include "table/optional.h"
#include "table/packed.h"

enum part {
    TYPE,
    FIELD,
    OFFSET,
    UNTYPED,
    PARTS
};

enum {
    LONGEST_INSTRUCTION = 16
};

static const char *const NAMES[PARTS] = {KP_DATA_TYPE_COLUMNS};

struct reader {
    const struct kp_column *addresses;
    const struct kp_column *ips; // these may be NULL
    const struct kp_column *alloc_stacks, *alloc_sizes, *alloc_offsets;
    struct kp_modules *files; // where the binaries of stored modules are looked for
    struct kp_map file_by_module;
    struct kp_map by_instruction;

    struct data_location {
        struct kp_location location;
        bool is_known;
        bool may_have_globals;
        bool is_stack;
    } * by_location; // of the addresses
    // If the instructions are coded, `ips` has a row for each code.
    const struct kp_column *ip_codes;
    const struct kp_attribution **by_code;
};

static struct reader open_reader(struct kp_table *table)
{
    const struct kp_column *stacks = kp_table_column(table, "alloc_stack");
    // The fault tracer's rows have no `ip`, but their stacks start at the faulting instruction.
    const char *source = kp_table_stat_text(table, "source");
    const struct kp_field *ips = source && strcmp(source, "faults") == 0
                                     ? kp_table_code_field(table)
                                     : kp_table_address_field(table, KP_ADDRESS_CODE);
    const struct kp_field *addresses = kp_table_address_field(table, KP_ADDRESS_DATA);
    struct reader reader = {.addresses = addresses ? kp_column_unpack(addresses->column) : NULL,
                            .alloc_stacks = stacks && stacks->type == KP_TYPE_STACK ? stacks : NULL,
                            .alloc_sizes = kp_table_column(table, "alloc_size"),
                            .alloc_offsets = kp_table_column(table, "alloc_offset"),
                            .files = kp_modules_new_recorded()};
    if (addresses)
        reader.by_location =
            kp_alloc(kp_stacks_location_count(kp_stacks_of(reader.addresses->dictionary)),
                     sizeof(*reader.by_location));
    if (ips && ips->column->packing.values) {
        reader.ips = kp_column_unpack(ips->column->packing.values);
        reader.ip_codes = ips->column->packing.source;
        reader.by_code = kp_alloc(reader.ips->count, sizeof(void *));
    } else if (ips) {
        reader.ips = kp_column_unpack(ips->column);
    }
    return reader;
}

static void close_reader(struct reader *reader)
{
    kp_modules_free(reader->files);
    kp_map_free(&reader->file_by_module);
    kp_map_free(&reader->by_instruction);
    free(reader->by_location);
    free(reader->by_code);
}

static struct kp_location locate(struct reader *reader, const struct kp_column *column, uint32_t id)
{
    struct kp_location location = kp_stacks_get_location(kp_stacks_of(column->dictionary), id);
    if (!location.module)
        return location;
    struct kp_map_entry *entry = kp_map_put(&reader->file_by_module, (uintptr_t)location.module);
    if (!entry->pointer) {
        struct kp_module *file = kp_modules_file_of(reader->files, location.module);
        entry->pointer = file ? file : location.module;
    }
    location.module = entry->pointer;
    return location;
}

static const struct data_location *locate_data(struct reader *reader, size_t row)
{
    uint32_t id = reader->addresses->locations[row];
    struct data_location *data = &reader->by_location[id];
    if (!data->is_known) {
        struct kp_location location = locate(reader, reader->addresses, id);
        const char *path = location.module ? kp_module_path(location.module) : "[anon]";
        bool is_stack = strcmp(path, "[stack]") == 0;
        bool is_plain = is_stack || strcmp(path, "[heap]") == 0 || strcmp(path, "[anon]") == 0;
        *data = (struct data_location){location, true, !is_plain, is_stack};
    }
    return data;
}

static const struct kp_attribution NO_INSTRUCTION = {.untyped = KP_UNTYPED_NO_INSTRUCTION};
static const struct kp_attribution MISMATCH = {.untyped = KP_UNTYPED_MISMATCH};

// `row` is one of `reader->ips`.
static const struct kp_attribution *look_up_instruction(struct reader *reader, size_t row)
{
    if (!reader->ips || kp_column_is_missing(reader->ips, row))
        return &NO_INSTRUCTION;
    struct kp_stack_node leaf = kp_column_leaf(reader->ips, row);
    uint64_t key = kp_hash_add(kp_hash_u64(leaf.location), leaf.ip);
    const struct kp_attribution *found = kp_map_get(&reader->by_instruction, key);
    if (found)
        return found;
    struct kp_location code = locate(reader, reader->ips, leaf.location);
    found = code.module && !(code.flags & KP_LOCATION_RETURN)
                ? kp_attribute_instruction(code.module, leaf.ip - code.bias)
                : &NO_INSTRUCTION;
    kp_map_put(&reader->by_instruction, key)->pointer = (void *)found;
    return found;
}

static inline const struct kp_attribution *by_instruction(struct reader *reader, size_t row)
{
    if (!reader->ip_codes)
        return look_up_instruction(reader, row);
    uint32_t code = reader->ip_codes->ids[row];
    if (!reader->by_code[code])
        reader->by_code[code] = look_up_instruction(reader, code);
    return reader->by_code[code];
}

// The address may be of another access: the instruction's own fetch, a call's push, or that of an
// earlier instruction if the event is not precise.
static bool contradicts(const struct reader *reader, size_t row, const struct data_location *data,
                        const struct kp_attribution *attribution)
{
    uint64_t address = reader->addresses->uint64s[row];
    size_t instruction = reader->ip_codes ? reader->ip_codes->ids[row] : row;
    return address - kp_column_leaf(reader->ips, instruction).ip < LONGEST_INSTRUCTION ||
           (attribution->offset >= 0 &&
            (address - (uint64_t)attribution->offset) % attribution->alignment) ||
           (attribution->is_call && data->is_stack);
}

static const struct kp_attribution *by_allocation(struct reader *reader, size_t row, uint8_t size)
{
    if (!reader->alloc_stacks || !reader->alloc_sizes || !reader->alloc_offsets)
        return NULL;
    double bytes = kp_column_number(reader->alloc_sizes, row);
    double within = kp_column_number(reader->alloc_offsets, row);
    struct kp_stack_node caller = kp_column_leaf(reader->alloc_stacks, row);
    struct kp_location code = locate(reader, reader->alloc_stacks, caller.location);
    if (!code.module || !(within >= 0 && within < bytes && bytes < 0x1p62))
        return NULL;
    return kp_attribute_allocation(code.module, caller.ip - code.bias, (uint64_t)bytes,
                                   (uint64_t)within, size);
}

// NULL for a row without an address.
static const struct kp_attribution *attribute_row(struct reader *reader, size_t row)
{
    uint64_t address = reader->addresses->uint64s[row];
    if (address == 0)
        return NULL;
    const struct data_location *data = locate_data(reader, row);
    const struct kp_attribution *found = by_instruction(reader, row);
    uint8_t size = found->size;
    if (!found->untyped && contradicts(reader, row, data, found))
        found = &MISMATCH;
    // A variable's own type is surest, unless it is an arena that the code puts structs in.
    const struct kp_attribution *global =
        data->may_have_globals
            ? kp_attribute_global(data->location.module, address - data->location.bias, size)
            : NULL;
    if (global && !global->untyped && (global->is_record || found->untyped || !found->is_record))
        return global;
    const struct kp_attribution *allocated =
        found->untyped && reader->alloc_stacks ? by_allocation(reader, row, size) : NULL;
    return allocated && !allocated->untyped ? allocated : found;
}

static void push_attribution(struct kp_column **values, const struct kp_attribution *attribution)
{
    kp_column_push_optional_text(values[TYPE], attribution ? attribution->type_name : NULL);
    kp_column_push_optional_text(values[FIELD], attribution ? attribution->field : NULL);
    kp_column_push_optional_text(values[UNTYPED],
                                 attribution ? kp_untyped_reason(attribution->untyped) : NULL);
    if (attribution && !attribution->untyped && attribution->offset >= 0)
        kp_column_push_int64(values[OFFSET], attribution->offset);
    else
        kp_column_push_missing(values[OFFSET]);
}

// A file keeps a column without values as it likes, so the types are checked.
static const struct kp_column *saved_column(const struct kp_table *table, enum part part)
{
    const struct kp_field *field = kp_fields_find(&table->hidden, NULL, NAMES[part]);
    bool fits = field && field->column->type == (part == OFFSET ? KP_TYPE_INT64 : KP_TYPE_TEXT);
    return fits ? kp_column_unpack(field->column) : NULL;
}

static bool has_value(const struct kp_column *column, size_t row)
{
    return column && !kp_column_is_missing(column, row);
}

static uint64_t saved_key(const struct kp_column **saved, size_t row)
{
    uint64_t key = 1;
    for (enum part part = 0; part < PARTS; part++) {
        bool has = has_value(saved[part], row);
        key = kp_hash_add(key, !has             ? UINT64_MAX
                               : part == OFFSET ? saved[part]->uint64s[row]
                                                : saved[part]->ids[row]);
    }
    return key;
}

static void push_saved(struct kp_column **values, const struct kp_column **saved, size_t row)
{
    for (enum part part = 0; part < PARTS; part++) {
        if (!has_value(saved[part], row))
            kp_column_push_missing(values[part]);
        else if (part == OFFSET)
            kp_column_push_int64(values[part], saved[part]->int64s[row]);
        else
            kp_column_push_optional_text(values[part], kp_column_text(saved[part], row).bytes);
    }
}

// The columns share one code a row, since few attributions differ.
static void derive_all(struct kp_table *table)
{
    KP_CLEANUP(close_reader) struct reader reader = open_reader(table);
    KP_CLEANUP(kp_map_free) struct kp_map code_by_key = {0};
    KP_AUTO_COLUMN struct kp_column *codes = kp_column_new(KP_TYPE_INT32, NULL);
    struct kp_column *values[PARTS];
    const struct kp_column *saved[PARTS];
    for (enum part part = 0; part < PARTS; part++) {
        values[part] =
            part == OFFSET ? kp_column_new(KP_TYPE_INT64, NULL) : kp_column_new_text(NULL);
        saved[part] = saved_column(table, part);
    }
    kp_column_reserve(codes, table->rows);
    for (size_t row = 0; row < table->rows; row++) {
        bool is_saved = has_value(saved[TYPE], row) || has_value(saved[UNTYPED], row);
        const struct kp_attribution *attribution = is_saved ? NULL : attribute_row(&reader, row);
        // What was saved without a type may get one from an allocation that was joined since.
        if (is_saved && !has_value(saved[TYPE], row) &&
            (attribution = by_allocation(&reader, row, 0)))
            is_saved = attribution->untyped;
        uint64_t key = is_saved ? saved_key(saved, row) : (uintptr_t)attribution;
        struct kp_map_entry *entry = kp_map_find(&code_by_key, key);
        entry = entry ? entry : kp_map_put(&code_by_key, key);
        if (!entry->number && is_saved)
            push_saved(values, saved, row);
        else if (!entry->number)
            push_attribution(values, attribution);
        entry->number = entry->number ? entry->number : values[TYPE]->count;
        kp_column_push_int32(codes, (int32_t)entry->number - 1);
    }
    bool is_key = kp_table_address_field(table, KP_ADDRESS_DATA)->is_key;
    for (enum part part = 0; part < PARTS; part++) {
        struct kp_field model = {.name = (char *)NAMES[part], .is_key = is_key};
        kp_fields_put(&table->derived, &model, kp_column_new_coded(values[part], codes));
        kp_column_release(values[part]);
    }
}

bool kp_derive_data_types(struct kp_table *table, const char *name)
{
    for (enum part part = 0; part < PARTS; part++) {
        if (strcmp(name, NAMES[part]) != 0)
            continue;
        if (!kp_fields_find(&table->derived, NULL, name))
            derive_all(table);
        return true;
    }
    return false;
}

struct kp_table *kp_table_with_data_types(struct kp_table *table)
{
    struct kp_table *copy = kp_table_copy(table);
    for (enum part part = 0; part < PARTS && kp_table_address_field(table, KP_ADDRESS_DATA);
         part++) {
        kp_derive_data_types(table, NAMES[part]);
        struct kp_column *column = kp_fields_find(&table->derived, NULL, NAMES[part])->column;
        kp_table_put(copy, &(struct kp_field){.name = (char *)NAMES[part], .hidden = true},
                     kp_column_retain(column));
    }
    return copy;
}

struct kp_module *kp_table_find_data_type(struct kp_table *table, const char *name,
                                          kp_type_id *type)
{
    KP_CLEANUP(close_reader) struct reader reader = open_reader(table);
    for (size_t row = 0; reader.addresses && row < table->rows; row++) {
        const struct kp_attribution *attribution = attribute_row(&reader, row);
        if (attribution && !attribution->untyped && strcmp(attribution->type_name, name) == 0) {
            *type = attribution->type;
            return kp_module_retain(attribution->module);
        }
    }
    return NULL;
}
