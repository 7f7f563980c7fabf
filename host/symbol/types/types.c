#include "symbol/types/types.h"

#include "base/buffer.h"

#include <inttypes.h>

// A type that claims more is damaged. This keeps sums of sizes, in bits, from overflowing.
#define MAX_SIZE (UINT64_C(1) << 48)

static const struct kp_ctype VOID = {.name = "void", .spelling = "void"};

void kp_types_clear(struct kp_types *types)
{
    for (struct kp_map_entry *entry = NULL; (entry = kp_map_next(&types->described, entry));) {
        KP_VEC_FREE(&((struct kp_ctype *)entry->pointer)->members);
        free(entry->pointer);
    }
    kp_map_free(&types->described);
    kp_string_pool_free(&types->strings);
}

static bool is_alias(const struct kp_ctype *type)
{
    return type->kind == KP_CTYPE_TYPEDEF || type->kind == KP_CTYPE_QUALIFIER;
}

const struct kp_ctype *kp_types_get(struct kp_types *types, kp_type_id id)
{
    struct kp_ctype *type = kp_map_get(&types->described, id);
    if (type || id == 0 || types->depth == KP_MAX_TYPE_DEPTH)
        return type ? type : &VOID;
    type = kp_map_put(&types->described, id)->pointer = KP_NEW(struct kp_ctype);
    type->name = "";
    types->reader->describe(types, id, type);
    if (is_alias(type) || type->kind == KP_CTYPE_ARRAY) {
        types->depth++;
        uint64_t size = kp_types_get(types, type->target)->size;
        types->depth--;
        if (__builtin_mul_overflow(size, is_alias(type) ? 1 : type->count, &type->size))
            type->size = 0;
    }
    type->size = type->size < MAX_SIZE ? type->size : 0;
    KP_VEC_EACH (member, &type->members)
        member->bit_offset = KP_MIN(member->bit_offset, 8 * MAX_SIZE);
    return type;
}

static kp_type_id definition_of(struct kp_types *types, const struct kp_ctype *declaration)
{
    bool is_union = declaration->keyword && strcmp(declaration->keyword, "union") == 0;
    bool is_unique = false;
    kp_type_id id = types->reader->find(types, is_union ? KP_CTYPE_UNION : KP_CTYPE_STRUCT,
                                        declaration->name, &is_unique);
    return is_unique ? id : 0;
}

// `*last_typedef` gets the one nearest to the result, or 0.
static kp_type_id look_through(struct kp_types *types, kp_type_id id, kp_type_id *last_typedef)
{
    *last_typedef = 0;
    for (int depth = 0; depth < KP_MAX_TYPE_DEPTH; depth++) {
        const struct kp_ctype *type = kp_types_get(types, id);
        kp_type_id definition = type->kind == KP_CTYPE_FORWARD ? definition_of(types, type) : 0;
        if (!is_alias(type))
            return definition ? definition : id;
        *last_typedef = type->kind == KP_CTYPE_TYPEDEF ? id : *last_typedef;
        id = type->target;
    }
    return 0;
}

kp_type_id kp_types_canonical(struct kp_types *types, kp_type_id id)
{
    kp_type_id last_typedef;
    id = look_through(types, id, &last_typedef);
    const struct kp_ctype *type = kp_types_get(types, id);
    return last_typedef && type->keyword && !type->name[0] ? last_typedef : id;
}

const struct kp_ctype *kp_types_bare(struct kp_types *types, kp_type_id id)
{
    kp_type_id last_typedef;
    return kp_types_get(types, look_through(types, id, &last_typedef));
}

static void spell(struct kp_types *types, kp_type_id id, struct kp_buffer *text, int depth)
{
    const struct kp_ctype *type = depth < KP_MAX_TYPE_DEPTH ? kp_types_get(types, id) : &VOID;
    if (type->kind == KP_CTYPE_QUALIFIER) {
        spell(types, type->target, text, depth + 1);
    } else if (type->kind == KP_CTYPE_ARRAY) {
        KP_AUTO_BUFFER struct kp_buffer bounds = {0};
        for (; type->kind == KP_CTYPE_ARRAY && depth < KP_MAX_TYPE_DEPTH; depth++) {
            kp_buffer_printf(&bounds, "[%.0" PRIu64 "]", type->count);
            id = type->target;
            type = kp_types_get(types, id);
        }
        spell(types, id, text, depth);
        kp_buffer_append(text, bounds.bytes, bounds.size);
    } else if (type->kind == KP_CTYPE_POINTER && !type->name[0]) {
        spell(types, type->target, text, depth + 1);
        kp_buffer_append_text(text, text->bytes[text->size - 1] == '*' ? "*" : " *");
    } else {
        const char *unnamed = type->kind == KP_CTYPE_PROTOTYPE ? "function" : "(anonymous)";
        if (type->keyword)
            kp_buffer_printf(text, "%s ", type->keyword);
        kp_buffer_append_text(text, type->name[0] ? type->name : unnamed);
    }
}

const char *kp_types_spell(struct kp_types *types, kp_type_id id)
{
    struct kp_ctype *type = (struct kp_ctype *)kp_types_get(types, id);
    if (!type->spelling) {
        KP_AUTO_BUFFER struct kp_buffer text = {0};
        spell(types, id, &text, 0);
        type->spelling = kp_string_pool_intern(&types->strings, text.bytes, text.size);
    }
    return type->spelling;
}

bool kp_types_equal(struct kp_types *types, kp_type_id a, kp_type_id b)
{
    a = kp_types_canonical(types, a);
    b = kp_types_canonical(types, b);
    const struct kp_ctype *first = kp_types_get(types, a), *second = kp_types_get(types, b);
    if (a == b || first->size != second->size || (first->keyword && !first->name[0]))
        return a == b;
    return kp_types_spell(types, a) == kp_types_spell(types, b);
}
