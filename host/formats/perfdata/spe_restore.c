#include "formats/perfdata/spe_restore.h"

#include "resolve/raw_stack.h"

struct kp_spe_table kp_spe_table_of(const struct kp_table *table)
{
    struct kp_spe_table found = {0};
    for (enum kp_spe_column which = 0; which < KP_SPE_COLUMN_COUNT; which++) {
        struct kp_column_spec spec = kp_spe_column_spec(which);
        const struct kp_column *column = kp_table_column(table, spec.name);
        if (!column || (column->type != spec.type &&
                        !(kp_type_is_number(column->type) && kp_type_is_number(spec.type))))
            continue;
        found.columns[which] = column;
        found.has_extras |= which >= KP_SPE_COLUMN_EXTRAS;
    }
    return found;
}

bool kp_spe_table_cell(const struct kp_spe_table *table, enum kp_spe_column which, size_t row,
                       uint64_t *value)
{
    const struct kp_column *column = table->columns[which];
    if (!column || kp_column_is_missing(column, row))
        return false;
    if (column->type == KP_TYPE_DOUBLE) {
        double number = column->doubles[row];
        if (!(number >= 0 && number < 0x1p64))
            return false;
        *value = (uint64_t)number;
        return true;
    }
    size_t size = kp_type_size(column->type);
    *value = size == 8 ? column->uint64s[row] : size == 4 ? column->ids[row] : column->bools[row];
    return true;
}

// For rows that have lost their `op_raw`.
static void restore_operation(const struct kp_spe_table *table, size_t row,
                              struct kp_spe_record *record)
{
    static const struct {
        const char *name;
        uint64_t operation;
    } PLAINEST[] = {{"other", 0x000}, {"load", 0x100}, {"store", 0x101}, {"branch", 0x200}};
    if (!kp_spe_table_cell(table, KP_SPE_COLUMN_OP, row, &(uint64_t){0}))
        return;
    const char *name = kp_column_text(table->columns[KP_SPE_COLUMN_OP], row).bytes;
    for (size_t i = 0; i < KP_COUNT(PLAINEST); i++) {
        if (strcmp(name, PLAINEST[i].name) == 0) {
            record->has |= KP_SPE_BIT(KP_SPE_OPERATION);
            record->values[KP_SPE_OPERATION] = PLAINEST[i].operation;
        }
    }
}

static void restore_top_bytes(const struct kp_spe_table *table, size_t row,
                              struct kp_spe_record *record)
{
    uint64_t level = kp_is_kernel_address(record->values[KP_SPE_PC]);
    kp_spe_table_cell(table, KP_SPE_COLUMN_EL, row, &level);
    for (enum kp_spe_field field = 0; field < (int)KP_SPE_NAMED_ADDRESSES; field++) {
        uint64_t top = kp_spe_usual_top_byte(field, level & 3);
        kp_spe_table_cell(table, KP_SPE_COLUMN_TOP_BYTES + field, row, &top);
        record->values[field] = (record->values[field] & KP_SPE_ADDRESS_MASK) | top << 56;
    }
}

void kp_spe_table_record(const struct kp_spe_table *table, size_t row, struct kp_spe_record *record)
{
    *record = (struct kp_spe_record){0};
    for (enum kp_spe_field field = 0; field < KP_SPE_FIELD_COUNT; field++) {
        uint64_t *value = &record->values[field];
        if (field != KP_SPE_CONTEXT &&
            (kp_spe_table_cell(table, kp_spe_column_of(field), row, value) ||
             (field == KP_SPE_TICKS && kp_spe_table_cell(table, KP_SPE_COLUMN_TICKS, row, value))))
            record->has |= KP_SPE_BIT(field);
    }
    if (!kp_spe_has(record, KP_SPE_OPERATION))
        restore_operation(table, row, record);
    restore_top_bytes(table, row, record);
    for (unsigned key = 0; table->has_extras && key < KP_SPE_EXTRA_KEYS; key++) {
        size_t count = record->extra_count;
        if (count < KP_SPE_MAX_EXTRAS &&
            kp_spe_table_cell(table, KP_SPE_COLUMN_EXTRAS + key, row, &record->extra_values[count]))
            record->extra_keys[record->extra_count++] = (uint8_t)key;
    }
}
