// The symbols and paths that a module's units name, by number. Zeroed, it is empty.
#pragma once

#include "base/scan.h"
#include "symbol/string_pool.h"

#define KP_NO_NAME UINT32_MAX

typedef KP_VEC(const char *) kp_found_names;

struct kp_name {
    const char *text;
    const char *demangled; // NULL until asked for
};

struct kp_name_table {
    KP_VEC(struct kp_name) names;
    struct kp_map numbers; // by the address of the text, from 1
    KP_VEC(uint32_t) wanted;
    struct kp_string_pool strings;
};

// `text` must outlive the table. Only its address is compared, since linkers merge equal strings.
uint32_t kp_name_table_add(struct kp_name_table *table, const char *text);

// These two give NULL for a number that no name has.
const char *kp_name_table_text(const struct kp_name_table *table, uint32_t number);
const char *kp_name_table_demangled(struct kp_name_table *table, uint32_t number);

// To demangle many on all cores, call the first for each, and then at once the second.
void kp_name_table_want(struct kp_name_table *table, uint32_t number);
void kp_name_table_demangle_wanted(struct kp_name_table *table);

// The caller frees the bytes.
char *kp_name_table_save(const struct kp_name_table *table, size_t *size);
// Fills an empty table from such bytes, which must outlive it. False if they are cut.
bool kp_name_table_restore(struct kp_name_table *table, struct kp_bytes bytes);

void kp_name_table_free(struct kp_name_table *table);
