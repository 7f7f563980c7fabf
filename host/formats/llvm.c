// The text form of LLVM's sample profiles, with the counts that llvm-profgen gives:
//
//     FUNCTION:TOTAL:CALLS
//      LINE[.DISCRIMINATOR]: COUNT [CALLEE:COUNT]...
//      LINE[.DISCRIMINATOR]: INLINED_FUNCTION:TOTAL
//       ...
//
// A line is counted from its function's first. Its count is that of its most frequent instruction,
// and a total adds up the counts of all bytes of code.
#include "base/map.h"
#include "formats/compiler_profiles.h"
#include "symbol/dwarf/source.h"
#include "symbol/dwarf/types.h"
#include "symbol/object/object.h"
#include "table/encoder.h"

#include <inttypes.h>

#define MAX_PARTS 64

// In the order in which they are written.
enum kind {
    LINE,
    CALLEE,
    FUNCTION
};

struct key {
    uint64_t parent; // a node's id, which is its index plus 1; or 0
    uint64_t site;   // a line, and in the low half its discriminator
    uint64_t kind;
    uint64_t name;
};

struct node {
    struct key key;
    uint32_t id;
    uint64_t count;
    uint64_t calls; // to a function, or from a line
};

struct tree {
    struct kp_source_index *source;
    struct kp_strings *names;
    struct kp_encoder ids;
    struct kp_map parts_with_lines; // by their start
    KP_VEC(struct node) nodes;
};

// The result moves at the next call.
static struct node *child(struct tree *tree, uint32_t parent, enum kind kind, uint64_t site,
                          const char *name)
{
    struct key key = {parent, site, kind, kp_strings_intern_text(tree->names, name)};
    uint32_t index = kp_encoder_code(&tree->ids, &key);
    if (index >= tree->nodes.count)
        KP_VEC_PUSH(&tree->nodes, (struct node){key, .id = index + 1});
    return &tree->nodes.items[index];
}

// LLVM packs a base discriminator and then a duplication factor into DWARF's one, each in 1, 7 or
// 14 bits: see DILocation::decodeDiscriminator. This takes the next of them.
static uint32_t take_component(uint32_t *packed)
{
    uint32_t bits = *packed;
    *packed >>= bits & 1 ? 1 : bits & 0x40 ? 14 : 7;
    return bits & 1 ? 0 : (bits >> 1 & 0x1f) | (bits & 0x40 ? bits >> 2 & 0xfe0 : 0);
}

// Adds `bytes` to the totals of the functions at an address, and gives the node of its line; NULL
// if it has none. `copies` gets how many turns of an unrolled or vectorized loop it stands for.
static struct node *line_at(struct tree *tree, uint64_t vaddr, uint64_t bytes, uint32_t *copies)
{
    struct kp_source_site sites[KP_MAX_INLINE_FRAMES];
    uint32_t parent = 0;
    uint64_t site = 0;
    for (size_t i = kp_source_index_sites(tree->source, vaddr, sites); i-- > 0;) {
        struct node *function = child(tree, parent, FUNCTION, site, sites[i].symbol);
        function->count += bytes;
        parent = function->id;
        uint32_t packed = sites[i].discriminator;
        site = (uint64_t)(uint16_t)(sites[i].line - sites[i].function_line) << 32 |
               take_component(&packed);
        *copies = take_component(&packed);
    }
    return parent ? child(tree, parent, LINE, site, "") : NULL;
}

static bool has_run(const struct kp_profiled_function *function)
{
    for (size_t i = 0; i < function->instructions.count; i++) {
        if (function->counts[i].runs)
            return true;
    }
    return false;
}

// The lines that never ran get a 0, which tells the compiler that they are cold.
static void add_lines(struct tree *tree, const struct kp_profiled_function *function)
{
    if (!has_run(function))
        return;
    kp_map_put(&tree->parts_with_lines, function->symbol->start);
    for (size_t i = 0; i < function->instructions.count; i++) {
        const struct kp_instruction *instruction = &function->instructions.items[i];
        uint64_t runs = function->counts[i].runs;
        uint32_t copies;
        struct node *line = line_at(tree, instruction->address, runs * instruction->size, &copies);
        if (line)
            line->count = KP_MAX(line->count, runs * KP_MAX(copies, 1));
    }
}

// So do those of its other parts, such as FUNCTION.cold, that no sampled branch entered. These are
// not decoded: all bytes of an instruction have its line.
static void add_idle_parts(struct tree *tree, const struct kp_profiled_function *function)
{
    if (!has_run(function))
        return;
    struct kp_code_range parts[MAX_PARTS];
    size_t count = kp_source_index_parts(tree->source, function->symbol->start, parts, MAX_PARTS);
    for (const struct kp_code_range *part = parts; part < parts + count; part++) {
        if (kp_map_find(&tree->parts_with_lines, part->start) ||
            part->end - part->start > KP_LARGEST_FUNCTION)
            continue;
        kp_map_put(&tree->parts_with_lines, part->start);
        uint32_t copies;
        for (uint64_t vaddr = part->start; vaddr < part->end; vaddr++)
            line_at(tree, vaddr, 0, &copies);
    }
}

static void add_call(struct tree *tree, const struct kp_edge *edge)
{
    const struct kp_symbol *symbol = edge->to.function ? edge->to.function->symbol : NULL;
    if (!symbol || edge->to.vaddr != symbol->start || strstr(symbol->name, ".cold"))
        return;
    struct kp_source_site sites[KP_MAX_INLINE_FRAMES];
    size_t count = kp_source_index_sites(tree->source, symbol->start, sites);
    if (count == 0)
        return;
    const char *callee = sites[count - 1].symbol;
    child(tree, 0, FUNCTION, 0, callee)->calls += edge->count;
    uint32_t copies;
    struct node *line = edge->from.function ? line_at(tree, edge->from.vaddr, 0, &copies) : NULL;
    if (line) {
        line->calls += edge->count;
        child(tree, line->id, CALLEE, 0, callee)->count += edge->count;
    }
}

static int compare_nodes(const void *first, const void *second)
{
    const struct node *a = first, *b = second;
    return a->key.parent != b->key.parent ? KP_COMPARE(a->key.parent, b->key.parent)
           : a->key.kind != b->key.kind   ? KP_COMPARE(a->key.kind, b->key.kind)
           : a->key.site != b->key.site   ? KP_COMPARE(a->key.site, b->key.site)
           : a->count != b->count         ? KP_COMPARE(b->count, a->count)
                                          : KP_COMPARE(a->id, b->id);
}

static void append_name(struct kp_buffer *out, const struct tree *tree, const struct node *node)
{
    for (const char *at = kp_strings_get(tree->names, (uint32_t)node->key.name).bytes; *at; at++)
        kp_buffer_append(out, (unsigned char)*at < ' ' ? "?" : at, 1);
    kp_buffer_printf(out, ":%" PRIu64, node->count);
}

// The nodes are sorted by now. Each one starts with what sets it apart from the one before.
static void append_children(struct kp_output *output, const struct tree *tree, uint32_t parent,
                            int depth)
{
    struct kp_buffer *out = &output->pending;
    const struct node *nodes = tree->nodes.items;
    size_t first =
        parent ? kp_count_up_to(nodes, tree->nodes.count, sizeof(*nodes), parent - 1) : 0;
    for (size_t i = first; i < tree->nodes.count && nodes[i].key.parent == parent; i++) {
        const struct node *node = &nodes[i];
        if (node->key.kind == CALLEE) {
            kp_buffer_append_text(out, " ");
        } else if (parent) {
            kp_buffer_printf(out, "\n%*s%" PRIu64, depth, "", node->key.site >> 32);
            if ((uint32_t)node->key.site)
                kp_buffer_printf(out, ".%" PRIu32, (uint32_t)node->key.site);
            kp_buffer_append_text(out, ": ");
        }
        // A line ran at least as often as it called. llvm-profgen leaves inlined ones as they are.
        if (node->key.kind == LINE)
            kp_buffer_printf(out, "%" PRIu64, KP_MAX(node->count, depth == 1 ? node->calls : 0));
        else
            append_name(out, tree, node);
        if (!parent)
            kp_buffer_printf(out, ":%" PRIu64, node->calls);
        append_children(output, tree, node->id, depth + 1);
        kp_buffer_append_text(out, parent ? "" : "\n");
        kp_output_drain(output);
    }
}

bool kp_export_llvm(struct kp_output *output, const struct kp_branch_profile *profile,
                    struct kp_error *err)
{
    struct kp_types *dwarf = kp_module_types(profile->binary);
    struct tree tree = {dwarf ? kp_dwarf_index(dwarf) : NULL, kp_strings_new(), .ids.key_words = 4};
    if (tree.source) {
        KP_VEC_EACH (function, &profile->functions)
            add_lines(&tree, *function);
        KP_VEC_EACH (function, &profile->functions)
            add_idle_parts(&tree, *function);
        KP_VEC_EACH (edge, &profile->edges)
            add_call(&tree, edge);
    }
    KP_VEC_SORT(&tree.nodes, compare_nodes);
    append_children(output, &tree, 0, 0);
    bool is_empty = tree.nodes.count == 0;
    kp_strings_release(tree.names);
    kp_encoder_free(&tree.ids);
    kp_map_free(&tree.parts_with_lines);
    KP_VEC_FREE(&tree.nodes);
    if (!is_empty)
        return true;
    kp_fail(err, KP_ERROR_NOT_FOUND, "%s has no source lines for the code that ran",
            kp_module_path(profile->binary));
    return kp_error_advise(err,
                           "build it with -g -fdebug-info-for-profiling, and profile it again");
}
