#include "perf/branches/profile.h"

#include "base/map.h"
#include "perf/branches/filter.h"
#include "perf/branches/reader.h"
#include "symbol/loader/modules.h"
#include "symbol/names.h"
#include "symbol/object/object.h"
#include "table/encoder.h"

struct builder {
    struct kp_branch_profile *profile;
    const struct kp_profile_request *request;
    struct kp_branch_reader reader;
    kp_branch_tallies tallies;
    struct kp_map binary_by_module;
    struct kp_map binary_by_identity;
    struct kp_map function_by_symbol;
    struct kp_encoder edge_codes;
    struct kp_error *err;
    bool has_failed;
};

static void free_builder(struct builder *builder)
{
    kp_branch_reader_free(&builder->reader);
    KP_VEC_FREE(&builder->tallies);
    kp_map_free(&builder->binary_by_module);
    kp_map_free(&builder->binary_by_identity);
    kp_map_free(&builder->function_by_symbol);
    kp_encoder_free(&builder->edge_codes);
}

// One module for each build of a program or library, however many recordings it came from. NULL for
// the kernel's code and a JIT's.
static struct kp_module *binary_at(struct builder *builder, struct kp_location location)
{
    if (!location.module || kp_location_kind(location) != KP_CODE_NATIVE ||
        kp_module_is_jit(location.module))
        return NULL;
    struct kp_map_entry *known = kp_map_put(&builder->binary_by_module, (uintptr_t)location.module);
    if (!known->pointer) {
        struct kp_module *file = kp_modules_file_of(builder->profile->files, location.module);
        struct kp_module *module = file ? file : location.module;
        const char *build_id = kp_module_build_id(module);
        const char *identity = build_id ? build_id : kp_module_path(module);
        struct kp_map_entry *first =
            kp_map_put(&builder->binary_by_identity, kp_hash_bytes(identity, strlen(identity)));
        known->pointer = first->pointer = first->pointer ? first->pointer : module;
    }
    return known->pointer;
}

static bool is_named(struct kp_module *module, const char *name)
{
    KP_AUTO_FREE char *path = realpath(name, NULL);
    return strcmp(kp_module_name(module, 0), name) == 0 ||
           strcmp(kp_module_path(module), path ? path : name) == 0;
}

static bool is_program(struct kp_module *module)
{
    const char *name = kp_module_name(module, 0), *extension = strstr(name, ".so");
    return name[0] != '[' && !(extension && (!extension[3] || extension[3] == '.'));
}

static bool choose_binary(struct builder *builder)
{
    const char *name = builder->request->binary;
    const struct kp_stacks *stacks = kp_stacks_of(builder->reader.from_locations);
    KP_CLEANUP(kp_map_free) struct kp_map counts = {0};
    KP_VEC_EACH (tally, &builder->tallies) {
        struct kp_location location = kp_stacks_get_location(stacks, tally->branch.from.location);
        kp_map_put(&counts, (uintptr_t)binary_at(builder, location))->number += tally->count;
    }
    struct kp_module *best = NULL;
    uint64_t best_rank = 0;
    for (struct kp_map_entry *each = NULL;
         (each = kp_map_next(&builder->binary_by_identity, each));) {
        struct kp_module *module = each->pointer;
        uint64_t rank = kp_map_put(&counts, (uintptr_t)module)->number;
        rank |= (uint64_t)is_program(module) << 63;
        if (rank > best_rank && (!name || is_named(module, name))) {
            best = module;
            best_rank = rank;
        }
    }
    builder->profile->binary = best;
    if (!best) {
        kp_fail(builder->err, KP_ERROR_USAGE, "none of these branches is in %s",
                name ? name : "a program or a library");
        return kp_error_advise(builder->err,
                               "`kperf-lua branches --by module` shows where they are");
    }
    if (kp_module_elf(best))
        return true;
    kp_fail(builder->err, KP_ERROR_NOT_FOUND, "cannot find the build of %s that was profiled",
            kp_module_path(best));
    return kp_error_advise(builder->err, "give the directory that has it as `symbols`");
}

size_t kp_profiled_function_find(const struct kp_profiled_function *function, uint64_t vaddr)
{
    const kp_instructions *all = &function->instructions;
    size_t before = kp_count_up_to(all->items, all->count, sizeof(*all->items), vaddr);
    return before && all->items[before - 1].address == vaddr ? before - 1 : all->count;
}

static void find_blocks(struct kp_profiled_function *function)
{
    // The one more takes what is said of addresses that have no instruction.
    function->counts = kp_alloc(function->instructions.count + 1, sizeof(*function->counts));
    for (size_t i = 0; i < function->instructions.count; i++) {
        const struct kp_instruction *instruction = &function->instructions.items[i];
        bool jumps = instruction->flow == KP_FLOW_JUMP || instruction->flow == KP_FLOW_BRANCH;
        if (jumps || instruction->flow == KP_FLOW_RETURN)
            function->counts[i + 1].starts_block = true;
        if (jumps)
            function->counts[kp_profiled_function_find(function, instruction->destination)]
                .starts_block = true;
    }
}

// NULL if its code can't be read.
static struct kp_profiled_function *decode(struct builder *builder, struct kp_module *module,
                                           const struct kp_symbol *symbol, uint64_t offset)
{
    KP_AUTO_FREE char *code = kp_alloc(symbol->size, 1);
    Elf *elf = kp_module_elf(module);
    GElf_Ehdr header;
    if (!elf || !gelf_getehdr(elf, &header) || !kp_module_read(module, offset, code, symbol->size))
        return NULL;
    struct kp_profiled_function *function = KP_NEW(struct kp_profiled_function);
    *function = (struct kp_profiled_function){module, symbol, .offset = offset};
    KP_VEC_PUSH(&builder->profile->functions, function);
    builder->has_failed |= !kp_instructions_decode(&function->instructions, header.e_machine, code,
                                                   symbol->size, symbol->start, builder->err);
    find_blocks(function);
    return function;
}

static struct kp_edge_end end_at(struct builder *builder, struct kp_dictionary *locations,
                                 struct kp_stack_node address)
{
    struct kp_location location = kp_stacks_get_location(kp_stacks_of(locations), address.location);
    struct kp_module *module = binary_at(builder, location);
    bool is_wanted = builder->request->of_all_binaries || module == builder->profile->binary;
    struct kp_symtab *symtab = module && is_wanted ? kp_module_symtab(module) : NULL;
    uint64_t offset = address.ip - location.bias, vaddr;
    if (!symtab || !kp_module_vaddr(module, offset, &vaddr))
        return (struct kp_edge_end){0};
    const struct kp_symbol *symbol = kp_symtab_at(symtab, vaddr, false);
    if (!symbol || vaddr - symbol->start >= symbol->size || symbol->size > KP_LARGEST_FUNCTION)
        return (struct kp_edge_end){0};
    struct kp_map_entry *known = kp_map_put(&builder->function_by_symbol, (uintptr_t)symbol);
    if (!known->pointer)
        known->pointer = decode(builder, module, symbol, offset - (vaddr - symbol->start));
    return (struct kp_edge_end){known->pointer, known->pointer ? vaddr : 0};
}

// One that begins after a call, and was entered from another function, is where that call returned.
static void add_run(struct kp_profiled_function *function, size_t first, size_t last,
                    uint64_t count, bool is_from_outside)
{
    if (first > last || last >= function->instructions.count)
        return;
    for (size_t i = first; i < last; i++) {
        enum kp_flow flow = function->instructions.items[i].flow;
        if (flow == KP_FLOW_JUMP || flow == KP_FLOW_RETURN)
            return;
    }
    if (is_from_outside && first && function->instructions.items[first - 1].flow == KP_FLOW_CALL)
        function->counts[first - 1].fall_throughs += count;
    for (size_t i = first; i <= last; i++) {
        function->counts[i].runs += count;
        function->counts[i].fall_throughs += i < last ? count : 0;
    }
}

static void add_run_from(struct kp_edge_end start, uint64_t count, bool is_from_outside)
{
    const kp_instructions *all = &start.function->instructions;
    size_t first = kp_profiled_function_find(start.function, start.vaddr), last = first;
    while (last + 1 < all->count && all->items[last].flow == KP_FLOW_NEXT)
        last++;
    add_run(start.function, first, last, count, is_from_outside);
}

static void add_edge(struct builder *builder, struct kp_edge edge)
{
    struct kp_branch_profile *profile = builder->profile;
    const uint64_t key[] = {(uintptr_t)edge.from.function, edge.from.vaddr,
                            (uintptr_t)edge.to.function, edge.to.vaddr};
    uint32_t code = kp_encoder_code(&builder->edge_codes, key);
    if (code >= profile->edges.count)
        KP_VEC_PUSH(&profile->edges, (struct kp_edge){.from = edge.from, .to = edge.to});
    profile->edges.items[code].count += edge.count;
    profile->edges.items[code].mispredicted += edge.mispredicted;
}

static void add_tally(struct builder *builder, const struct kp_branch_tally *tally)
{
    const struct kp_branch *branch = &tally->branch;
    struct kp_edge_end from = end_at(builder, builder->reader.from_locations, branch->from);
    struct kp_edge_end to = end_at(builder, builder->reader.to_locations, branch->to);
    if (!branch->lacks_target && (from.function || to.function))
        add_edge(builder, (struct kp_edge){from, to, tally->count, tally->mispredicted});
    if (builder->reader.is_spe && to.function)
        add_run_from(to, tally->count, from.function != to.function);
    struct kp_profiled_function *function = from.function;
    if (!function) {
        builder->profile->without_code += tally->count;
        return;
    }
    size_t source = kp_profiled_function_find(function, from.vaddr);
    uint64_t start = from.vaddr - (branch->from.ip - branch->previous_target);
    uint64_t entered_from = from.vaddr - (branch->from.ip - branch->previous_source);
    if (branch->previous_target)
        add_run(function, kp_profiled_function_find(function, start), source, tally->count,
                branch->previous_source &&
                    entered_from - function->symbol->start >= function->symbol->size);
    // The code alone does not say where a jump through a table goes.
    if (to.function == function && source < function->instructions.count &&
        function->instructions.items[source].flow == KP_FLOW_JUMP)
        function->counts[kp_profiled_function_find(function, to.vaddr)].starts_block = true;
}

static bool check_targets(const kp_branch_tallies *tallies, struct kp_error *err)
{
    KP_VEC_EACH (tally, tallies) {
        if (!tally->branch.lacks_target)
            return true;
    }
    kp_fail(err, KP_ERROR_NOT_FOUND,
            "cannot tell which code ran: none of these records has its branch's target");
    return kp_error_advise(err, "record on a CPU whose SPE gives targets, or with LBR or BRBE");
}

bool kp_branch_profile_build(struct kp_branch_profile *profile, const struct kp_table *table,
                             const struct kp_profile_request *request, struct kp_error *err)
{
    KP_CLEANUP(free_builder)
    struct builder builder = {profile, request, .edge_codes.key_words = 4, .err = err};
    if (!kp_branch_reader_init(&builder.reader, table, err))
        return false;
    const char *filter = kp_table_stat_text(table, "branch_filter");
    if (!kp_branch_filter_keeps_all(filter)) {
        kp_fail(err, KP_ERROR_USAGE,
                "cannot tell which code ran: the branch filter \"%s\" left branches out", filter);
        return kp_error_advise(err, "record with the filter \"any\"");
    }
    profile->files = kp_modules_new_recorded();
    if (request->directory && !kp_modules_search(profile->files, request->directory, err))
        return false;
    builder.tallies = kp_branch_reader_tally(&builder.reader, kp_table_counts(table), true);
    if (!request->of_all_binaries &&
        !(choose_binary(&builder) && check_targets(&builder.tallies, err)))
        return false;
    for (size_t i = 0; i < builder.tallies.count && !builder.has_failed; i++)
        add_tally(&builder, &builder.tallies.items[i]);
    if (builder.has_failed || !profile->binary || profile->functions.count)
        return !builder.has_failed;
    kp_fail(err, KP_ERROR_NOT_FOUND, "%s has no symbols for the code that ran",
            kp_module_path(profile->binary));
    return kp_error_advise(err, "profile it unstripped, or install its debug file");
}

void kp_branch_profile_free(struct kp_branch_profile *profile)
{
    KP_VEC_EACH (function, &profile->functions) {
        KP_VEC_FREE(&(*function)->instructions);
        free((*function)->counts);
        free(*function);
    }
    KP_VEC_FREE(&profile->functions);
    KP_VEC_FREE(&profile->edges);
    if (profile->files)
        kp_modules_free(profile->files);
}
