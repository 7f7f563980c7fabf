#include "table/packed.h"

// Unpacking changes no value, so it is allowed on a constant column.
static const struct kp_column *unpacked(const struct kp_column *column)
{
    return kp_column_unpack((struct kp_column *)column);
}

// A part that is not coded counts as its own values, each with its own code.
static const struct kp_column *values_of(const struct kp_column *part)
{
    return part->packing.values ? part->packing.values : part;
}

static struct kp_column *join_codes(const struct kp_column_part *parts, size_t count)
{
    struct kp_column *codes = kp_column_new(KP_TYPE_INT32, NULL);
    size_t rows = 0;
    for (size_t i = 0; i < count; i++)
        rows += parts[i].count;
    kp_column_reserve(codes, rows);
    uint32_t first = 0;
    for (size_t i = 0; i < count; i++) {
        const struct kp_packing *packing = &parts[i].column->packing;
        for (uint32_t row = 0; row < parts[i].count; row++)
            kp_column_push_id(codes, first + (packing->values ? packing->source->ids[row] : row));
        first += (uint32_t)values_of(parts[i].column)->count;
    }
    return codes;
}

static struct kp_column *joined_source(const struct kp_column_part *parts, size_t count,
                                       bool is_coded, kp_joined_sources *joined)
{
    KP_AUTO_FREE struct kp_column_part *sources = kp_alloc(count, sizeof(*sources));
    for (size_t i = 0; i < count; i++) {
        const struct kp_packing *packing = &parts[i].column->packing;
        sources[i] = (struct kp_column_part){!is_coded || packing->values ? packing->source : NULL,
                                             parts[i].count};
    }
    KP_VEC_EACH (known, joined) {
        if (known->is_coded == is_coded && !memcmp(known->from, sources, count * sizeof(*sources)))
            return known->column;
    }
    struct kp_column *column =
        is_coded ? join_codes(parts, count) : kp_column_concat(sources, count);
    KP_VEC_PUSH(joined, (struct kp_joined_source){kp_memdup(sources, count * sizeof(*sources)),
                                                  is_coded, column});
    return column;
}

static struct kp_column *concat_coded(const struct kp_column_part *parts, size_t count,
                                      kp_joined_sources *joined)
{
    KP_AUTO_FREE struct kp_column_part *each = kp_alloc(count, sizeof(*each));
    for (size_t i = 0; i < count; i++) {
        const struct kp_column *values = unpacked(values_of(parts[i].column));
        each[i] = (struct kp_column_part){values, values->count};
    }
    KP_AUTO_COLUMN struct kp_column *values = kp_column_concat(each, count);
    return values ? kp_column_new_coded(values, joined_source(parts, count, true, joined)) : NULL;
}

static struct kp_column *concat_alike(const struct kp_column_part *parts, size_t count,
                                      kp_joined_sources *joined)
{
    const struct kp_column *model = parts->column;
    struct kp_column *source = joined_source(parts, count, false, joined);
    // Locations are copied from the source, whose dictionaries may have been merged.
    struct kp_column *result = kp_column_new_like(model->locations ? source : model);
    result->address = model->address;
    kp_column_pack(result, source, model->packing.unpack, model->packing.part);
    return result;
}

struct kp_column *kp_column_concat_packed(const struct kp_column_part *parts, size_t count,
                                          kp_joined_sources *joined)
{
    bool has_all = true, has_coded = false, are_alike = true;
    for (size_t i = 0; i < count && (has_all = parts[i].column); i++) {
        const struct kp_packing *packing = &parts[i].column->packing;
        has_coded |= packing->values != NULL;
        are_alike &= packing->unpack && packing->unpack == parts->column->packing.unpack &&
                     packing->part == parts->column->packing.part &&
                     parts[i].column->type == parts->column->type;
    }
    if (has_all && has_coded)
        return concat_coded(parts, count, joined);
    if (has_all && are_alike)
        return concat_alike(parts, count, joined);
    for (size_t i = 0; i < count; i++)
        unpacked(parts[i].column);
    return kp_column_concat(parts, count);
}

void kp_joined_sources_free(kp_joined_sources *joined)
{
    KP_VEC_EACH (source, joined) {
        free(source->from);
        kp_column_release(source->column);
    }
    KP_VEC_FREE(joined);
}
