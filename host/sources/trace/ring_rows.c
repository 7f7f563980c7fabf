#include "sources/trace/ring_rows.h"

#include "base/map.h"
#include "programs/ring.h"
#include "sources/trace/ring_text.h"
#include "sources/trace/stack_table.h"

#include <inttypes.h>
#include <stdio.h>

// A field, and what spares interning its strings again.
struct slot {
    struct kp_record_field field; // its strings are not to be used
    struct kp_map names;          // strings by number
    struct kp_map ids;            // their ids in the builder's pool
    // A row mostly has the same string as the one before.
    struct kp_buffer recent;
    uint32_t recent_id;
};

struct kp_ring_rows {
    struct kp_builder builder;
    KP_VEC(struct slot) slots; // in step with the builder's columns
    struct kp_resolver resolver;
    struct kp_stack_table stacks;
    bool has_stacks;
    struct kp_buffer scratch;
};

static void carry_over(struct kp_builder *builder, struct kp_dictionary *old)
{
    struct kp_ring_rows *rows = KP_CONTAINER(builder, struct kp_ring_rows, builder);
    KP_VEC_EACH (slot, &rows->slots) {
        kp_map_free(&slot->ids);
        slot->recent.size = slot->recent_id = 0;
    }
    kp_stack_table_carry(&rows->stacks, &rows->resolver, builder->dictionary, old);
}

struct kp_ring_rows *kp_ring_rows_open(const struct kp_record_field *fields, size_t count,
                                       struct kp_target *target, const char *symbols,
                                       struct kp_error *err)
{
    struct kp_ring_rows *rows = KP_NEW(struct kp_ring_rows);
    kp_fields_init_builder(&rows->builder, fields, count);
    rows->builder.renewed = carry_over;
    for (const struct kp_record_field *field = fields; field < fields + count; field++) {
        struct slot slot = {.field = *field};
        for (size_t i = 0; i < field->name_count; i++)
            kp_map_put(&slot.names, (uint64_t)field->names[i].number)->pointer =
                kp_strdup(field->names[i].text);
        KP_VEC_PUSH(&rows->slots, slot);
        struct kp_column_spec spec = kp_field_spec(field);
        kp_builder_append(&rows->builder, &spec);
        rows->has_stacks |= kp_field_is_stack(field->type);
    }
    enum kp_following following = kp_fields_following(fields, count);
    if (following == KP_FOLLOW_THREADS ||
        kp_resolver_follow(&rows->resolver, target, following, symbols, err))
        return rows;
    kp_ring_rows_free(rows);
    return NULL;
}

void kp_ring_rows_free(struct kp_ring_rows *rows)
{
    if (!rows)
        return;
    KP_VEC_EACH (slot, &rows->slots) {
        for (struct kp_map_entry *name = NULL; (name = kp_map_next(&slot->names, name));)
            free(name->pointer);
        kp_map_free(&slot->names);
        kp_map_free(&slot->ids);
        kp_buffer_free(&slot->recent);
    }
    KP_VEC_FREE(&rows->slots);
    kp_stack_table_clear(&rows->stacks);
    kp_resolver_close(&rows->resolver);
    kp_builder_free(&rows->builder);
    kp_buffer_free(&rows->scratch);
    free(rows);
}

struct kp_resolver *kp_ring_rows_resolver(struct kp_ring_rows *rows)
{
    return &rows->resolver;
}

bool kp_ring_rows_follows(const struct kp_ring_rows *rows, pid_t pid)
{
    return rows->resolver.model && kp_model_remembers(rows->resolver.model, pid);
}

static inline uint64_t load(const char *bytes, uint32_t size, bool is_signed)
{
    union {
        int16_t two;
        int32_t four;
        uint64_t eight;
    } value;
    switch (size) {
    case 1:
        return is_signed ? (uint64_t)(int8_t)*bytes : (uint8_t)*bytes;
    case 2:
        memcpy(&value.two, bytes, 2);
        return is_signed ? (uint64_t)value.two : (uint16_t)value.two;
    case 4:
        memcpy(&value.four, bytes, 4);
        return is_signed ? (uint64_t)value.four : (uint32_t)value.four;
    default:
        memcpy(&value.eight, bytes, 8);
        return value.eight;
    }
}

static void push_name(struct kp_ring_rows *rows, struct slot *slot, struct kp_column *column,
                      uint64_t number)
{
    struct kp_map_entry *known = kp_map_find(&slot->ids, number);
    if (!known) {
        const char *text = slot->field.type == KP_FIELD_ERRNO ? kp_errno_name((int)number)
                                                              : kp_map_get(&slot->names, number);
        char digits[24];
        snprintf(digits, sizeof(digits), "%" PRId64, (int64_t)number);
        known = kp_map_put(&slot->ids, number);
        known->number = kp_strings_intern_text(rows->builder.strings, text ? text : digits);
    }
    kp_column_push_id(column, (uint32_t)known->number);
}

static void push_text(struct kp_ring_rows *rows, struct slot *slot, struct kp_column *column,
                      const char *bytes, size_t room)
{
    bool is_path = slot->field.type == KP_FIELD_PATH;
    size_t size = strnlen(bytes, room);
    if (size == 0 && is_path) {
        kp_column_push_missing(column);
        return;
    }
    if (size != slot->recent.size || (size && memcmp(bytes, slot->recent.bytes, size) != 0)) {
        slot->recent.size = rows->scratch.size = 0;
        kp_buffer_append(&slot->recent, bytes, size);
        if (is_path)
            kp_path_spell(bytes, size, &rows->scratch);
        const struct kp_buffer *text = is_path ? &rows->scratch : &slot->recent;
        slot->recent_id = kp_strings_intern(rows->builder.strings, text->bytes, text->size);
    }
    kp_column_push_id(column, slot->recent_id);
}

static void push_address(struct kp_ring_rows *rows, enum kp_field_type type,
                         struct kp_column *column, const struct kp_row *row, uint64_t address)
{
    kp_resolver_turn_to(&rows->resolver, (pid_t)row->pid, row->time_ns);
    kp_column_push_located(
        column, address,
        kp_field_locate(type, address, &rows->resolver, kp_stacks_of(rows->builder.dictionary)));
}

static inline void push_number(struct kp_ring_rows *rows, struct slot *slot,
                               struct kp_column *column, const struct kp_row *row, uint64_t number)
{
    enum kp_field_type type = slot->field.type;
    if (number == 0 &&
        (type == KP_FIELD_ERRNO || type == KP_FIELD_TASK || type == KP_FIELD_GOROUTINE))
        kp_column_push_missing(column);
    else if (column->type == KP_TYPE_INT32)
        kp_column_push_int32(column, (int32_t)number);
    else if (column->type == KP_TYPE_TEXT)
        push_name(rows, slot, column, number);
    else if (type == KP_FIELD_BOOL)
        kp_column_push_bool(column, number != 0);
    else if (type < KP_FIELD_CODE)
        kp_column_push_uint64(column, number);
    else if (kp_field_is_stack(type))
        kp_stack_table_push(&rows->stacks, column, number);
    else
        push_address(rows, type, column, row, number);
}

void kp_ring_rows_add(struct kp_ring_rows *rows, const struct kp_row *row, size_t size)
{
    kp_builder_add_row(&rows->builder);
    const struct kp_builder_column *columns = rows->builder.columns.items;
    struct slot *slot = rows->slots.items;
    for (const struct slot *end = slot + rows->slots.count; slot < end; slot++) {
        // Each is pushed something in every row, so none lags.
        struct kp_column *column = columns++->values;
        const struct kp_record_field *field = &slot->field;
        bool is_text = field->type == KP_FIELD_TEXT || field->type == KP_FIELD_PATH;
        size_t room = size - KP_MIN(size, (size_t)field->offset);
        const char *bytes = (const char *)row + size - room;
        if (row->missing & field->missing || (!is_text && room < field->size))
            kp_column_push_missing(column);
        else if (is_text)
            push_text(rows, slot, column, bytes, KP_MIN(room, (size_t)field->size));
        else if (kp_field_is_binary(field->type))
            kp_column_push_id(column, kp_field_intern(field, bytes, rows->builder.strings));
        else
            push_number(rows, slot, column, row,
                        load(bytes, field->size,
                             field->type == KP_FIELD_SIGNED || field->type == KP_FIELD_NAME));
    }
}

void kp_ring_rows_add_stack(struct kp_ring_rows *rows, const struct kp_row *record, size_t size)
{
    if (rows->has_stacks)
        kp_stack_table_add(&rows->stacks, record, size, &rows->resolver,
                           kp_stacks_of(rows->builder.dictionary));
}

void kp_ring_rows_finish(struct kp_ring_rows *rows)
{
    kp_stack_table_clear(&rows->stacks);
    kp_resolver_close(&rows->resolver);
    kp_builder_finish(&rows->builder);
}

struct kp_table *kp_ring_rows_read(struct kp_ring_rows *rows, bool take)
{
    return kp_builder_read_by_time(&rows->builder, take);
}

void kp_ring_rows_report(const struct kp_ring_rows *rows, kp_stat_visitor *visit, void *context)
{
    if (rows->builder.dictionary)
        visit("lost_mappings", (double)rows->resolver.lost_mappings, context);
    if (rows->has_stacks) {
        visit("lost_stacks", (double)rows->stacks.lost, context);
        kp_truncations_report(&rows->stacks.truncations, visit, context);
    }
}
