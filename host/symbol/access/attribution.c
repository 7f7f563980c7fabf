#include "symbol/access/attribution.h"

#include "symbol/access/flow.h"
#include "symbol/dwarf/types.h"
#include "symbol/kind.h"
#include "symbol/names.h"
#include "symbol/object/object.h"

struct site {
    struct kp_operand operand;
    const struct kp_attribution *attribution; // NULL until asked for
};

// What is known of one module.
struct accesses {
    struct kp_module *module;
    struct kp_types *types;
    KP_VEC(struct kp_code_range) analysed;
    KP_VEC(struct site) sites;
    struct kp_map site_by_vaddr; // from 1
    struct kp_map results;       // types, by the addresses that calls return to
    struct kp_map attributions;  // by what they were made from
};

const char *kp_untyped_reason(enum kp_untyped untyped)
{
    static const char *const REASONS[KP_UNTYPED_REASONS] = {
        [KP_UNTYPED_NO_INSTRUCTION] = "instruction unknown",
        [KP_UNTYPED_NO_DWARF] = "no debug information",
        [KP_UNTYPED_NO_CODE] = "code not readable",
        [KP_UNTYPED_NO_ACCESS] = "instruction accesses no memory",
        [KP_UNTYPED_REGISTER] = "pointer of unknown type",
        [KP_UNTYPED_VOID] = "void or opaque pointer",
        [KP_UNTYPED_FRAME] = "stack slot without a variable",
        [KP_UNTYPED_NO_FIELD] = "fits no field",
        [KP_UNTYPED_MISMATCH] = "address contradicts instruction",
    };
    return REASONS[untyped];
}

static const struct kp_attribution *unknown(enum kp_untyped untyped)
{
    static struct kp_attribution all[KP_UNTYPED_REASONS];
    all[untyped].untyped = untyped;
    return &all[untyped];
}

static void release(void *object)
{
    struct accesses *accesses = object;
    for (struct kp_map_entry *entry = NULL; (entry = kp_map_next(&accesses->attributions, entry));)
        free(entry->pointer);
    kp_map_free(&accesses->attributions);
    kp_map_free(&accesses->results);
    kp_map_free(&accesses->site_by_vaddr);
    KP_VEC_FREE(&accesses->sites);
    KP_VEC_FREE(&accesses->analysed);
    free(accesses);
}

// NULL without DWARF.
static struct accesses *accesses_of(struct kp_module *module)
{
    struct kp_types *types = kp_module_types(module);
    if (!types)
        return NULL;
    struct kp_module_slot *slot = kp_module_accesses(module);
    if (!slot->object) {
        struct accesses fresh = {.module = module, .types = types};
        *slot = (struct kp_module_slot){kp_memdup(&fresh, sizeof fresh), release};
    }
    return slot->object;
}

static enum kp_untyped describe(struct kp_types *types, const struct kp_operand *operand,
                                struct kp_attribution *result)
{
    const struct kp_ctype *bare = kp_types_bare(types, operand->type);
    if (!bare->size)
        return operand->base == KP_CONTENT_POINTER ? KP_UNTYPED_VOID
               : operand->base == KP_CONTENT_FRAME ? KP_UNTYPED_FRAME
                                                   : KP_UNTYPED_REGISTER;
    result->is_record = kp_ctype_is_record(bare);
    // A pointer to a scalar that is used at another size was cast. Vectors take several at once.
    uint64_t size = operand->reach.size;
    bool is_cast =
        !result->is_record && !operand->variable &&
        (operand->reach.offset || (size != bare->size && (size < 16 || bare->size == 1)));
    KP_AUTO_BUFFER struct kp_buffer path = {0};
    if (is_cast || !kp_layout_find(types, operand->type, operand->reach, &path, NULL))
        return KP_UNTYPED_NO_FIELD;
    result->type = operand->type;
    result->type_name = kp_types_spell(types, operand->type);
    result->offset = operand->reach.stride ? -1 : operand->reach.offset;
    result->alignment = (uint32_t)kp_layout_alignment(types, operand->type);
    if (result->is_record) {
        const char *name = kp_types_get(types, operand->type)->name;
        name = name[0] ? name : operand->variable ? operand->variable : "(anonymous)";
        KP_AUTO_FREE char *field = kp_format("%s%s", name, path.size ? path.bytes : "");
        result->field = kp_string_pool_intern(&types->strings, field, strlen(field));
    }
    return KP_TYPED;
}

static const struct kp_attribution *attribute(struct accesses *accesses,
                                              const struct kp_operand *operand)
{
    uint64_t key = kp_hash_add(kp_hash_u64(operand->type), (uint64_t)operand->reach.offset);
    key = kp_hash_add(kp_hash_add(key, operand->reach.stride), (uintptr_t)operand->variable);
    key = kp_hash_add(key, operand->reach.size << 8 | operand->base << 1 | operand->is_call);
    struct kp_attribution *result = kp_map_get(&accesses->attributions, key);
    if (!result) {
        result = kp_map_put(&accesses->attributions, key)->pointer = KP_NEW(struct kp_attribution);
        result->module = accesses->module;
        result->size = (uint8_t)operand->reach.size;
        result->is_call = operand->is_call;
        result->untyped = describe(accesses->types, operand, result);
    }
    return result;
}

static void add_site(uint64_t vaddr, const struct kp_operand *operand, void *context)
{
    struct accesses *accesses = context;
    KP_VEC_PUSH(&accesses->sites, (struct site){*operand, NULL});
    kp_map_put(&accesses->site_by_vaddr, vaddr)->number = accesses->sites.count;
}

// A constructor sees its base class first, so the largest type is the object's.
static void add_result(uint64_t vaddr, kp_type_id type, void *context)
{
    struct accesses *accesses = context;
    struct kp_map_entry *entry = kp_map_put(&accesses->results, vaddr);
    if (kp_types_bare(accesses->types, type)->size >
        kp_types_bare(accesses->types, entry->number)->size)
        entry->number = type;
}

static enum kp_untyped analyse_around(struct accesses *accesses, uint64_t vaddr)
{
    KP_VEC_EACH (range, &accesses->analysed) {
        if (vaddr >= range->start && vaddr < range->end)
            return KP_TYPED;
    }
    KP_CLEANUP(kp_function_code_free) struct kp_function_code code = {0};
    if (!kp_function_code_read(&code, accesses->module, vaddr))
        return code.function.scopes.count ? KP_UNTYPED_NO_CODE : KP_UNTYPED_NO_DWARF;
    kp_flow_analyse(&code, &(struct kp_flow_visitor){add_site, add_result, accesses});
    for (uint32_t i = 0; i < code.function.scopes.items[0].range_count; i++)
        KP_VEC_PUSH(&accesses->analysed, code.function.ranges.items[i]);
    return KP_TYPED;
}

const struct kp_attribution *kp_attribute_instruction(struct kp_module *module, uint64_t offset)
{
    struct accesses *accesses = accesses_of(module);
    uint64_t vaddr;
    if (!accesses || !kp_module_vaddr(module, offset, &vaddr))
        return unknown(KP_UNTYPED_NO_DWARF);
    enum kp_untyped untyped =
        kp_map_find(&accesses->site_by_vaddr, vaddr) ? KP_TYPED : analyse_around(accesses, vaddr);
    const struct kp_map_entry *entry = kp_map_find(&accesses->site_by_vaddr, vaddr);
    if (!entry)
        return unknown(untyped ? untyped : KP_UNTYPED_NO_ACCESS);
    struct site *site = &accesses->sites.items[entry->number - 1];
    if (!site->attribution)
        site->attribution = attribute(accesses, &site->operand);
    return site->attribution;
}

const struct kp_attribution *kp_attribute_global(struct kp_module *module, uint64_t offset,
                                                 uint8_t size)
{
    // The symbol table is quicker to say no.
    struct accesses *accesses =
        kp_module_data_symbol(module, offset, NULL) ? accesses_of(module) : NULL;
    uint64_t vaddr;
    struct kp_global global;
    if (!accesses || !kp_module_vaddr(module, offset, &vaddr) ||
        !kp_dwarf_global(accesses->types, vaddr, &global))
        return unknown(KP_UNTYPED_NO_DWARF);
    struct kp_operand operand = {.type = kp_types_canonical(accesses->types, global.type),
                                 .reach = {(int64_t)(vaddr - global.vaddr), 0, size},
                                 .variable = global.name};
    kp_layout_enter_items(accesses->types, &operand.type, &operand.reach);
    return attribute(accesses, &operand);
}

const struct kp_attribution *kp_attribute_allocation(struct kp_module *module, uint64_t offset,
                                                     uint64_t bytes, uint64_t within, uint8_t size)
{
    struct accesses *accesses = accesses_of(module);
    uint64_t vaddr;
    if (!accesses || !kp_module_vaddr(module, offset - 1, &vaddr))
        return unknown(KP_UNTYPED_NO_DWARF);
    if (!kp_map_find(&accesses->results, vaddr + 1)) {
        analyse_around(accesses, vaddr);
        kp_map_put(&accesses->results, vaddr + 1);
    }
    kp_type_id type = kp_map_find(&accesses->results, vaddr + 1)->number;
    uint64_t item = kp_types_bare(accesses->types, type)->size;
    if (!item || bytes < item)
        return unknown(KP_UNTYPED_REGISTER);
    // An array, unless the type has a flexible end. Anything else is a header with more behind it.
    struct kp_operand operand = {.base = KP_CONTENT_POINTER,
                                 .type = type,
                                 .reach = {(int64_t)within, bytes % item ? 0 : item, size}};
    kp_layout_enter_items(accesses->types, &operand.type, &operand.reach);
    operand.reach.stride = 0;
    return attribute(accesses, &operand);
}
