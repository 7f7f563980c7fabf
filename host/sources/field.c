#include "sources/field.h"
#include "stack/dictionary.h"

#include <arpa/inet.h>

enum kp_following kp_fields_following(const struct kp_record_field *fields, size_t count)
{
    enum kp_following following = KP_FOLLOW_THREADS;
    for (size_t i = 0; i < count; i++) {
        if (fields[i].type == KP_FIELD_DATA)
            return KP_FOLLOW_DATA;
        if (fields[i].type == KP_FIELD_CODE || kp_field_is_stack(fields[i].type))
            following = KP_FOLLOW_CODE;
    }
    return following;
}

void kp_fields_init_builder(struct kp_builder *builder, const struct kp_record_field *fields,
                            size_t count)
{
    bool resolves = kp_fields_following(fields, count) != KP_FOLLOW_THREADS;
    kp_builder_init(builder, resolves ? kp_stacks_dictionary(kp_stacks_new()) : NULL);
}

struct kp_column_spec kp_field_spec(const struct kp_record_field *field)
{
    struct kp_column_spec spec = {.name = field->name, .hidden = field->hidden};
    switch (field->type) {
    case KP_FIELD_SIGNED:
        spec.type = field->size < 8 ? KP_TYPE_INT32 : KP_TYPE_INT64;
        spec.unit = field->unit;
        break;
    case KP_FIELD_UNSIGNED:
        spec.type = field->size < 4   ? KP_TYPE_INT32
                    : field->size < 8 ? KP_TYPE_INT64
                                      : KP_TYPE_UINT64;
        spec.unit = field->unit;
        break;
    case KP_FIELD_TASK:
        spec.type = KP_TYPE_INT32;
        break;
    case KP_FIELD_GOROUTINE:
        spec.type = KP_TYPE_INT64;
        break;
    case KP_FIELD_BOOL:
        spec.type = KP_TYPE_BOOL;
        break;
    case KP_FIELD_ADDRESS:
        spec.type = KP_TYPE_ADDRESS;
        break;
    case KP_FIELD_CODE:
    case KP_FIELD_DATA:
        spec.type = KP_TYPE_ADDRESS;
        spec.address = field->type == KP_FIELD_CODE ? KP_ADDRESS_CODE : KP_ADDRESS_DATA;
        break;
    default:
        spec.type = kp_field_is_stack(field->type) ? KP_TYPE_STACK : KP_TYPE_TEXT;
    }
    return spec;
}

uint32_t kp_field_intern(const struct kp_record_field *field, const char *bytes,
                         struct kp_strings *strings)
{
    if (field->type == KP_FIELD_BYTES) {
        uint64_t size;
        memcpy(&size, bytes, sizeof(size));
        return kp_strings_intern(strings, bytes + sizeof(size),
                                 KP_MIN(size, field->size - sizeof(size)));
    }
    struct in6_addr address;
    memcpy(&address, bytes, sizeof(address));
    char text[INET6_ADDRSTRLEN];
    if (IN6_IS_ADDR_V4MAPPED(&address))
        inet_ntop(AF_INET, &address.s6_addr32[3], text, sizeof(text));
    else
        inet_ntop(AF_INET6, &address, text, sizeof(text));
    return kp_strings_intern_text(strings, text);
}

uint32_t kp_field_locate(enum kp_field_type type, uint64_t address, struct kp_resolver *resolver,
                         struct kp_stacks *stacks)
{
    return type == KP_FIELD_CODE ? kp_resolver_code(resolver, address, kp_mode_of(address), stacks)
                                 : kp_stacks_location(stacks, kp_resolver_data(resolver, address));
}
