// A line for each edge: its source and its target, each as "1 FUNCTION OFFSET", and then how often
// it was mispredicted and how often it ran. The names and the edges are those of perf2bolt.
#include "base/map.h"
#include "formats/compiler_profiles.h"
#include "symbol/object/object.h"

#include <inttypes.h>

struct writer {
    struct kp_buffer *out;
    struct kp_map number_by_symbol;
};

static int compare_starts(const void *a, const void *b)
{
    return KP_COMPARE((*(const struct kp_symbol *const *)a)->start,
                      (*(const struct kp_symbol *const *)b)->start);
}

// BOLT tells local symbols of one name apart by numbering them in order of address.
static void number_locals(struct writer *writer, const struct kp_symtab *symtab)
{
    KP_VEC(const struct kp_symbol *) locals = {0};
    KP_VEC_EACH (symbol, &symtab->symbols) {
        if (symbol->binding == STB_LOCAL && !symbol->is_plt)
            KP_VEC_PUSH(&locals, symbol);
    }
    KP_VEC_SORT(&locals, compare_starts);
    KP_CLEANUP(kp_map_free) struct kp_map latest_by_name = {0};
    for (size_t i = 0; i < locals.count; i++) {
        const struct kp_symbol *symbol = locals.items[i];
        struct kp_map_entry *latest =
            kp_map_put(&latest_by_name, kp_hash_bytes(symbol->name, strlen(symbol->name)));
        const struct kp_symbol *before = latest->number ? locals.items[latest->number - 1] : NULL;
        uint64_t number = kp_map_put(&writer->number_by_symbol, (uintptr_t)before)->number;
        // A file and its debug file both list a symbol.
        kp_map_put(&writer->number_by_symbol, (uintptr_t)symbol)->number =
            number + (!before || before->start != symbol->start);
        latest->number = i + 1;
    }
    KP_VEC_FREE(&locals);
}

static void append_end(struct writer *writer, struct kp_edge_end end)
{
    struct kp_buffer *out = writer->out;
    if (!end.function) {
        kp_buffer_append_text(out, "0 [unknown] 0 ");
        return;
    }
    const struct kp_symbol *symbol = end.function->symbol;
    kp_buffer_append_text(out, "1 ");
    for (const char *at = symbol->name; *at && !(symbol->is_plt && *at == '@'); at++) {
        kp_buffer_append_text(out, *at == ' ' || *at == '\\' ? "\\" : "");
        kp_buffer_append(out, (unsigned char)*at < ' ' ? "?" : at, 1);
    }
    const struct kp_map_entry *local = kp_map_find(&writer->number_by_symbol, (uintptr_t)symbol);
    if (local)
        kp_buffer_printf(out, "/%" PRIu64, local->number);
    kp_buffer_printf(out, "%s %" PRIx64 " ", symbol->is_plt ? "@PLT" : "",
                     end.vaddr - symbol->start);
}

static void append_edge(struct writer *writer, struct kp_edge edge)
{
    append_end(writer, edge.from);
    append_end(writer, edge.to);
    kp_buffer_printf(writer->out, "%" PRIu64 " %" PRIu64 "\n", edge.mispredicted, edge.count);
}

static bool is_return(struct kp_edge_end source)
{
    const struct kp_profiled_function *function = source.function;
    size_t index = function ? kp_profiled_function_find(function, source.vaddr) : 0;
    return function && index < function->instructions.count &&
           function->instructions.items[index].flow == KP_FLOW_RETURN;
}

static bool is_destination(const struct kp_profiled_function *function, uint64_t vaddr)
{
    KP_VEC_EACH (instruction, &function->instructions) {
        if (instruction->destination == vaddr)
            return true;
    }
    return false;
}

static void append_fall_throughs(struct writer *writer, struct kp_profiled_function *function)
{
    const struct kp_instruction *all = function->instructions.items;
    for (size_t i = 1; i < function->instructions.count; i++) {
        uint64_t count = function->counts[i - 1].fall_throughs;
        // To BOLT, a conditional jump and a direct one after it end the same block.
        if (count && function->counts[i].starts_block &&
            !(all[i].flow == KP_FLOW_JUMP && all[i].destination &&
              all[i - 1].flow == KP_FLOW_BRANCH && !is_destination(function, all[i].address)))
            append_edge(writer, (struct kp_edge){{function, all[i - 1].address},
                                                 {function, all[i].address},
                                                 .count = count});
    }
}

void kp_export_bolt(struct kp_output *output, const struct kp_branch_profile *profile)
{
    struct writer writer = {.out = &output->pending};
    number_locals(&writer, kp_module_symtab(profile->binary));
    KP_VEC_EACH (edge, &profile->edges) {
        if (!is_return(edge->from))
            append_edge(&writer, *edge);
        kp_output_drain(output);
    }
    KP_VEC_EACH (function, &profile->functions) {
        append_fall_throughs(&writer, *function);
        kp_output_drain(output);
    }
    kp_map_free(&writer.number_by_symbol);
}
