// The fields of what BPF programs write, be it the records of a ring or the entries of a map, and
// the columns that they become.
#pragma once

#include "resolve/resolver.h"
#include "table/builder.h"

enum kp_field_type {
    KP_FIELD_SIGNED,
    KP_FIELD_UNSIGNED,
    KP_FIELD_BOOL,
    KP_FIELD_ADDRESS,
    KP_FIELD_TEXT,      // up to a zero byte, the field's end or the record's
    KP_FIELD_BYTES,     // a word with their number, and then any bytes
    KP_FIELD_IP,        // 16 bytes, with IPv4 mapped into IPv6
    KP_FIELD_PATH,      // as bpf/path.h writes it; nil if empty
    KP_FIELD_NAME,      // a number that stands for one of `names`; any other is shown as a number
    KP_FIELD_ERRNO,     // shown by name; 0 is nil
    KP_FIELD_TASK,      // a pid or tid as the host numbers them; 0 is nil
    KP_FIELD_GOROUTINE, // its id; 0 is nil

    // The rest are resolved. In a ring they are of the row's process, and a stack is a token of
    // bpf/ring.h. In a map each begins with a kp_stack_head of bpf/aggregate.h.
    KP_FIELD_CODE, // an address that gives `func` and the like
    KP_FIELD_DATA, // an address that gives `data_symbol` and the like
    KP_FIELD_STACK,
    KP_FIELD_KERNEL_STACK,
    KP_FIELD_USER_STACK,
};

struct kp_field_name {
    int64_t number;
    const char *text;
};

// Numbers have 1, 2, 4 or 8 bytes in a ring, and 8 in a map.
struct kp_record_field {
    const char *name;
    const char *member; // for a tracer: what its program calls the field, if not `name`
    const char *unit;   // or NULL
    bool hidden;        // as in struct kp_column_spec
    enum kp_field_type type;
    uint32_t offset;
    uint32_t size;
    uint32_t missing; // in a ring, it is nil if the head's `missing` has any of these bits
    const struct kp_field_name *names;
    size_t name_count;
};

static inline bool kp_field_is_stack(enum kp_field_type type)
{
    return type >= KP_FIELD_STACK;
}

static inline bool kp_field_is_binary(enum kp_field_type type)
{
    return type == KP_FIELD_BYTES || type == KP_FIELD_IP;
}

static inline bool kp_field_is_located(enum kp_field_type type)
{
    return type == KP_FIELD_CODE || type == KP_FIELD_DATA;
}

// What a resolver must follow for these fields: KP_FOLLOW_THREADS if they need none.
enum kp_following kp_fields_following(const struct kp_record_field *fields, size_t count);

// Starts `builder` with a dictionary if the fields need one.
void kp_fields_init_builder(struct kp_builder *builder, const struct kp_record_field *fields,
                            size_t count);

// It borrows the field's strings.
struct kp_column_spec kp_field_spec(const struct kp_record_field *field);

// The id in `strings` of the value of a field of bytes or an IP address, which is whole at `bytes`.
uint32_t kp_field_intern(const struct kp_record_field *field, const char *bytes,
                         struct kp_strings *strings);

// The id in `stacks` of the location of a code or data address, in the process that the resolver is
// turned to.
uint32_t kp_field_locate(enum kp_field_type type, uint64_t address, struct kp_resolver *resolver,
                         struct kp_stacks *stacks);
