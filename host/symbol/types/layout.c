#include "symbol/types/layout.h"

// Of members looked at in one search. Unions of unions multiply, and damaged types have cycles.
#define MAX_STEPS 20000
#define MAX_ALTERNATIVES 4

struct search {
    struct kp_types *types;
    int steps;
    kp_type_id pointer;
    bool has_unlike_pointers;
};

// Before C99, a flexible array was written with one item.
static bool is_flexible(struct kp_types *types, const struct kp_ctype *record,
                        const struct kp_member *member)
{
    const struct kp_ctype *type = kp_types_bare(types, member->type);
    return member == &record->members.items[record->members.count - 1] &&
           type->kind == KP_CTYPE_ARRAY && type->count <= 1;
}

static bool covers(struct kp_types *types, const struct kp_ctype *record,
                   const struct kp_member *member, uint64_t offset)
{
    uint64_t start = member->bit_offset / 8;
    return !member->bits && offset >= start &&
           (offset - start < kp_types_bare(types, member->type)->size ||
            is_flexible(types, record, member));
}

static void enter_item(const struct kp_ctype *item, struct kp_reach *reach)
{
    int64_t size = (int64_t)item->size;
    reach->offset = (reach->offset % size + size) % size;
    bool is_whole_scalar =
        !kp_ctype_is_record(item) && item->kind != KP_CTYPE_ARRAY && reach->size >= item->size;
    if (reach->stride % item->size == 0 || is_whole_scalar)
        reach->stride = 0;
}

void kp_layout_enter_items(struct kp_types *types, kp_type_id *type, struct kp_reach *reach)
{
    const struct kp_ctype *bare = kp_types_bare(types, *type);
    bool is_array = false;
    for (int depth = 0; bare->kind == KP_CTYPE_ARRAY && depth < KP_MAX_TYPE_DEPTH; depth++) {
        is_array = true;
        *type = kp_types_canonical(types, bare->target);
        bare = kp_types_bare(types, *type);
    }
    if (!bare->size)
        return;
    bool is_record = kp_ctype_is_record(bare);
    bool has_tail = is_record && bare->members.count &&
                    is_flexible(types, bare, &bare->members.items[bare->members.count - 1]);
    bool steps_by_items = reach->stride && reach->stride % bare->size == 0 && !has_tail;
    // What lies before a string is its header, as in Redis's sds.
    bool is_before_bytes = bare->size == 1 && reach->offset < 0 && !reach->stride;
    if (is_array || steps_by_items || (!is_record && !is_before_bytes))
        enter_item(bare, reach);
}

static bool descend(struct search *search, kp_type_id id, struct kp_reach reach,
                    struct kp_buffer *path, int depth);

// Compilers reach a bit field through a word that may start at an earlier, smaller member.
static bool may_be_bit_field(struct kp_types *types, const struct kp_ctype *record,
                             struct kp_reach reach)
{
    KP_VEC_EACH (member, &record->members) {
        if (record->kind == KP_CTYPE_STRUCT &&
            covers(types, record, member, (uint64_t)reach.offset) &&
            kp_types_bare(types, member->type)->size >= reach.size)
            return false;
    }
    return reach.stride == 0;
}

static bool touches_bits(const struct kp_member *member, struct kp_reach reach)
{
    uint64_t first = 8 * (uint64_t)reach.offset, bits = 8 * KP_MIN(KP_MAX(reach.size, 1), 8);
    return member->bit_offset < first + bits && member->bit_offset + member->bits > first;
}

static bool descend_record(struct search *search, const struct kp_ctype *record,
                           struct kp_reach reach, struct kp_buffer *path, int depth)
{
    KP_AUTO_BUFFER struct kp_buffer found = {0};
    size_t count = 0;
    KP_VEC_EACH (member, &record->members) {
        if (++search->steps > MAX_STEPS)
            return false;
        if (member->bits
                ? !touches_bits(member, reach) || !may_be_bit_field(search->types, record, reach)
                : !covers(search->types, record, member, (uint64_t)reach.offset))
            continue;
        KP_AUTO_BUFFER struct kp_buffer inner = {0};
        if (path && member->name[0])
            kp_buffer_printf(&inner, ".%s", member->name);
        struct kp_reach within = reach;
        within.offset -= (int64_t)(member->bit_offset / 8);
        if (!member->bits &&
            !descend(search, member->type, within, path ? &inner : NULL, depth + 1))
            continue;
        if (found.size && inner.size)
            inner.bytes[0] = '|';
        if (inner.size)
            kp_buffer_append(&found, inner.bytes, inner.size);
        count++;
    }
    bool stops = count > 1 && record->kind == KP_CTYPE_UNION && path &&
                 (path->size || count > MAX_ALTERNATIVES);
    if (found.size && !stops)
        kp_buffer_append(path, found.bytes, found.size);
    return count > 0;
}

static bool descend(struct search *search, kp_type_id id, struct kp_reach reach,
                    struct kp_buffer *path, int depth)
{
    const struct kp_ctype *type = kp_types_bare(search->types, id);
    if (depth > KP_MAX_TYPE_DEPTH)
        return false;
    if (kp_ctype_is_record(type))
        return descend_record(search, type, reach, path, depth);
    if (type->kind == KP_CTYPE_ARRAY) {
        const struct kp_ctype *item = kp_types_bare(search->types, type->target);
        if (!item->size)
            return false;
        enter_item(item, &reach);
        if (path && kp_ctype_is_record(item))
            kp_buffer_append_text(path, "[]");
        return descend(search, type->target, reach, path, depth + 1);
    }
    if (reach.stride || (uint64_t)reach.offset >= type->size)
        return false;
    if (type->kind == KP_CTYPE_POINTER && reach.offset == 0) {
        search->has_unlike_pointers |=
            search->pointer && !kp_types_equal(search->types, search->pointer, id);
        search->pointer = id;
    }
    return true;
}

bool kp_layout_find(struct kp_types *types, kp_type_id type, struct kp_reach reach,
                    struct kp_buffer *path, kp_type_id *pointer)
{
    struct search search = {.types = types};
    bool is_found = reach.offset >= 0 && reach.offset < INT64_MAX / 16 &&
                    descend(&search, type, reach, path, 0) && search.steps <= MAX_STEPS;
    if (pointer)
        *pointer = is_found && !search.has_unlike_pointers ? search.pointer : 0;
    return is_found;
}

static bool holds(struct search *search, kp_type_id outer, uint64_t offset, kp_type_id inner,
                  int depth)
{
    struct kp_types *types = search->types;
    if (offset == 0 && kp_types_equal(types, outer, inner))
        return true;
    const struct kp_ctype *type = kp_types_bare(types, outer);
    if (depth > KP_MAX_TYPE_DEPTH)
        return false;
    if (type->kind == KP_CTYPE_ARRAY) {
        uint64_t size = kp_types_bare(types, type->target)->size;
        return size && holds(search, type->target, offset % size, inner, depth + 1);
    }
    KP_VEC_EACH (member, &type->members) {
        if (!kp_ctype_is_record(type) || ++search->steps > MAX_STEPS)
            break;
        if (covers(types, type, member, offset) &&
            holds(search, member->type, offset - member->bit_offset / 8, inner, depth + 1))
            return true;
    }
    return false;
}

bool kp_layout_holds(struct kp_types *types, kp_type_id outer, int64_t offset, kp_type_id inner)
{
    return offset >= 0 &&
           holds(&(struct search){.types = types}, outer, (uint64_t)offset, inner, 0);
}

// Of the type's own scalar members. One out of line shows that the type is packed.
uint64_t kp_layout_alignment(struct kp_types *types, kp_type_id type)
{
    const struct kp_ctype *record = kp_types_bare(types, type);
    uint64_t alignment = 1;
    KP_VEC_EACH (member, &record->members) {
        const struct kp_ctype *scalar = kp_types_bare(types, member->type);
        bool counts = (scalar->kind == KP_CTYPE_INTEGER || scalar->kind == KP_CTYPE_POINTER) &&
                      !member->bits && (scalar->size == 4 || scalar->size == 8);
        if (counts && (member->bit_offset / 8 % scalar->size || record->size % scalar->size))
            return 1;
        alignment = counts ? KP_MAX(alignment, scalar->size) : alignment;
    }
    return alignment;
}
