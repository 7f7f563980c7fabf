#include "sources/spe/loose.h"

#include "table/packed.h"

static struct kp_column *column_at(struct kp_builder *builder, enum kp_spe_column which, size_t row)
{
    if (!kp_builder_has(builder, which)) {
        struct kp_column_spec spec = kp_spe_column_spec(which);
        kp_builder_define(builder, which, &spec);
    }
    return kp_builder_cell_at(builder, which, row);
}

// Of the time or the physical address.
static inline uint64_t cell_of(const struct kp_spe_digest *record, enum kp_spe_field field)
{
    if (field == KP_SPE_TICKS)
        return kp_spe_digest_has(record, field) ? record->time : 0;
    uint64_t value =
        record->kind & KP_SPE_UNUSUAL ? record->whole->values[field] : record->physical;
    return value & KP_SPE_ADDRESS_MASK;
}

static inline void add_field(struct kp_builder *builder, const struct kp_spe_batch *batch,
                             enum kp_spe_field field, enum kp_spe_column which)
{
    if (!(batch->has_in_any & KP_SPE_BIT(field)))
        return;
    struct kp_column *column = column_at(builder, which, batch->first_row);
    kp_column_reserve(column, batch->room);
    column->count += batch->count;
    const struct kp_spe_digest *records = batch->records;
    uint64_t *cells = column->uint64s + batch->first_row;
    for (size_t i = 0, count = batch->count; i < count; i++)
        cells[i] = cell_of(&records[i], field);
    if (batch->has_in_all & KP_SPE_BIT(field))
        return;
    if (!column->missing)
        column->missing = kp_alloc(column->capacity, 1);
    uint8_t *missing = column->missing + batch->first_row;
    for (size_t i = 0, count = batch->count; i < count; i++)
        missing[i] = !kp_spe_digest_has(&records[i], field);
}

static void add_unusual(struct kp_builder *builder, const struct kp_spe_record *record, size_t row)
{
    unsigned level = kp_spe_level(record->values[KP_SPE_PC]);
    for (enum kp_spe_field field = 0; field < (int)KP_SPE_NAMED_ADDRESSES; field++) {
        uint64_t top = record->values[field] >> 56;
        if (kp_spe_has(record, field) && top != kp_spe_usual_top_byte(field, level))
            kp_column_push_int32(column_at(builder, KP_SPE_COLUMN_TOP_BYTES + field, row),
                                 (int32_t)top);
    }
    for (size_t i = 0; i < record->extra_count; i++) {
        struct kp_column *column =
            column_at(builder, KP_SPE_COLUMN_EXTRAS + record->extra_keys[i], row);
        if (column->count == row && column->type == KP_TYPE_ADDRESS)
            kp_column_push_uint64(column, record->extra_values[i]);
        else if (column->count == row)
            kp_column_push_int32(column, (int32_t)record->extra_values[i]);
    }
    const uint64_t *values = record->values;
    if (kp_spe_has(record, KP_SPE_PREVIOUS_TARGET))
        kp_column_push_uint64(column_at(builder, KP_SPE_COLUMN_PREVIOUS_TARGET, row),
                              kp_spe_virtual(values[KP_SPE_PREVIOUS_TARGET]));
    // These two take the place of what is packed.
    if (kp_spe_has(record, KP_SPE_DATA) && kp_spe_has(record, KP_SPE_TARGET))
        kp_column_push_located(column_at(builder, KP_SPE_COLUMN_BRANCH_TARGET, row),
                               kp_spe_virtual(values[KP_SPE_TARGET]), 0);
    if (values[KP_SPE_SOURCE] > UINT32_MAX)
        kp_column_push_uint64(column_at(builder, KP_SPE_COLUMN_SOURCE_RAW, row),
                              values[KP_SPE_SOURCE]);
}

void kp_spe_loose_add(struct kp_builder *builder, const struct kp_spe_batch *batch, bool has_clock)
{
    add_field(builder, batch, KP_SPE_TICKS, has_clock ? KP_SPE_COLUMN_TIME : KP_SPE_COLUMN_TICKS);
    add_field(builder, batch, KP_SPE_PHYSICAL, KP_SPE_COLUMN_PHYS_ADDR);
    for (size_t i = 0; batch->has_in_any & KP_SPE_UNUSUAL && i < batch->count; i++) {
        const struct kp_spe_digest *record = &batch->records[i];
        if (record->kind & KP_SPE_UNUSUAL)
            add_unusual(builder, record->whole, batch->first_row + i);
    }
}

// Gives `column` the values of `packed` where it has none.
static void fill_gaps(struct kp_column *column, struct kp_column *packed)
{
    kp_column_unpack(packed);
    for (size_t row = 0; column->missing && row < column->count; row++) {
        if (column->missing[row]) {
            column->uint64s[row] = packed->uint64s[row];
            if (column->locations)
                column->locations[row] = packed->locations[row];
            column->missing[row] = kp_column_is_missing(packed, row);
        }
    }
}

static void unpack_nothing(const struct kp_column *source, unsigned part, struct kp_column *column)
{
    (void)part;
    for (column->count = 0; column->count < source->count;)
        kp_column_push_missing(column);
}

void kp_spe_loose_columns(const struct kp_table *loose, const struct kp_spe_packs *packs,
                          struct kp_column *columns[KP_SPE_COLUMN_COUNT])
{
    for (enum kp_spe_column which = 0; which < KP_SPE_COLUMN_COUNT; which++) {
        if (kp_builder_has(packs->builder, which)) {
            KP_AUTO_COLUMN struct kp_column *packed = columns[which];
            columns[which] =
                kp_column_retain(kp_table_column(loose, kp_spe_column_spec(which).name));
            if (packed)
                fill_gaps(columns[which], packed);
        } else if (!columns[which] && which < KP_SPE_FIRST_RARE_COLUMN) {
            columns[which] = kp_spe_column_new(packs, which);
            kp_column_pack(columns[which], packs->columns[KP_SPE_SITES], unpack_nothing, 0);
        }
    }
}
