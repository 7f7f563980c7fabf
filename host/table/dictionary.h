// What the ids in stack columns, and the location ids beside addresses, stand for. A higher layer
// implements it; tables only count references, merge generations and ask for derived columns.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct kp_column;
struct kp_table;

struct kp_dictionary {
    const struct kp_dictionary_kind *kind;
    size_t references;
};

// The id in `to` of what `id` means in `from`, which is of the same kind. 0 stays 0.
typedef uint32_t kp_dictionary_import(struct kp_dictionary *to, struct kp_dictionary *from,
                                      uint32_t id);

struct kp_dictionary_kind {
    struct kp_dictionary *(*create)(void);
    void (*destroy)(struct kp_dictionary *dictionary);
    size_t (*bytes)(const struct kp_dictionary *dictionary);
    // Frees what only adding needs. Adding more undoes that.
    void (*seal)(struct kp_dictionary *dictionary);
    // Whether it holds more than memory that new rows no longer need, such as open files.
    bool (*is_outdated)(const struct kp_dictionary *dictionary);
    kp_dictionary_import *import_location;
    kp_dictionary_import *import_stack;

    // The names, up to a NULL, of the columns that follow from `source`; NULL if none.
    const char *const *(*derived_names)(const struct kp_column *source);
    // A new column with a value for each row of `source`. `name` is one of the derived names.
    // If `source` holds the values of a coded column, `codes` are that one's; else NULL.
    struct kp_column *(*derive)(const struct kp_column *source, const char *name,
                                const struct kp_column *codes);
    // If `name` is one that needs other columns too, adds it to the table's derived ones.
    bool (*derive_jointly)(struct kp_table *table, const char *name);
};

static inline struct kp_dictionary *kp_dictionary_retain(struct kp_dictionary *dictionary)
{
    dictionary->references++;
    return dictionary;
}

static inline void kp_dictionary_release(struct kp_dictionary *dictionary)
{
    if (dictionary && --dictionary->references == 0)
        dictionary->kind->destroy(dictionary);
}
