#include "record/spe/loose.h"

#include "table/packed.h"

#define DATA_AND_TARGET (KP_SPE_BIT(KP_SPE_DATA) | KP_SPE_BIT(KP_SPE_TARGET))

// The column, brought up to `count` rows with missing values.
static struct kp_column *column_at(struct kp_spe_loose *loose, enum kp_spe_column which,
                                   size_t count)
{
    if (!loose->columns[which]) {
        struct kp_spe_column_kind kind = kp_spe_column_kind(which);
        loose->columns[which] = kp_column_new(kind.type, kind.unit);
        loose->seen[which] = true;
    }
    struct kp_column *column = loose->columns[which];
    while (column->count < count)
        kp_column_push_missing(column);
    return column;
}

static inline uint64_t cell_of(const struct kp_spe_record *record, enum kp_spe_field field)
{
    if (field == KP_SPE_TICKS)
        return kp_spe_has(record, field) ? record->time : 0;
    uint64_t value = record->values[field];
    return field == KP_SPE_PHYSICAL ? value & KP_SPE_ADDRESS_MASK : kp_spe_virtual(value);
}

struct presence {
    uint16_t in_any;
    uint16_t in_all;
};

static inline void add_field(struct kp_spe_loose *loose, const struct kp_spe_batch *batch,
                             struct presence presence, enum kp_spe_field field,
                             enum kp_spe_column which)
{
    if (!(presence.in_any & KP_SPE_BIT(field)))
        return;
    struct kp_column *column = column_at(loose, which, batch->first_row);
    kp_column_reserve(column, batch->room);
    column->count += batch->count;
    uint64_t *cells = column->uint64s + batch->first_row;
    for (size_t i = 0, count = batch->count; i < count; i++)
        cells[i] = cell_of(batch->records[i], field);
    if (presence.in_all & KP_SPE_BIT(field))
        return;
    if (!column->missing)
        column->missing = kp_alloc(column->capacity, 1);
    for (size_t i = 0; i < batch->count; i++)
        column->missing[batch->first_row + i] = !kp_spe_has(batch->records[i], field);
}

static void add_unusual(struct kp_spe_loose *loose, const struct kp_spe_record *record, size_t row)
{
    unsigned level = kp_spe_level(record->values[KP_SPE_PC]);
    for (enum kp_spe_field field = 0; field < (int)KP_SPE_NAMED_ADDRESSES; field++) {
        uint64_t top = record->values[field] >> 56;
        if (kp_spe_has(record, field) && top != kp_spe_usual_top_byte(field, level))
            kp_column_push_int32(column_at(loose, KP_SPE_COLUMN_TOP_BYTES + field, row),
                                 (int32_t)top);
    }
    for (size_t i = 0; i < record->extra_count; i++) {
        struct kp_column *column =
            column_at(loose, KP_SPE_COLUMN_EXTRAS + record->extra_keys[i], row);
        if (column->count == row && column->type == KP_TYPE_ADDRESS)
            kp_column_push_uint64(column, record->extra_values[i]);
        else if (column->count == row)
            kp_column_push_int32(column, (int32_t)record->extra_values[i]);
    }
    // The packed word has room for only one of the two.
    if ((record->has & DATA_AND_TARGET) == DATA_AND_TARGET)
        kp_column_push_uint64(column_at(loose, KP_SPE_COLUMN_BRANCH_TARGET, row),
                              cell_of(record, KP_SPE_TARGET));
}

static inline bool is_unusual(const struct kp_spe_record *record)
{
    unsigned level = kp_spe_level(record->values[KP_SPE_PC]);
    uint64_t differences =
        record->extra_count | ((record->has & DATA_AND_TARGET) == DATA_AND_TARGET);
#pragma GCC unroll 8
    for (enum kp_spe_field field = 0; field < (int)KP_SPE_NAMED_ADDRESSES; field++)
        differences |= (record->values[field] >> 56 ^ kp_spe_usual_top_byte(field, level)) &
                       -(uint64_t)kp_spe_has(record, field);
    return differences;
}

void kp_spe_loose_add(struct kp_spe_loose *loose, const struct kp_spe_batch *batch, bool has_clock)
{
    struct presence presence = {.in_all = UINT16_MAX};
    for (size_t i = 0; i < batch->count; i++) {
        const struct kp_spe_record *record = batch->records[i];
        presence.in_any |= record->has;
        presence.in_all &= record->has;
        if (is_unusual(record))
            add_unusual(loose, record, batch->first_row + i);
    }
    add_field(loose, batch, presence, KP_SPE_TICKS,
              has_clock ? KP_SPE_COLUMN_TIME : KP_SPE_COLUMN_TICKS);
    add_field(loose, batch, presence, KP_SPE_PHYSICAL, KP_SPE_COLUMN_PHYS_ADDR);
    add_field(loose, batch, presence, KP_SPE_PREVIOUS_TARGET, KP_SPE_COLUMN_PREVIOUS_TARGET);
}

// Gives `column` the values of `packed` where it has none.
static void fill_gaps(struct kp_column *column, struct kp_column *packed)
{
    kp_column_unpack(packed);
    for (size_t row = 0; column->missing && row < column->count; row++) {
        if (column->missing[row]) {
            column->uint64s[row] = packed->uint64s[row];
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

void kp_spe_loose_columns(struct kp_spe_loose *loose, const struct kp_spe_packs *packs, bool take,
                          struct kp_column *columns[KP_SPE_COLUMN_COUNT])
{
    size_t count = packs->columns[KP_SPE_SITES]->count;
    for (enum kp_spe_column which = 0; which < KP_SPE_COLUMN_COUNT; which++) {
        if (loose->columns[which]) {
            KP_AUTO_COLUMN struct kp_column *packed = columns[which];
            struct kp_column *column = column_at(loose, which, count);
            columns[which] = take ? column : kp_column_slice(column, 0, count);
            loose->columns[which] = take ? NULL : column;
            if (packed)
                fill_gaps(columns[which], packed);
        } else if (!columns[which] && (which < KP_SPE_FIRST_RARE_COLUMN || loose->seen[which])) {
            columns[which] = kp_spe_column_new(packs, which);
            kp_column_pack(columns[which], packs->columns[KP_SPE_SITES], unpack_nothing, 0);
        }
    }
}

void kp_spe_loose_clear(struct kp_spe_loose *loose)
{
    for (size_t i = 0; i < KP_SPE_COLUMN_COUNT; i++) {
        kp_column_release(loose->columns[i]);
        loose->columns[i] = NULL;
    }
}
