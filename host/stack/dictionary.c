#include "stack/dictionary.h"

#include "stack/import.h"
#include "stack/symbolizer.h"

static struct kp_dictionary *create(void)
{
    return kp_stacks_dictionary(kp_stacks_new());
}

static void destroy(struct kp_dictionary *dictionary)
{
    kp_stacks_destroy(kp_stacks_of(dictionary));
}

static size_t bytes(const struct kp_dictionary *dictionary)
{
    return kp_stacks_bytes(kp_stacks_of((struct kp_dictionary *)dictionary));
}

static bool is_outdated(const struct kp_dictionary *dictionary)
{
    return kp_stacks_is_outdated(kp_stacks_of((struct kp_dictionary *)dictionary));
}

static void seal(struct kp_dictionary *dictionary)
{
    kp_stacks_seal(kp_stacks_of(dictionary));
}

static uint32_t import_location(struct kp_dictionary *to, struct kp_dictionary *from, uint32_t id)
{
    return kp_stacks_import_location(kp_stacks_of(to), kp_stacks_of(from), id);
}

static uint32_t import_stack(struct kp_dictionary *to, struct kp_dictionary *from, uint32_t id)
{
    return kp_stacks_import(kp_stacks_of(to), kp_stacks_of(from), id);
}

struct kp_stacks *kp_stacks_new(void)
{
    static const struct kp_dictionary_kind kind = {
        .create = create,
        .destroy = destroy,
        .bytes = bytes,
        .seal = seal,
        .is_outdated = is_outdated,
        .import_location = import_location,
        .import_stack = import_stack,
        .derived_names = kp_derived_names,
        .derive = kp_derive_column,
        .derive_jointly = kp_derive_jointly,
    };
    return kp_stacks_create(&kind);
}
