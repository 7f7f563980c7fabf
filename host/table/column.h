// A counted array of values of one type, any of which may be missing. Its producer appends to it
// and then adds it to a table; from then on it never changes. For the loop thread only.
#pragma once

#include "base/macros.h"
#include "table/dictionary.h"
#include "table/strings.h"

enum kp_type {
    KP_TYPE_BOOL,
    KP_TYPE_INT32,
    KP_TYPE_INT64,
    KP_TYPE_UINT64,
    KP_TYPE_DOUBLE,  // NaN is a value
    KP_TYPE_ADDRESS, // a uint64_t that Lua sees as cdata
    KP_TYPE_TEXT,    // an id in `strings`
    KP_TYPE_STACK,   // an id in `dictionary`
};

// What an address points at, which decides the columns that are derived from it.
enum kp_address_kind {
    KP_ADDRESS_PLAIN, // a bare number, without a location
    KP_ADDRESS_CODE,  // derives `func`, `module` and so on, as a stack does
    KP_ADDRESS_DATA,  // derives `data_symbol` and so on
};

// Rows are numbered in 32 bits. In a list of rows this one stands for a row of missing values.
#define KP_NO_ROW UINT32_MAX

struct kp_column;

// Sets every value of `column`, and its `missing` if any is, from the same row of `source`.
typedef void kp_unpacker(const struct kp_column *source, unsigned part, struct kp_column *column);

// Where a column will get its values: see packed.h. Zeroed once it has them.
struct kp_packing {
    struct kp_column *source;
    struct kp_column *values; // if `source` holds numbers of its rows; else `unpack` is set
    kp_unpacker *unpack;
    unsigned part;
};

struct kp_column {
    enum kp_type type;
    enum kp_address_kind address;
    size_t count;
    size_t capacity;
    union {
        void *values; // a missing value is stored as 0
        uint8_t *bools;
        int32_t *int32s;
        int64_t *int64s;
        uint64_t *uint64s; // addresses too
        double *doubles;
        uint32_t *ids;
    };
    uint8_t *missing;    // a flag a row, or NULL while none is missing
    uint32_t *locations; // an id a row, for addresses with a dictionary
    struct kp_strings *strings;
    struct kp_dictionary *dictionary;
    char unit[32]; // such as "ns" or "bytes"; empty if none
    struct kp_packing packing;
    size_t references;
};

// For the types up to KP_TYPE_ADDRESS. `unit` may be NULL.
struct kp_column *kp_column_new(enum kp_type type, const char *unit);
// These take their own reference to the pool or dictionary, which may go on growing.
// A NULL pool makes one for the column.
struct kp_column *kp_column_new_text(struct kp_strings *strings);
struct kp_column *kp_column_new_stack(struct kp_dictionary *dictionary);
struct kp_column *kp_column_new_located(struct kp_dictionary *dictionary,
                                        enum kp_address_kind address);
// An empty column with the type, kind of address, unit, pool and dictionary of `model`.
struct kp_column *kp_column_new_like(const struct kp_column *model);

struct kp_column *kp_column_retain(struct kp_column *column);
void kp_column_release(struct kp_column *column); // takes NULL

// Releases a local column when it leaves scope.
#define KP_AUTO_COLUMN KP_CLEANUP(kp_column_release_at)
static inline void kp_column_release_at(struct kp_column **column)
{
    kp_column_release(*column);
}

void kp_column_set_unit(struct kp_column *column, const char *unit);
size_t kp_type_size(enum kp_type type);
const char *kp_type_name(enum kp_type type);

static inline bool kp_type_is_number(enum kp_type type)
{
    return type >= KP_TYPE_INT32 && type <= KP_TYPE_DOUBLE;
}

// Without its pool or dictionary.
size_t kp_column_bytes(const struct kp_column *column);

// Makes room for `rows` in all.
void kp_column_reserve(struct kp_column *column, size_t rows);
// Gives back the room that no row uses.
void kp_column_trim(struct kp_column *column);

// Adds a row, whose value the caller must set. It may move the arrays.
static inline size_t kp_column_add_row(struct kp_column *column)
{
    if (column->count == column->capacity)
        kp_column_reserve(column, column->count + column->count / 2 + 16);
    return column->count++;
}

#define KP_COLUMN_PUSH(name, type, array)                                          \
    static inline void kp_column_push_##name(struct kp_column *column, type value) \
    {                                                                              \
        size_t row = kp_column_add_row(column);                                    \
        column->array[row] = value;                                                \
    }
KP_COLUMN_PUSH(bool, bool, bools)
KP_COLUMN_PUSH(int32, int32_t, int32s)
KP_COLUMN_PUSH(int64, int64_t, int64s)
KP_COLUMN_PUSH(uint64, uint64_t, uint64s) // also an address without a location
KP_COLUMN_PUSH(double, double, doubles)
KP_COLUMN_PUSH(id, uint32_t, ids) // a string or a stack
#undef KP_COLUMN_PUSH

static inline void kp_column_push_located(struct kp_column *column, uint64_t address,
                                          uint32_t location)
{
    size_t row = kp_column_add_row(column);
    column->uint64s[row] = address;
    column->locations[row] = location;
}

static inline void kp_column_push_text(struct kp_column *column, const char *bytes, size_t size)
{
    kp_column_push_id(column, kp_strings_intern(column->strings, bytes, size));
}

void kp_column_push_missing(struct kp_column *column);

static inline bool kp_column_is_missing(const struct kp_column *column, size_t row)
{
    return column->missing && column->missing[row];
}

// Whether any row is not missing. Takes NULL.
bool kp_column_has_values(const struct kp_column *column);

// The value of a boolean, number or address; NaN if it is missing or of another type.
static inline double kp_column_number(const struct kp_column *column, size_t row)
{
    if (kp_column_is_missing(column, row))
        return __builtin_nan("");
    switch (column->type) {
    case KP_TYPE_BOOL:
        return column->bools[row];
    case KP_TYPE_INT32:
        return column->int32s[row];
    case KP_TYPE_INT64:
        return (double)column->int64s[row];
    case KP_TYPE_UINT64:
    case KP_TYPE_ADDRESS:
        return (double)column->uint64s[row];
    case KP_TYPE_DOUBLE:
        return column->doubles[row];
    default:
        return __builtin_nan("");
    }
}

static inline struct kp_string kp_column_text(const struct kp_column *column, size_t row)
{
    return kp_strings_get(column->strings, column->ids[row]);
}

// These give a new column.
struct kp_column *kp_column_slice(const struct kp_column *column, size_t first, size_t count);
struct kp_column *kp_column_gather(const struct kp_column *column, const uint32_t *rows,
                                   size_t count);

// One part of a concatenation: a column, or if that is NULL, `count` missing values.
struct kp_column_part {
    const struct kp_column *column;
    size_t count;
};

// Numbers of unlike types are widened, and unlike pools and dictionaries merged into new ones.
// NULL if the parts hold different kinds of value. At least one part must have a column.
struct kp_column *kp_column_concat(const struct kp_column_part *parts, size_t count);
