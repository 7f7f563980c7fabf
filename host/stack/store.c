#include "stack/store.h"

#include "base/vec.h"
#include "stack/namer.h"
#include "stack/packed.h"
#include "table/index.h"

struct kp_stacks {
    struct kp_dictionary dictionary;
    KP_VEC(struct kp_place) places;
    KP_VEC(struct kp_stack_node) nodes; // while sealed, only their count
    struct kp_packed_nodes *packed;     // NULL unless sealed
    struct kp_index place_index;
    struct kp_index node_index; // leaves out each node that directly follows its caller
    struct kp_namer *namer;
    uint32_t last_place; // that was asked for: the next is mostly the same
};

struct kp_dictionary *kp_stacks_dictionary(struct kp_stacks *stacks)
{
    return &stacks->dictionary;
}

struct kp_stacks *kp_stacks_of(struct kp_dictionary *dictionary)
{
    return KP_CONTAINER(dictionary, struct kp_stacks, dictionary);
}

struct kp_stacks *kp_stacks_retain(struct kp_stacks *stacks)
{
    kp_dictionary_retain(&stacks->dictionary);
    return stacks;
}

void kp_stacks_release(struct kp_stacks *stacks)
{
    if (stacks)
        kp_dictionary_release(&stacks->dictionary);
}

size_t kp_stacks_bytes(const struct kp_stacks *stacks)
{
    return sizeof(*stacks) + stacks->places.capacity * sizeof(struct kp_place) +
           stacks->nodes.capacity * sizeof(struct kp_stack_node) +
           (stacks->packed ? kp_packed_nodes_bytes(stacks->packed) : 0) +
           kp_index_bytes(&stacks->place_index) + kp_index_bytes(&stacks->node_index) +
           (stacks->namer ? kp_namer_bytes(stacks->namer) : 0);
}

uint32_t kp_stacks_count(const struct kp_stacks *stacks)
{
    return (uint32_t)stacks->nodes.count;
}

struct kp_stack_node kp_stacks_node(const struct kp_stacks *stacks, uint32_t stack)
{
    return stacks->packed ? kp_packed_nodes_get(stacks->packed, stack) : stacks->nodes.items[stack];
}

struct kp_place kp_stacks_get_place(const struct kp_stacks *stacks, uint32_t place)
{
    return stacks->places.items[place];
}

bool kp_stacks_equal(const struct kp_stacks *stacks, uint32_t stack, const struct kp_stacks *others,
                     uint32_t other)
{
    while (stack && other) {
        struct kp_stack_node a = kp_stacks_node(stacks, stack), b = kp_stacks_node(others, other);
        if (a.ip != b.ip ||
            stacks->places.items[a.place].module != others->places.items[b.place].module)
            return false;
        stack = a.caller;
        other = b.caller;
    }
    return stack == other;
}

struct lookup {
    const void *items;
    const void *wanted;
};

static bool place_matches(const void *context, uint32_t id)
{
    const struct lookup *lookup = context;
    const struct kp_place *a = (const struct kp_place *)lookup->items + id, *b = lookup->wanted;
    return a->module == b->module && a->bias == b->bias && a->flags == b->flags;
}

static bool node_matches(const void *context, uint32_t id)
{
    const struct lookup *lookup = context;
    const struct kp_stack_node *a = (const struct kp_stack_node *)lookup->items + id;
    const struct kp_stack_node *b = lookup->wanted;
    return a->ip == b->ip && a->caller == b->caller && a->place == b->place;
}

static inline uint32_t index_place(struct kp_stacks *stacks, const struct kp_place *place,
                                   uint32_t fresh)
{
    uint64_t hash = kp_hash_add((uintptr_t)place->module + place->flags, place->bias);
    struct lookup lookup = {stacks->places.items, place};
    return kp_index_intern(&stacks->place_index, hash, fresh, place_matches, &lookup);
}

static inline uint32_t index_node(struct kp_stacks *stacks, const struct kp_stack_node *node,
                                  uint32_t fresh)
{
    uint64_t hash = kp_hash_add((uint64_t)node->place << 32 | node->caller, node->ip);
    struct lookup lookup = {stacks->nodes.items, node};
    return kp_index_intern(&stacks->node_index, hash, fresh, node_matches, &lookup);
}

uint32_t kp_stacks_place(struct kp_stacks *stacks, struct kp_place place)
{
    if (stacks->last_place &&
        place_matches(&(struct lookup){stacks->places.items, &place}, stacks->last_place))
        return stacks->last_place;
    uint32_t fresh = (uint32_t)stacks->places.count;
    for (uint32_t id = (uint32_t)stacks->place_index.count + 1; id < fresh; id++)
        index_place(stacks, &stacks->places.items[id], id);
    uint32_t id = index_place(stacks, &place, fresh);
    if (id == fresh) {
        if (place.module)
            kp_module_retain(place.module);
        KP_VEC_PUSH(&stacks->places, place);
    }
    return stacks->last_place = id;
}

static void unpack(struct kp_stacks *stacks)
{
    KP_VEC_RESERVE(&stacks->nodes, stacks->nodes.count);
    for (uint32_t id = 0; id < stacks->nodes.count; id++)
        stacks->nodes.items[id] = kp_packed_nodes_get(stacks->packed, id);
    kp_packed_nodes_free(stacks->packed);
    stacks->packed = NULL;
    for (uint32_t id = 1; id < stacks->nodes.count; id++) {
        if (stacks->nodes.items[id].caller != id - 1)
            index_node(stacks, &stacks->nodes.items[id], id);
    }
}

uint32_t kp_stacks_push(struct kp_stacks *stacks, uint32_t caller, uint32_t place, uint64_t ip)
{
    if (stacks->packed)
        unpack(stacks);
    uint32_t fresh = (uint32_t)stacks->nodes.count;
    struct kp_stack_node node = {ip, caller, place};
    // The new frames of a stack come one after another, so most nodes need no index.
    uint32_t id = caller + 1;
    if (id < fresh && !node_matches(&(struct lookup){stacks->nodes.items, &node}, id))
        id = index_node(stacks, &node, fresh);
    if (id == fresh)
        KP_VEC_PUSH(&stacks->nodes, node);
    return id;
}

void kp_stacks_seal(struct kp_stacks *stacks)
{
    kp_index_free(&stacks->place_index);
    kp_index_free(&stacks->node_index);
    if (stacks->packed)
        return;
    size_t count = stacks->nodes.count;
    stacks->packed = kp_packed_nodes_new(stacks->nodes.items, count, stacks->places.count);
    KP_VEC_FREE(&stacks->nodes);
    stacks->nodes.count = count;
}

static struct kp_dictionary *create(void)
{
    return &kp_stacks_new()->dictionary;
}

static void destroy(struct kp_dictionary *dictionary)
{
    struct kp_stacks *stacks = kp_stacks_of(dictionary);
    kp_namer_free(stacks->namer);
    kp_packed_nodes_free(stacks->packed);
    KP_VEC_EACH (place, &stacks->places) {
        if (place->module)
            kp_module_release(place->module);
    }
    KP_VEC_FREE(&stacks->places);
    KP_VEC_FREE(&stacks->nodes);
    kp_index_free(&stacks->place_index);
    kp_index_free(&stacks->node_index);
    free(stacks);
}

static size_t bytes(const struct kp_dictionary *dictionary)
{
    return kp_stacks_bytes(KP_CONTAINER(dictionary, const struct kp_stacks, dictionary));
}

static uint32_t import_place(struct kp_dictionary *to, struct kp_dictionary *from, uint32_t id)
{
    return id ? kp_stacks_place(kp_stacks_of(to), kp_stacks_of(from)->places.items[id]) : 0;
}

static uint32_t import_stack(struct kp_dictionary *to, struct kp_dictionary *from, uint32_t id)
{
    const struct kp_stacks *source = kp_stacks_of(from);
    KP_VEC(uint32_t) path = {0};
    for (; id; id = kp_stacks_node(source, id).caller)
        KP_VEC_PUSH(&path, id);
    while (path.count) {
        struct kp_stack_node node = kp_stacks_node(source, path.items[--path.count]);
        id = kp_stacks_push(kp_stacks_of(to), id, import_place(to, from, node.place), node.ip);
    }
    KP_VEC_FREE(&path);
    return id;
}

struct kp_namer *kp_stacks_namer(struct kp_stacks *stacks)
{
    if (!stacks->namer)
        stacks->namer = kp_namer_new(stacks);
    return stacks->namer;
}

struct kp_stacks *kp_stacks_new(void)
{
    static const struct kp_dictionary_kind kind = {
        .create = create,
        .destroy = destroy,
        .bytes = bytes,
        .import_place = import_place,
        .import_stack = import_stack,
        .derived_names = kp_derived_names,
        .derive = kp_derive_column,
    };
    struct kp_stacks *stacks = KP_NEW(struct kp_stacks);
    stacks->dictionary = (struct kp_dictionary){&kind, 1};
    KP_VEC_PUSH(&stacks->places, (struct kp_place){0});
    KP_VEC_PUSH(&stacks->nodes, (struct kp_stack_node){0});
    return stacks;
}
