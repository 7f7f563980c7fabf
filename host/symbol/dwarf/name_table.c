#include "symbol/dwarf/name_table.h"

uint32_t kp_name_table_add(struct kp_name_table *table, const char *text)
{
    struct kp_map_entry *known = kp_map_put(&table->numbers, (uintptr_t)text);
    if (!known->number) {
        KP_VEC_PUSH(&table->names, (struct kp_name){.text = text});
        known->number = table->names.count;
    }
    return (uint32_t)known->number - 1;
}

const char *kp_name_table_text(const struct kp_name_table *table, uint32_t number)
{
    return number < table->names.count ? table->names.items[number].text : NULL;
}

const char *kp_name_table_demangled(struct kp_name_table *table, uint32_t number)
{
    if (number >= table->names.count)
        return NULL;
    struct kp_name *name = &table->names.items[number];
    if (!name->demangled)
        name->demangled = kp_string_pool_demangle(&table->strings, name->text);
    return name->demangled;
}

void kp_name_table_want(struct kp_name_table *table, uint32_t number)
{
    if (number >= table->names.count || table->names.items[number].demangled)
        return;
    table->names.items[number].demangled = table->names.items[number].text;
    KP_VEC_PUSH(&table->wanted, number);
}

void kp_name_table_demangle_wanted(struct kp_name_table *table)
{
    KP_AUTO_FREE const char **texts = kp_alloc(table->wanted.count, sizeof(*texts));
    for (size_t i = 0; i < table->wanted.count; i++)
        texts[i] = table->names.items[table->wanted.items[i]].text;
    kp_string_pool_demangle_all(&table->strings, texts, table->wanted.count);
    for (size_t i = 0; i < table->wanted.count; i++)
        table->names.items[table->wanted.items[i]].demangled = texts[i];
    KP_VEC_FREE(&table->wanted);
}

// Each name is saved as two strings, of which the second is empty unless it was demangled.
static const char *saved_demangled(const struct kp_name *name)
{
    return name->demangled && name->demangled != name->text ? name->demangled : "";
}

char *kp_name_table_save(const struct kp_name_table *table, size_t *size)
{
    *size = 0;
    KP_VEC_EACH (name, &table->names)
        *size += strlen(name->text) + strlen(saved_demangled(name)) + 2;
    char *bytes = kp_realloc_dense(NULL, *size, 1), *at = bytes;
    KP_VEC_EACH (name, &table->names)
        at = stpcpy(stpcpy(at, name->text) + 1, saved_demangled(name)) + 1;
    return bytes;
}

bool kp_name_table_restore(struct kp_name_table *table, struct kp_bytes bytes)
{
    struct kp_scan scan = kp_scan_of(bytes);
    while (kp_scan_left(&scan) > 0) {
        const char *text = kp_scan_string(&scan), *demangled = kp_scan_string(&scan);
        KP_VEC_PUSH(&table->names, (struct kp_name){text, demangled[0] ? demangled : NULL});
    }
    return !scan.overrun;
}

void kp_name_table_free(struct kp_name_table *table)
{
    KP_VEC_FREE(&table->names);
    kp_map_free(&table->numbers);
    kp_string_pool_free(&table->strings);
}
