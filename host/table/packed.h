// Columns whose values are worked out from another column when they are first read. Several can
// share that source, so a wide table costs only what a script uses of it. For the loop thread only.
#pragma once

#include "base/vec.h"
#include "table/column.h"

// Its value in each row is that of `values` in the row that `codes` gives. It takes its own
// references to both. `codes` is of KP_TYPE_INT32, and has none missing.
struct kp_column *kp_column_new_coded(struct kp_column *values, struct kp_column *codes);

// Makes the empty `column` one that `unpack` will fill from `source`, which has none missing.
void kp_column_pack(struct kp_column *column, struct kp_column *source, kp_unpacker *unpack,
                    unsigned part);

// A column like the packed `column`, that is worked out from `source` instead.
struct kp_column *kp_column_repack(const struct kp_column *column, struct kp_column *source);

static inline bool kp_column_is_packed(const struct kp_column *column)
{
    return column->packing.source;
}

// Gives it its values, if it lacks them. Returns it; takes NULL.
struct kp_column *kp_column_unpack(struct kp_column *column);

// As kp_column_has_values, for a column that is coded, and stays so.
bool kp_coded_has_values(const struct kp_column *column);

// A concatenation of sources, which later columns of the same tables can share.
struct kp_joined_source {
    struct kp_column_part *from; // only compared
    bool is_coded;
    struct kp_column *column;
};

typedef KP_VEC(struct kp_joined_source) kp_joined_sources;

// As kp_column_concat, but the parts may be packed, and then so is the result if it can be.
struct kp_column *kp_column_concat_packed(const struct kp_column_part *parts, size_t count,
                                          kp_joined_sources *joined);
void kp_joined_sources_free(kp_joined_sources *joined);
