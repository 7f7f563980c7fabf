#include "base/text.h"
#include "formats/formats.h"
#include "stack/call_tree.h"
#include "stack/symbolizer.h"

// The format has no escapes, so a semicolon, as in a Java or Rust type, becomes a colon.
static void append_frame(struct kp_buffer *out, struct kp_string name, bool first)
{
    kp_buffer_append_text(out, first ? "" : ";");
    size_t start = out->size;
    kp_text_printable(out, name.bytes, name.size);
    for (char *at = out->bytes + start; (at = strchr(at, ';'));)
        *at = ':';
}

void kp_fold_stack(struct kp_buffer *out, struct kp_dictionary *dictionary, uint32_t stack)
{
    struct kp_stacks *stacks = kp_stacks_of(dictionary);
    struct kp_symbolizer *symbolizer = kp_stacks_symbolizer(stacks);
    KP_VEC(uint32_t) funcs = {0};
    while (stack) {
        struct kp_stack_node node = kp_stacks_node(stacks, stack);
        KP_VEC_PUSH(&funcs, kp_symbolizer_names(symbolizer, node.location, node.ip).func);
        stack = node.caller;
    }
    for (size_t i = funcs.count; i-- > 0;)
        append_frame(out, kp_strings_get(kp_symbolizer_strings(symbolizer), funcs.items[i]),
                     i + 1 == funcs.count);
    KP_VEC_FREE(&funcs);
}

bool kp_export_folded(struct kp_output *output, const struct kp_table *table,
                      const struct kp_column *counts, struct kp_error *err)
{
    struct kp_call_tree_options options = {.by_func = true, .counts = counts};
    KP_AUTO_CALL_TREE struct kp_call_tree tree = {0};
    if (!kp_call_tree_build(&tree, table, options, err))
        return false;

    KP_AUTO_FREE uint32_t *walk = kp_call_tree_walk(&tree);
    KP_AUTO_FREE size_t *line_sizes = kp_alloc(tree.calls.count, sizeof(*line_sizes)); // by depth
    KP_AUTO_BUFFER struct kp_buffer line = {0};
    for (size_t i = 1; i < tree.calls.count && kp_output_drain(output); i++) {
        const struct kp_call *call = &tree.calls.items[walk[i]];
        line.size = line_sizes[call->depth - 1];
        append_frame(&line, kp_strings_get(tree.names, call->func), call->depth == 1);
        line_sizes[call->depth] = line.size;
        if (call->self.count == 0)
            continue;
        kp_buffer_append(&output->pending, line.bytes, line.size);
        kp_buffer_append_text(&output->pending, " ");
        kp_format_double(&output->pending, call->self.count);
        kp_buffer_append_text(&output->pending, "\n");
    }
    return true;
}
