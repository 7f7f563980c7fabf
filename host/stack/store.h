// Interned locations and call stacks: one generation, counted, held by the columns that use it.
// For the loop thread only, but see stack/interner.h.
#pragma once

#include "stack/node.h"
#include "symbol/module.h"
#include "table/dictionary.h"

struct kp_stacks;

enum kp_location_flags {
    KP_LOCATION_KERNEL = 1,
    // The address follows a call, so it is named as the byte before it.
    KP_LOCATION_RETURN = 2,
    // No code: the outermost frame of a stack that was cut, named "[truncated]".
    KP_LOCATION_TRUNCATED = 4,
    // The bits from here up hold the kp_code_kind of a runtime's frame.
    KP_LOCATION_RUNTIME_SHIFT = 8,
};

// The kind of a frame. A runtime's frame has a module too, which names its offsets.
enum kp_code_kind {
    KP_CODE_NATIVE,
    KP_CODE_KERNEL,
    KP_CODE_PYTHON,
    KP_CODE_LUA,
    KP_CODE_JAVA,
};

// Such as "python"; NULL unless it is a runtime's.
const char *kp_code_kind_language(enum kp_code_kind kind);
// The reverse; KP_CODE_NATIVE for NULL and for any other word.
enum kp_code_kind kp_code_kind_of_language(const char *language);

// What an address meant at its moment: offset `address - bias` in `module`.
struct kp_location {
    struct kp_module *module; // NULL if nothing was mapped there
    uint64_t bias;
    uint32_t flags;
};

// The flags that make a location one of that kind.
static inline uint32_t kp_location_flags_of(enum kp_code_kind kind)
{
    return kind == KP_CODE_KERNEL ? KP_LOCATION_KERNEL
                                  : (uint32_t)kind << KP_LOCATION_RUNTIME_SHIFT;
}

static inline enum kp_code_kind kp_location_kind(struct kp_location location)
{
    return location.flags & KP_LOCATION_KERNEL
               ? KP_CODE_KERNEL
               : (enum kp_code_kind)(location.flags >> KP_LOCATION_RUNTIME_SHIFT);
}

// Whether it is that of a runtime's frame.
static inline bool kp_location_is_script(struct kp_location location)
{
    return location.flags >> KP_LOCATION_RUNTIME_SHIFT;
}

// These two are for stack/dictionary.h, whose kp_stacks_new makes a store.
struct kp_stacks *kp_stacks_create(const struct kp_dictionary_kind *kind);
void kp_stacks_destroy(struct kp_stacks *stacks);

void kp_stacks_release(struct kp_stacks *stacks);
size_t kp_stacks_bytes(const struct kp_stacks *stacks);
// Never 0, and never that of another store, even one that has been freed.
uint64_t kp_stacks_serial(const struct kp_stacks *stacks);

// The id of `location`, never 0. The store takes its own reference to the module.
uint32_t kp_stacks_location(struct kp_stacks *stacks, struct kp_location location);

// The id of the frame at that address, never 0.
uint32_t kp_stacks_add_frame(struct kp_stacks *stacks, uint32_t location, uint64_t ip);

// The same for many, and sooner. Their `caller` is not used.
void kp_stacks_add_frames(struct kp_stacks *stacks, const struct kp_stack_node *frames,
                          size_t count, uint32_t *ids);

// Start to fetch from memory what adding a frame, or extending a stack by one, will need.
void kp_stacks_expect_link(const struct kp_stacks *stacks, struct kp_stack_link link);
void kp_stacks_expect_frame(const struct kp_stacks *stacks, uint32_t location, uint64_t ip);

// The id of the stack in which `caller` goes on to one more frame. 0 is the empty stack.
uint32_t kp_stacks_push(struct kp_stacks *stacks, uint32_t caller, uint32_t location, uint64_t ip);
// The same for each of `frames` in turn, outermost first. `ids` gets the stack that each ends,
// and may be the same array.
void kp_stacks_extend(struct kp_stacks *stacks, uint32_t caller, const uint32_t *frames,
                      size_t count, uint32_t *ids);

// Packs the stacks, and frees the indexes that only adding needs. Adding more undoes that.
void kp_stacks_seal(struct kp_stacks *stacks);

// The store as kp_column_new_stack and kp_column_new_located take it, borrowed; and the reverse.
struct kp_dictionary *kp_stacks_dictionary(struct kp_stacks *stacks);
struct kp_stacks *kp_stacks_of(struct kp_dictionary *dictionary);

// Stack ids are below this, and a caller's is below its callee's.
uint32_t kp_stacks_count(const struct kp_stacks *stacks);
struct kp_stack_node kp_stacks_node(const struct kp_stacks *stacks, uint32_t stack);
struct kp_stack_link kp_stacks_link(const struct kp_stacks *stacks, uint32_t stack);
// For kp_link_at, which is quicker in a loop. Valid until the store is added to or sealed.
struct kp_stack_links kp_stacks_links(const struct kp_stacks *stacks);
// Frame ids are below this. There are far fewer frames than stacks, so what depends only on the
// address is best kept by frame.
uint32_t kp_stacks_frame_count(const struct kp_stacks *stacks);
// Its caller is 0. Frame 0 is that of the empty stack.
struct kp_stack_node kp_stacks_frame(const struct kp_stacks *stacks, uint32_t frame);
// Location ids are below this.
uint32_t kp_stacks_location_count(const struct kp_stacks *stacks);
// Location 0 is nowhere. The module is borrowed.
struct kp_location kp_stacks_get_location(const struct kp_stacks *stacks, uint32_t location);

// Whether any of its locations is that of a runtime's frame.
bool kp_stacks_has_scripts(const struct kp_stacks *stacks);

// Whether two stacks, of any stores, have the same addresses in the same modules.
bool kp_stacks_equal(const struct kp_stacks *stacks, uint32_t stack, const struct kp_stacks *others,
                     uint32_t other);

// Whether it keeps a file open that no process maps any longer, so that new rows should go
// elsewhere.
bool kp_stacks_is_outdated(const struct kp_stacks *stacks);

// Room for the symbolizer, which ends with the store. Zeroed at first.
struct kp_stacks_cache {
    void *object;
    size_t (*bytes)(const void *object);
    void (*release)(void *object);
};

struct kp_stacks_cache *kp_stacks_cache(struct kp_stacks *stacks);
