#include "sources/aggregate/keys.h"

#include "programs/aggregate.h"

static bool is_stack(const struct kp_key_field *field)
{
    return field->kind >= KP_KEY_STACK;
}

static bool has_locations(const struct kp_key_field *field)
{
    return field->kind >= KP_KEY_CODE;
}

void kp_keys_add(struct kp_keys *keys, const struct kp_key_field *field)
{
    struct kp_key_field copy = *field;
    copy.name = kp_strdup(field->name);
    copy.unit = field->unit ? kp_strdup(field->unit) : NULL;
    KP_VEC_PUSH(&keys->fields, copy);
    if (field->kind == KP_KEY_TEXT && !keys->strings)
        keys->strings = kp_strings_new();
    if (has_locations(field) && !keys->stacks)
        keys->stacks = kp_stacks_new();
}

void kp_keys_free(struct kp_keys *keys)
{
    kp_keys_unfollow(keys);
    KP_VEC_EACH (field, &keys->fields) {
        free((char *)field->name);
        free((char *)field->unit);
    }
    KP_VEC_FREE(&keys->fields);
    kp_strings_release(keys->strings);
    if (keys->stacks)
        kp_stacks_release(keys->stacks);
}

bool kp_keys_follow(struct kp_keys *keys, struct kp_target *target, struct kp_error *err)
{
    if (!keys->stacks)
        return true;
    if (!kp_sideband_join(&keys->sideband, target, false, err))
        return false;
    keys->resolver = (struct kp_resolver){.model = keys->sideband.model,
                                          .kernel = kp_modules_kernel(keys->sideband.modules),
                                          .arch = KP_ARCH_HOST};
    return true;
}

void kp_keys_update(struct kp_keys *keys, uint64_t from_ns)
{
    if (!keys->sideband.sideband)
        return;
    keys->sideband.needs_from_ns = KP_MAX(keys->sideband.needs_from_ns, from_ns);
    kp_sideband_update(keys->sideband.sideband);
}

void kp_keys_unfollow(struct kp_keys *keys)
{
    if (!keys->sideband.sideband)
        return;
    kp_resolver_free(&keys->resolver);
    kp_module_release(keys->resolver.kernel);
    kp_sideband_leave(&keys->sideband);
}

static size_t append_frames(uint64_t *chain, uint64_t mark, const uint64_t *frames)
{
    size_t count = 0;
    chain[0] = mark;
    for (; count < KP_KEY_FRAMES && frames[count]; count++)
        chain[count + 1] = frames[count];
    return count + 1;
}

static uint32_t reduce_stack(struct kp_keys *keys, enum kp_key_kind kind,
                             const struct kp_stack_head *head, uint64_t time_ns)
{
    const uint64_t *frames = (const void *)(head + 1);
    uint64_t chain[2 * (KP_KEY_FRAMES + 1)];
    struct kp_sample sample = {.pid = (pid_t)head->pid,
                               .time_ns = head->time_ns ? head->time_ns : time_ns,
                               .chain = chain};
    if (kind != KP_KEY_USER_STACK) {
        sample.chain_length = append_frames(chain, PERF_CONTEXT_KERNEL, frames);
        frames += KP_KEY_FRAMES;
    }
    struct perf_event_attr attr = {.sample_max_stack = KP_KEY_FRAMES};
    if (kind == KP_KEY_STACK)
        attr.sample_max_stack += sample.chain_length - 1;
    if (kind != KP_KEY_KERNEL_STACK)
        sample.chain_length +=
            append_frames(chain + sample.chain_length, PERF_CONTEXT_USER, frames);
    enum kp_unwind_end end;
    kp_resolver_begin(&keys->resolver, &sample);
    uint32_t stack = kp_resolver_stack(&keys->resolver, &attr, &sample, keys->stacks, &end);
    keys->truncated += end != KP_UNWIND_WHOLE;
    return stack;
}

static uint32_t reduce_code(struct kp_keys *keys, const struct kp_stack_head *head,
                            uint64_t time_ns)
{
    uint64_t ip = *(const uint64_t *)(head + 1);
    kp_resolver_begin(&keys->resolver,
                      &(struct kp_sample){.pid = (pid_t)head->pid, .time_ns = time_ns});
    struct kp_location location = kp_resolver_locate(&keys->resolver, ip, kp_is_kernel_address(ip));
    return kp_stacks_push(keys->stacks, 0, kp_stacks_location(keys->stacks, location), ip);
}

void kp_keys_reduce(struct kp_keys *keys, const char *entry, uint64_t time_ns, uint64_t *words)
{
    KP_VEC_EACH (field, &keys->fields) {
        const char *bytes = entry + field->offset;
        if (field->kind == KP_KEY_TEXT)
            *words = kp_strings_intern(keys->strings, bytes, strnlen(bytes, field->size));
        else if (field->kind == KP_KEY_CODE)
            *words = reduce_code(keys, (const void *)bytes, time_ns);
        else if (is_stack(field))
            *words = reduce_stack(keys, field->kind, (const void *)bytes, time_ns);
        else
            memcpy(words, bytes, sizeof(*words));
        words++;
    }
}

uint64_t kp_keys_reduce_cell(struct kp_keys *keys, const struct kp_column *column, size_t row,
                             struct kp_map *stacks)
{
    if (column->type == KP_TYPE_TEXT) {
        struct kp_string text = kp_column_text(column, row);
        return kp_strings_intern(keys->strings, text.bytes, text.size);
    }
    if (column->type != KP_TYPE_STACK)
        return column->type == KP_TYPE_BOOL ? column->bools[row] : column->uint64s[row];
    struct kp_map_entry *known = kp_map_put(stacks, column->ids[row]);
    if (!known->number)
        known->number = column->dictionary->kind->import_stack(
            kp_stacks_dictionary(keys->stacks), column->dictionary, column->ids[row]);
    return known->number;
}

static struct kp_column *new_column(const struct kp_keys *keys, const struct kp_key_field *field)
{
    static const enum kp_type TYPES[] = {[KP_KEY_INT] = KP_TYPE_INT64,
                                         [KP_KEY_UINT] = KP_TYPE_UINT64,
                                         [KP_KEY_ADDRESS] = KP_TYPE_ADDRESS,
                                         [KP_KEY_BOOLEAN] = KP_TYPE_BOOL};
    if (field->kind == KP_KEY_CODE)
        return kp_column_new_located(kp_stacks_dictionary(keys->stacks), KP_ADDRESS_CODE);
    if (is_stack(field))
        return kp_column_new_stack(kp_stacks_dictionary(keys->stacks));
    return field->kind == KP_KEY_TEXT ? kp_column_new_text(keys->strings)
                                      : kp_column_new(TYPES[field->kind], field->unit);
}

static void push_code(const struct kp_keys *keys, struct kp_column *column, uint32_t stack)
{
    struct kp_stack_node frame = kp_stacks_node(keys->stacks, stack);
    kp_column_push_located(column, frame.ip, frame.location);
}

void kp_keys_to_columns(struct kp_keys *keys, const uint64_t *words, size_t stride, size_t rows,
                        struct kp_table *table)
{
    for (size_t i = 0; i < keys->fields.count; i++) {
        const struct kp_key_field *field = &keys->fields.items[i];
        struct kp_column *column = new_column(keys, field);
        kp_column_reserve(column, rows);
        for (size_t row = 0; row < rows; row++) {
            uint64_t word = words[row * stride + i];
            if (is_stack(field) && word == 0)
                kp_column_push_missing(column);
            else if (is_stack(field) || field->kind == KP_KEY_TEXT)
                kp_column_push_id(column, (uint32_t)word);
            else if (field->kind == KP_KEY_CODE)
                push_code(keys, column, (uint32_t)word);
            else if (field->kind == KP_KEY_BOOLEAN)
                kp_column_push_bool(column, word != 0);
            else
                kp_column_push_uint64(column, word);
        }
        kp_table_add(table, field->name, column);
    }
}

void kp_keys_renew(struct kp_keys *keys)
{
    if (keys->strings) {
        kp_strings_release(keys->strings);
        keys->strings = kp_strings_new();
    }
    if (keys->stacks) {
        kp_stacks_seal(keys->stacks);
        kp_stacks_release(keys->stacks);
        keys->stacks = kp_stacks_new();
    }
}

size_t kp_keys_bytes(const struct kp_keys *keys)
{
    return (keys->strings ? kp_strings_bytes(keys->strings) : 0) +
           (keys->stacks ? kp_stacks_bytes(keys->stacks) : 0);
}
