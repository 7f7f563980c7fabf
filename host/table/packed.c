#include "table/packed.h"

static void pack(struct kp_column *column, struct kp_packing packing)
{
    column->count = packing.source->count;
    column->packing = packing;
    kp_column_retain(packing.source);
    if (packing.values)
        kp_column_retain(packing.values);
}

struct kp_column *kp_column_new_coded(struct kp_column *values, struct kp_column *codes)
{
    struct kp_column *column = kp_column_new_like(values);
    pack(column, (struct kp_packing){.source = codes, .values = values});
    return column;
}

void kp_column_pack(struct kp_column *column, struct kp_column *source, kp_unpacker *unpack,
                    unsigned part)
{
    pack(column, (struct kp_packing){.source = source, .unpack = unpack, .part = part});
}

struct kp_column *kp_column_repack(const struct kp_column *column, struct kp_column *source)
{
    struct kp_column *result = kp_column_new_like(column);
    struct kp_packing packing = column->packing;
    packing.source = source;
    pack(result, packing);
    return result;
}

static struct kp_column *worked_out(const struct kp_column *column)
{
    const struct kp_packing *packing = &column->packing;
    if (packing->values)
        return kp_column_gather(kp_column_unpack(packing->values), packing->source->ids,
                                column->count);
    struct kp_column *result = kp_column_new_like(column);
    kp_column_reserve(result, column->count);
    result->count = column->count;
    packing->unpack(packing->source, packing->part, result);
    return result;
}

struct kp_column *kp_column_unpack(struct kp_column *column)
{
    if (!column || !kp_column_is_packed(column))
        return column;
    // Tables share it, so it changes in place: the two trade all but their counts of references.
    KP_AUTO_COLUMN struct kp_column *other = worked_out(column);
    struct kp_column packed = *column;
    *column = *other;
    *other = packed;
    column->references = packed.references;
    other->references = 1;
    return column;
}

bool kp_coded_has_values(const struct kp_column *column)
{
    const struct kp_column *values = kp_column_unpack(column->packing.values);
    if (!kp_column_has_values(values))
        return false;
    for (size_t row = 0; row < column->count; row++) {
        if (!kp_column_is_missing(values, column->packing.source->ids[row]))
            return true;
    }
    return false;
}
