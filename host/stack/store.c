#include "stack/store.h"

#include "base/clock.h"
#include "base/vec.h"
#include "stack/packed.h"
#include "symbol/kind.h"
#include "table/index.h"

// So that a stream of short processes does not start a generation with every batch.
#define LEAST_LIFE_NS (500 * KP_NS_PER_MS)
#define PREFETCHED_FRAMES ((size_t)16)

struct kp_stacks {
    struct kp_dictionary dictionary;
    uint64_t serial;
    uint64_t made_ns;
    KP_VEC(struct kp_location) locations;
    struct kp_index location_index;
    uint32_t last_location; // that was asked for: the next is mostly the same
    struct kp_stacks_cache cache;

    // A worker may be writing the rest, so it has cache lines of its own.
    char gap[64];
    KP_VEC(struct kp_stack_node) frames; // while sealed, these two have only their counts
    KP_VEC(struct kp_stack_link) links;
    struct kp_packed_nodes *packed; // NULL unless sealed
    struct kp_stack_links packed_links;
    struct kp_index frame_index;
    struct kp_index link_index; // leaves out each link that directly follows its caller
};

const char *kp_code_kind_language(enum kp_code_kind kind)
{
    static const char *const LANGUAGES[] = {
        [KP_CODE_PYTHON] = "python", [KP_CODE_LUA] = "lua", [KP_CODE_JAVA] = "java"};
    return LANGUAGES[kind];
}

enum kp_code_kind kp_code_kind_of_language(const char *language)
{
    for (enum kp_code_kind kind = KP_CODE_PYTHON; language && kind <= KP_CODE_JAVA; kind++) {
        if (strcmp(kp_code_kind_language(kind), language) == 0)
            return kind;
    }
    return KP_CODE_NATIVE;
}

uint32_t kp_stacks_location_count(const struct kp_stacks *stacks)
{
    return (uint32_t)stacks->locations.count;
}

bool kp_stacks_has_scripts(const struct kp_stacks *stacks)
{
    KP_VEC_EACH (location, &stacks->locations) {
        if (kp_location_is_script(*location))
            return true;
    }
    return false;
}

struct kp_dictionary *kp_stacks_dictionary(struct kp_stacks *stacks)
{
    return &stacks->dictionary;
}

struct kp_stacks *kp_stacks_of(struct kp_dictionary *dictionary)
{
    return KP_CONTAINER(dictionary, struct kp_stacks, dictionary);
}

void kp_stacks_release(struct kp_stacks *stacks)
{
    if (stacks)
        kp_dictionary_release(&stacks->dictionary);
}

size_t kp_stacks_bytes(const struct kp_stacks *stacks)
{
    return sizeof(*stacks) + stacks->locations.capacity * sizeof(struct kp_location) +
           stacks->frames.capacity * sizeof(struct kp_stack_node) +
           stacks->links.capacity * sizeof(struct kp_stack_link) +
           (stacks->packed ? kp_packed_nodes_bytes(stacks->packed) : 0) +
           kp_index_bytes(&stacks->location_index) + kp_index_bytes(&stacks->frame_index) +
           kp_index_bytes(&stacks->link_index) +
           (stacks->cache.object ? stacks->cache.bytes(stacks->cache.object) : 0);
}

uint64_t kp_stacks_serial(const struct kp_stacks *stacks)
{
    return stacks->serial;
}

uint32_t kp_stacks_count(const struct kp_stacks *stacks)
{
    return (uint32_t)stacks->links.count;
}

uint32_t kp_stacks_frame_count(const struct kp_stacks *stacks)
{
    return (uint32_t)stacks->frames.count;
}

struct kp_stack_link kp_stacks_link(const struct kp_stacks *stacks, uint32_t stack)
{
    return stacks->packed ? kp_link_at(&stacks->packed_links, stack) : stacks->links.items[stack];
}

struct kp_stack_links kp_stacks_links(const struct kp_stacks *stacks)
{
    if (stacks->packed)
        return stacks->packed_links;
    const struct kp_stack_link *first = stacks->links.items;
    return (struct kp_stack_links){{(const uint8_t *)&first->caller, sizeof(*first), UINT32_MAX},
                                   {(const uint8_t *)&first->frame, sizeof(*first), UINT32_MAX}};
}

struct kp_stack_node kp_stacks_frame(const struct kp_stacks *stacks, uint32_t frame)
{
    return stacks->packed ? kp_packed_nodes_frame(stacks->packed, frame)
                          : stacks->frames.items[frame];
}

struct kp_stack_node kp_stacks_node(const struct kp_stacks *stacks, uint32_t stack)
{
    struct kp_stack_link link = kp_stacks_link(stacks, stack);
    struct kp_stack_node node = kp_stacks_frame(stacks, link.frame);
    node.caller = link.caller;
    return node;
}

struct kp_location kp_stacks_get_location(const struct kp_stacks *stacks, uint32_t location)
{
    return stacks->locations.items[location];
}

bool kp_stacks_equal(const struct kp_stacks *stacks, uint32_t stack, const struct kp_stacks *others,
                     uint32_t other)
{
    while (stack && other) {
        struct kp_stack_node a = kp_stacks_node(stacks, stack), b = kp_stacks_node(others, other);
        if (a.ip != b.ip || stacks->locations.items[a.location].module !=
                                others->locations.items[b.location].module)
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

static bool location_matches(const void *context, uint32_t id)
{
    const struct lookup *lookup = context;
    const struct kp_location *a = (const struct kp_location *)lookup->items + id,
                             *b = lookup->wanted;
    return a->module == b->module && a->bias == b->bias && a->flags == b->flags;
}

static inline bool frame_matches(const void *context, uint32_t id)
{
    const struct lookup *lookup = context;
    const struct kp_stack_node *a = (const struct kp_stack_node *)lookup->items + id;
    const struct kp_stack_node *b = lookup->wanted;
    return a->ip == b->ip && a->location == b->location;
}

static inline bool link_matches(const void *context, uint32_t id)
{
    const struct lookup *lookup = context;
    const struct kp_stack_link *a = (const struct kp_stack_link *)lookup->items + id;
    return memcmp(a, lookup->wanted, sizeof(*a)) == 0;
}

static inline uint32_t index_location(struct kp_stacks *stacks, const struct kp_location *location,
                                      uint32_t fresh)
{
    uint64_t hash = kp_hash_add((uintptr_t)location->module + location->flags, location->bias);
    struct lookup lookup = {stacks->locations.items, location};
    return kp_index_intern(&stacks->location_index, hash, fresh, location_matches, &lookup);
}

static inline uint32_t index_frame(struct kp_stacks *stacks, struct kp_stack_node frame,
                                   uint32_t fresh)
{
    struct lookup lookup = {stacks->frames.items, &frame};
    return kp_index_intern(&stacks->frame_index, kp_hash_add(frame.location, frame.ip), fresh,
                           frame_matches, &lookup);
}

static inline uint32_t index_link(struct kp_stacks *stacks, struct kp_stack_link link,
                                  uint32_t fresh)
{
    struct lookup lookup = {stacks->links.items, &link};
    return kp_index_intern(&stacks->link_index, kp_hash_add(link.frame, link.caller), fresh,
                           link_matches, &lookup);
}

uint32_t kp_stacks_location(struct kp_stacks *stacks, struct kp_location location)
{
    if (stacks->last_location &&
        location_matches(&(struct lookup){stacks->locations.items, &location},
                         stacks->last_location))
        return stacks->last_location;
    if (location.module && location.module->language)
        location.flags = kp_location_flags_of(kp_code_kind_of_language(location.module->language));
    uint32_t fresh = (uint32_t)stacks->locations.count;
    for (uint32_t id = (uint32_t)stacks->location_index.count + 1; id < fresh; id++)
        index_location(stacks, &stacks->locations.items[id], id);
    uint32_t id = index_location(stacks, &location, fresh);
    if (id == fresh) {
        if (location.module)
            kp_module_retain(location.module);
        KP_VEC_PUSH(&stacks->locations, location);
    }
    return stacks->last_location = id;
}

static void unpack(struct kp_stacks *stacks)
{
    KP_VEC_RESERVE(&stacks->frames, stacks->frames.count);
    for (uint32_t id = 0; id < stacks->frames.count; id++) {
        stacks->frames.items[id] = kp_packed_nodes_frame(stacks->packed, id);
        if (id > 0)
            index_frame(stacks, stacks->frames.items[id], id);
    }
    KP_VEC_RESERVE(&stacks->links, stacks->links.count);
    for (uint32_t id = 0; id < stacks->links.count; id++) {
        stacks->links.items[id] = kp_link_at(&stacks->packed_links, id);
        if (id > 0 && stacks->links.items[id].caller != id - 1)
            index_link(stacks, stacks->links.items[id], id);
    }
    kp_packed_nodes_free(stacks->packed);
    stacks->packed = NULL;
}

static inline uint32_t add_frame(struct kp_stacks *stacks, uint32_t location, uint64_t ip)
{
    struct kp_stack_node frame = {.ip = ip, .location = location};
    uint32_t fresh = (uint32_t)stacks->frames.count, id = index_frame(stacks, frame, fresh);
    if (id == fresh)
        KP_VEC_PUSH(&stacks->frames, frame);
    return id;
}

uint32_t kp_stacks_add_frame(struct kp_stacks *stacks, uint32_t location, uint64_t ip)
{
    if (stacks->packed)
        unpack(stacks);
    return add_frame(stacks, location, ip);
}

void kp_stacks_add_frames(struct kp_stacks *stacks, const struct kp_stack_node *frames,
                          size_t count, uint32_t *ids)
{
    if (stacks->packed)
        unpack(stacks);
    for (size_t i = 0; i < count; i++) {
        if (i + 2 * PREFETCHED_FRAMES < count) {
            const struct kp_stack_node *near = &frames[i + PREFETCHED_FRAMES];
            const struct kp_stack_node *far = near + PREFETCHED_FRAMES;
            kp_stacks_expect_frame(stacks, far->location, far->ip);
            uint32_t id =
                kp_index_guess(&stacks->frame_index, kp_hash_add(near->location, near->ip));
            __builtin_prefetch(&stacks->frames.items[id]);
        }
        ids[i] = add_frame(stacks, frames[i].location, frames[i].ip);
    }
}

void kp_stacks_expect_link(const struct kp_stacks *stacks, struct kp_stack_link link)
{
    if (!stacks->packed)
        __builtin_prefetch(&stacks->links.items[link.caller + 1]);
    kp_index_expect(&stacks->link_index, kp_hash_add(link.frame, link.caller));
}

void kp_stacks_expect_frame(const struct kp_stacks *stacks, uint32_t location, uint64_t ip)
{
    kp_index_expect(&stacks->frame_index, kp_hash_add(location, ip));
}

void kp_stacks_extend(struct kp_stacks *stacks, uint32_t caller, const uint32_t *frames,
                      size_t count, uint32_t *ids)
{
    if (stacks->packed)
        unpack(stacks);
    uint32_t fresh = (uint32_t)stacks->links.count;
    if (fresh + count > stacks->links.capacity) {
        if (fresh + count >= UINT32_MAX)
            kp_out_of_memory();
        KP_VEC_RESERVE(&stacks->links, fresh + count);
        kp_with_huge_pages(stacks->links.items,
                           stacks->links.capacity * sizeof(struct kp_stack_link));
    }
    struct kp_stack_link *links = stacks->links.items;
    for (size_t i = 0; i < count; i++) {
        struct kp_stack_link link = {caller, frames[i]};
        // The new frames of a stack come one after another, so most links need no index.
        uint32_t id = caller + 1;
        if (id < fresh && !link_matches(&(struct lookup){links, &link}, id))
            id = index_link(stacks, link, fresh);
        if (id == fresh)
            links[fresh++] = link;
        caller = ids[i] = id;
    }
    stacks->links.count = fresh;
}

uint32_t kp_stacks_push(struct kp_stacks *stacks, uint32_t caller, uint32_t location, uint64_t ip)
{
    uint32_t frame = kp_stacks_add_frame(stacks, location, ip), id;
    kp_stacks_extend(stacks, caller, &frame, 1, &id);
    return id;
}

static void free_unpacked(struct kp_stacks *stacks)
{
    KP_VEC_FREE(&stacks->frames);
    KP_VEC_FREE(&stacks->links);
    kp_index_free(&stacks->location_index);
    kp_index_free(&stacks->frame_index);
    kp_index_free(&stacks->link_index);
}

void kp_stacks_seal(struct kp_stacks *stacks)
{
    size_t count = stacks->links.count, frame_count = stacks->frames.count;
    if (!stacks->packed)
        stacks->packed = kp_packed_nodes_new(stacks->links.items, count, stacks->frames.items,
                                             frame_count, stacks->locations.count);
    stacks->packed_links = kp_packed_nodes_links(stacks->packed);
    free_unpacked(stacks);
    stacks->links.count = count;
    stacks->frames.count = frame_count;
}

void kp_stacks_destroy(struct kp_stacks *stacks)
{
    if (stacks->cache.object)
        stacks->cache.release(stacks->cache.object);
    kp_packed_nodes_free(stacks->packed);
    KP_VEC_EACH (location, &stacks->locations) {
        if (location->module)
            kp_module_release(location->module);
    }
    KP_VEC_FREE(&stacks->locations);
    free_unpacked(stacks);
    free(stacks);
}

bool kp_stacks_is_outdated(const struct kp_stacks *stacks)
{
    if (kp_module_count_unmapped() == 0 || kp_now_ns() - stacks->made_ns < LEAST_LIFE_NS)
        return false;
    KP_VEC_EACH (location, &stacks->locations) {
        if (location->module && kp_module_is_unmapped(location->module))
            return true;
    }
    return false;
}

struct kp_stacks_cache *kp_stacks_cache(struct kp_stacks *stacks)
{
    return &stacks->cache;
}

struct kp_stacks *kp_stacks_create(const struct kp_dictionary_kind *kind)
{
    struct kp_stacks *stacks = KP_NEW(struct kp_stacks);
    static uint64_t last_serial;
    stacks->serial = ++last_serial;
    stacks->made_ns = kp_now_ns();
    stacks->dictionary = (struct kp_dictionary){kind, 1};
    KP_VEC_PUSH(&stacks->locations, (struct kp_location){0});
    KP_VEC_PUSH(&stacks->frames, (struct kp_stack_node){0});
    KP_VEC_PUSH(&stacks->links, (struct kp_stack_link){0});
    return stacks;
}
