#include "sources/aggregate/keys.h"

#include "programs/aggregate.h"

void kp_keys_init(struct kp_keys *keys, const struct kp_record_field *fields, size_t count,
                  size_t first_column)
{
    keys->count = count;
    keys->first_column = first_column;
    keys->following = kp_fields_following(fields, count);
    kp_fields_init_builder(&keys->builder, fields, count);
    for (size_t i = 0; i < count; i++) {
        keys->fields[i] = (struct kp_record_field){
            .type = fields[i].type, .offset = fields[i].offset, .size = fields[i].size};
        struct kp_column_spec spec = kp_field_spec(&fields[i]);
        spec.is_key = true;
        kp_builder_define(&keys->builder, first_column + i, &spec);
    }
}

void kp_keys_free(struct kp_keys *keys)
{
    kp_resolver_close(&keys->resolver);
    kp_builder_free(&keys->builder);
}

bool kp_keys_follow(struct kp_keys *keys, struct kp_target *target, const char *symbols,
                    struct kp_error *err)
{
    return keys->following == KP_FOLLOW_THREADS ||
           kp_resolver_follow(&keys->resolver, target, keys->following, symbols, err);
}

static struct kp_stacks *stacks_of(const struct kp_keys *keys)
{
    return kp_stacks_of(keys->builder.dictionary);
}

// Steps over one part of a stack, which is filled up with zeros.
static struct kp_addresses take_addresses(const uint64_t **part)
{
    struct kp_addresses addresses = {*part, 0};
    while (addresses.count < KP_KEY_FRAMES && addresses.items[addresses.count])
        addresses.count++;
    *part += KP_KEY_FRAMES;
    return addresses;
}

static uint32_t reduce_stack(struct kp_keys *keys, enum kp_field_type type,
                             const struct kp_stack_head *head, uint64_t time_ns)
{
    struct kp_raw_stack raw = {.pid = (pid_t)head->pid,
                               .time_ns = head->time_ns ? head->time_ns : time_ns};
    const uint64_t *part = (const void *)(head + 1);
    if (type != KP_FIELD_USER_STACK)
        raw.kernel = take_addresses(&part);
    if (type != KP_FIELD_KERNEL_STACK)
        raw.user = take_addresses(&part);
    // The mark of a cut is the outermost frame, whichever part that is in.
    raw.user_is_cut =
        (type == KP_FIELD_KERNEL_STACK ? raw.kernel : raw.user).count == KP_KEY_FRAMES;
    enum kp_unwind_end end;
    kp_resolver_turn_to_stack(&keys->resolver, &raw);
    uint32_t stack = kp_resolver_stack(&keys->resolver, &raw, stacks_of(keys), &end);
    kp_truncations_add(&keys->truncations, end);
    return stack;
}

static uint32_t reduce_address(struct kp_keys *keys, const struct kp_record_field *field,
                               const char *entry, uint64_t time_ns)
{
    uint64_t address = *((const uint64_t *)(entry + field->offset + field->size) - 1);
    const struct kp_stack_head *head =
        (const void *)(entry + (field->size > sizeof(address) ? field->offset : keys->shared_head));
    kp_resolver_turn_to(&keys->resolver, (pid_t)head->pid, time_ns);
    uint32_t location = kp_field_locate(field->type, address, &keys->resolver, stacks_of(keys));
    return kp_stacks_push(stacks_of(keys), 0, location, address);
}

void kp_keys_reduce(struct kp_keys *keys, const char *entry, uint64_t time_ns, uint64_t *words)
{
    for (size_t i = 0; i < keys->count; i++) {
        const struct kp_record_field *field = &keys->fields[i];
        const char *bytes = entry + field->offset;
        if (field->type == KP_FIELD_TEXT)
            words[i] = kp_strings_intern(keys->builder.strings, bytes, strnlen(bytes, field->size));
        else if (kp_field_is_binary(field->type))
            words[i] = kp_field_intern(field, bytes, keys->builder.strings);
        else if (kp_field_is_located(field->type))
            words[i] = reduce_address(keys, field, entry, time_ns);
        else if (kp_field_is_stack(field->type))
            words[i] = reduce_stack(keys, field->type, (const void *)bytes, time_ns);
        else
            memcpy(&words[i], bytes, sizeof(*words));
    }
}

uint64_t kp_keys_reduce_cell(struct kp_keys *keys, const struct kp_column *column, size_t row,
                             struct kp_map *imported)
{
    struct kp_dictionary *to = keys->builder.dictionary;
    if (column->type == KP_TYPE_TEXT) {
        struct kp_string text = kp_column_text(column, row);
        return kp_strings_intern(keys->builder.strings, text.bytes, text.size);
    }
    if (column->locations) {
        uint32_t location =
            to->kind->import_location(to, column->dictionary, column->locations[row]);
        return kp_stacks_push(stacks_of(keys), 0, location, column->uint64s[row]);
    }
    if (column->type != KP_TYPE_STACK)
        return column->type == KP_TYPE_BOOL ? column->bools[row] : column->uint64s[row];
    struct kp_map_entry *known = kp_map_put(imported, column->ids[row]);
    if (!known->number)
        known->number = to->kind->import_stack(to, column->dictionary, column->ids[row]);
    return known->number;
}

static void push_address(const struct kp_keys *keys, struct kp_column *column, uint32_t stack)
{
    struct kp_stack_node frame = kp_stacks_node(stacks_of(keys), stack);
    kp_column_push_located(column, frame.ip, frame.location);
}

void kp_keys_add_row(struct kp_keys *keys, const uint64_t *words)
{
    kp_builder_add_row(&keys->builder);
    for (size_t i = 0; i < keys->count; i++) {
        struct kp_column *column = kp_builder_dense_cell(&keys->builder, keys->first_column + i);
        if (column->type == KP_TYPE_STACK && words[i] == 0)
            kp_column_push_missing(column);
        else if (column->type == KP_TYPE_STACK || column->type == KP_TYPE_TEXT)
            kp_column_push_id(column, (uint32_t)words[i]);
        else if (column->locations)
            push_address(keys, column, (uint32_t)words[i]);
        else if (column->type == KP_TYPE_BOOL)
            kp_column_push_bool(column, words[i] != 0);
        else
            kp_column_push_uint64(column, words[i]);
    }
}
