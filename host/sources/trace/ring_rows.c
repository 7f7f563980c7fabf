#include "sources/trace/ring_rows.h"

#include "base/map.h"
#include "programs/ring.h"
#include "sources/trace/ring_text.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    // Tables share strings until these take so much; then a take starts afresh.
    GENERATION_BYTES = 4 << 20,
};

struct slot {
    struct kp_ring_field field; // it owns the name and unit
    struct kp_column *column;
    struct kp_map names; // texts by number
    struct kp_map ids;   // their ids in `strings`
    // A row mostly has the same text as the one before.
    struct kp_buffer recent;
    uint32_t recent_id;
};

struct kp_ring_rows {
    KP_VEC(struct slot) slots;
    struct kp_stack_table *book;
    struct kp_strings *strings;
    struct kp_buffer scratch;
};

static struct kp_column *new_column(const struct kp_ring_rows *rows,
                                    const struct kp_ring_field *field)
{
    switch (field->type) {
    case KP_RING_SIGNED:
        return kp_column_new(field->size < 8 ? KP_TYPE_INT32 : KP_TYPE_INT64, field->unit);
    case KP_RING_UNSIGNED:
        return kp_column_new(field->size < 4   ? KP_TYPE_INT32
                             : field->size < 8 ? KP_TYPE_INT64
                                               : KP_TYPE_UINT64,
                             field->unit);
    case KP_RING_TASK:
        return kp_column_new(KP_TYPE_INT32, NULL);
    case KP_RING_BOOL:
        return kp_column_new(KP_TYPE_BOOL, NULL);
    case KP_RING_ADDRESS:
        return kp_column_new(KP_TYPE_ADDRESS, NULL);
    case KP_RING_CODE:
    case KP_RING_DATA:
        return kp_column_new_located(kp_stack_table_dictionary(rows->book),
                                     field->type == KP_RING_DATA ? KP_ADDRESS_DATA
                                                                 : KP_ADDRESS_CODE);
    case KP_RING_STACK:
        return kp_column_new_stack(kp_stack_table_dictionary(rows->book));
    default:
        return kp_column_new_text(rows->strings);
    }
}

static void start_columns(struct kp_ring_rows *rows)
{
    bool afresh = !rows->strings || kp_strings_bytes(rows->strings) > GENERATION_BYTES;
    if (afresh) {
        kp_strings_release(rows->strings);
        rows->strings = kp_strings_new();
    }
    if (rows->book)
        kp_stack_table_new_generation(rows->book);
    KP_VEC_EACH (slot, &rows->slots) {
        kp_column_release(slot->column);
        slot->column = new_column(rows, &slot->field);
        if (afresh) {
            kp_map_free(&slot->ids);
            slot->recent.size = slot->recent_id = 0;
        }
    }
}

struct kp_ring_rows *kp_ring_rows_new(const struct kp_ring_field *fields, size_t count,
                                      struct kp_stack_table *book)
{
    struct kp_ring_rows *rows = KP_NEW(struct kp_ring_rows);
    rows->book = book;
    for (const struct kp_ring_field *field = fields; field < fields + count; field++) {
        struct slot slot = {.field = *field};
        slot.field.name = kp_strdup(field->name);
        slot.field.unit = field->unit ? kp_strdup(field->unit) : NULL;
        for (size_t i = 0; i < field->name_count; i++)
            kp_map_put(&slot.names, (uint64_t)field->names[i].number)->pointer =
                kp_strdup(field->names[i].text);
        KP_VEC_PUSH(&rows->slots, slot);
    }
    start_columns(rows);
    return rows;
}

void kp_ring_rows_free(struct kp_ring_rows *rows)
{
    if (!rows)
        return;
    KP_VEC_EACH (slot, &rows->slots) {
        kp_column_release(slot->column);
        for (struct kp_map_entry *name = NULL; (name = kp_map_next(&slot->names, name));)
            free(name->pointer);
        kp_map_free(&slot->names);
        kp_map_free(&slot->ids);
        kp_buffer_free(&slot->recent);
        free((char *)slot->field.name);
        free((char *)slot->field.unit);
    }
    KP_VEC_FREE(&rows->slots);
    kp_strings_release(rows->strings);
    kp_buffer_free(&rows->scratch);
    free(rows);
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

static void push_name(struct kp_ring_rows *rows, struct slot *slot, uint64_t number)
{
    struct kp_map_entry *known = kp_map_find(&slot->ids, number);
    if (!known) {
        const char *text = slot->field.type == KP_RING_ERRNO ? kp_errno_name((int)number)
                                                             : kp_map_get(&slot->names, number);
        char digits[24];
        snprintf(digits, sizeof(digits), "%" PRId64, (int64_t)number);
        known = kp_map_put(&slot->ids, number);
        known->number = kp_strings_intern_text(rows->strings, text ? text : digits);
    }
    kp_column_push_id(slot->column, (uint32_t)known->number);
}

static void push_text(struct kp_ring_rows *rows, struct slot *slot, const char *bytes, size_t room)
{
    bool is_path = slot->field.type == KP_RING_PATH;
    size_t size = strnlen(bytes, room);
    if (size == 0 && is_path) {
        kp_column_push_missing(slot->column);
        return;
    }
    if (size != slot->recent.size || (size && memcmp(bytes, slot->recent.bytes, size) != 0)) {
        slot->recent.size = rows->scratch.size = 0;
        kp_buffer_append(&slot->recent, bytes, size);
        if (is_path)
            kp_path_spell(bytes, size, &rows->scratch);
        const struct kp_buffer *text = is_path ? &rows->scratch : &slot->recent;
        slot->recent_id = kp_strings_intern(rows->strings, text->bytes, text->size);
    }
    kp_column_push_id(slot->column, slot->recent_id);
}

static inline void push_number(struct kp_ring_rows *rows, struct slot *slot,
                               const struct kp_row *row, uint64_t number)
{
    struct kp_column *column = slot->column;
    enum kp_ring_type type = slot->field.type;
    if (number == 0 && (type == KP_RING_ERRNO || type == KP_RING_TASK))
        kp_column_push_missing(column);
    else if (column->type == KP_TYPE_INT32)
        kp_column_push_int32(column, (int32_t)number);
    else if (column->type == KP_TYPE_TEXT)
        push_name(rows, slot, number);
    else if (type == KP_RING_BOOL)
        kp_column_push_bool(column, number != 0);
    else if (type == KP_RING_STACK)
        kp_stack_table_push_stack(rows->book, column, number);
    else if (type == KP_RING_CODE || type == KP_RING_DATA)
        kp_stack_table_push_address(rows->book, column, row, number, type == KP_RING_CODE);
    else
        kp_column_push_uint64(column, number);
}

void kp_ring_rows_add(struct kp_ring_rows *rows, const struct kp_row *row, size_t size)
{
    KP_VEC_EACH (slot, &rows->slots) {
        const struct kp_ring_field *field = &slot->field;
        bool is_text = field->type == KP_RING_TEXT || field->type == KP_RING_PATH;
        size_t room = size - KP_MIN(size, (size_t)field->offset);
        const char *bytes = (const char *)row + size - room;
        if (row->missing & field->missing || (!is_text && room < field->size))
            kp_column_push_missing(slot->column);
        else if (is_text)
            push_text(rows, slot, bytes, KP_MIN(room, (size_t)field->size));
        else
            push_number(rows, slot, row,
                        load(bytes, field->size,
                             field->type == KP_RING_SIGNED || field->type == KP_RING_NAME));
    }
}

struct kp_table *kp_ring_rows_read(struct kp_ring_rows *rows, bool take)
{
    KP_AUTO_TABLE struct kp_table *table = kp_table_new();
    KP_VEC_EACH (slot, &rows->slots) {
        struct kp_column *column = slot->column;
        if (take)
            kp_column_trim(column);
        kp_table_add(table, slot->field.name,
                     take ? kp_column_retain(column) : kp_column_slice(column, 0, column->count));
    }
    if (take)
        start_columns(rows);
    return kp_table_sort_by(table, "time");
}
