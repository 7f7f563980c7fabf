#include "symbol/access/content.h"

static const struct kp_content OPAQUE = {.kind = KP_CONTENT_OPAQUE};

static uint64_t magnitude(uint64_t number)
{
    return number > INT64_MAX ? -number : number;
}

static uint32_t common_stride(uint64_t a, uint64_t b)
{
    while (b) {
        uint64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a <= UINT32_MAX ? (uint32_t)a : 1;
}

static int64_t distance(struct kp_content from, struct kp_content to)
{
    return (int64_t)((uint64_t)to.offset - (uint64_t)from.offset);
}

struct kp_content kp_content_of_type(struct kp_types *types, kp_type_id type)
{
    const struct kp_ctype *bare = kp_types_bare(types, type);
    if (bare->kind != KP_CTYPE_POINTER)
        return KP_ANY_CONTENT;
    return (struct kp_content){.kind = KP_CONTENT_POINTER,
                               .type = kp_types_canonical(types, bare->target)};
}

struct kp_content kp_content_add(struct kp_types *types, struct kp_content a, struct kp_content b,
                                 int64_t scale)
{
    if (a.kind == KP_CONTENT_NUMBER && b.kind != KP_CONTENT_NUMBER && scale == 1)
        return kp_content_add(types, b, a, 1);
    // Nobody multiplies an address: it was an integer that shared a place with one.
    if (b.kind != KP_CONTENT_NUMBER && scale != 1 && scale != -1)
        b = KP_ANY_CONTENT;
    if (b.kind != KP_CONTENT_NUMBER) {
        bool is_length = scale == -1 && a.kind == KP_CONTENT_POINTER && b.kind == a.kind &&
                         kp_types_equal(types, a.type, b.type);
        return is_length ? KP_ANY_CONTENT : OPAQUE;
    }
    if (a.kind == KP_CONTENT_OPAQUE)
        return a;
    a.offset = (int64_t)((uint64_t)a.offset + (uint64_t)b.offset * (uint64_t)scale);
    uint64_t step = magnitude((uint64_t)scale);
    if (a.kind == KP_CONTENT_NUMBER && b.origin && step <= INT32_MAX / 2 &&
        (!a.stride || a.origin == b.origin)) {
        int64_t coefficient = a.stride + b.stride * scale;
        if (coefficient > 0 && coefficient <= INT32_MAX)
            return (struct kp_content){
                KP_CONTENT_NUMBER, (uint32_t)coefficient, {b.origin}, a.offset};
    }
    if (a.kind == KP_CONTENT_NUMBER && b.stride)
        a.origin = 0;
    a.stride = common_stride(a.stride, b.stride * (step <= UINT32_MAX ? step : 1));
    return a;
}

// Whether the object that `inner` points into is a part of the one that `outer` does.
static bool encloses(struct kp_types *types, struct kp_content outer, struct kp_content inner)
{
    return !outer.stride && !inner.stride &&
           kp_layout_holds(types, outer.type, distance(inner, outer), inner.type);
}

static bool is_null(struct kp_content value)
{
    return value.kind == KP_CONTENT_NUMBER && value.offset == 0 && value.stride == 0;
}

struct kp_content kp_content_meet(struct kp_types *types, struct kp_content a, struct kp_content b)
{
    if (a.kind == KP_CONTENT_UNSEEN || (is_null(a) && b.kind == KP_CONTENT_POINTER))
        return b;
    if (b.kind == KP_CONTENT_UNSEEN || (is_null(b) && a.kind == KP_CONTENT_POINTER))
        return a;
    if (a.kind == KP_CONTENT_OPAQUE || b.kind == KP_CONTENT_OPAQUE)
        return OPAQUE;
    if (a.kind != b.kind)
        return KP_ANY_CONTENT;
    if (a.kind == KP_CONTENT_NUMBER && memcmp(&a, &b, sizeof a) != 0)
        a.origin = b.origin = 0;
    if (a.type != b.type && !kp_types_equal(types, a.type, b.type))
        return encloses(types, a, b) ? b : encloses(types, b, a) ? a : KP_ANY_CONTENT;
    a.stride =
        common_stride(common_stride(a.stride, b.stride), magnitude((uint64_t)distance(a, b)));
    // One of two variables is not an item of the first.
    if (a.kind == KP_CONTENT_NUMBER && a.offset != b.offset && a.stride)
        a.offset %= a.stride;
    return a;
}

static bool is_to_record(struct kp_types *types, struct kp_content pointer)
{
    return kp_ctype_is_record(kp_types_bare(types, pointer.type));
}

struct kp_content kp_content_choose(struct kp_types *types, struct kp_content a,
                                    struct kp_content b)
{
    if (a.kind != KP_CONTENT_POINTER)
        return a.kind == KP_CONTENT_UNSEEN ? b : a;
    if (encloses(types, a, b) || !kp_types_bare(types, b.type)->size)
        return a;
    if (encloses(types, b, a) || !kp_types_bare(types, a.type)->size)
        return b;
    if ((a.offset == 0) != (b.offset == 0))
        return a.offset == 0 ? a : b;
    if (is_to_record(types, a) != is_to_record(types, b))
        return is_to_record(types, a) ? a : b;
    return is_to_record(types, a) && !kp_types_equal(types, a.type, b.type) ? OPAQUE : a;
}

struct kp_content kp_content_refine(struct kp_types *types, struct kp_content computed,
                                    struct kp_content declared)
{
    uint64_t size = kp_types_bare(types, declared.type)->size;
    bool is_pointer = computed.kind == KP_CONTENT_POINTER;
    bool is_known = is_pointer || (computed.kind == KP_CONTENT_NUMBER && computed.stride != 1);
    if (computed.kind == KP_CONTENT_FRAME || (is_known && !size))
        return computed;
    if (!is_pointer || !size)
        return declared;
    if (kp_types_equal(types, computed.type, declared.type)) {
        // Two objects of a type, a whole number of them apart, show an array.
        uint64_t apart = magnitude((uint64_t)distance(computed, declared));
        if (apart % size == 0 && computed.stride % size == 0 && (apart || computed.stride))
            declared.stride = common_stride(size, 0);
        return declared;
    }
    bool is_bytes_of_record = size == 1 && is_to_record(types, computed) && !computed.stride &&
                              (uint64_t)computed.offset < kp_types_bare(types, computed.type)->size;
    bool says_less = declared.offset && is_to_record(types, computed);
    return encloses(types, computed, declared) || is_bytes_of_record || says_less ? computed
                                                                                  : declared;
}
