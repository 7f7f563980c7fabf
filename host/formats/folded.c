#include "base/map.h"
#include "base/text.h"
#include "formats/formats.h"
#include "formats/numbers.h"
#include "stack/call_walk.h"
#include "stack/symbolizer.h"

// The format has no escapes, so a semicolon, as in a Java or Rust type, becomes a colon.
void kp_fold_frame(struct kp_buffer *out, struct kp_string name, bool first)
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
        kp_fold_frame(out, kp_strings_get(kp_symbolizer_strings(symbolizer), funcs.items[i]),
                      i + 1 == funcs.count);
    KP_VEC_FREE(&funcs);
}

struct kp_column *kp_fold_column(const struct kp_column *stacks)
{
    struct kp_column *texts = kp_column_new_text(NULL);
    KP_CLEANUP(kp_map_free) struct kp_map known = {0};
    KP_AUTO_BUFFER struct kp_buffer line = {0};
    for (size_t row = 0; row < stacks->count; row++) {
        if (kp_column_is_missing(stacks, row)) {
            kp_column_push_missing(texts);
            continue;
        }
        struct kp_map_entry *entry = kp_map_put(&known, stacks->ids[row]);
        if (!entry->number) {
            line.size = 0;
            kp_fold_stack(&line, stacks->dictionary, stacks->ids[row]);
            entry->number = kp_strings_intern(texts->strings, line.bytes, line.size);
        }
        kp_column_push_id(texts, (uint32_t)entry->number);
    }
    return texts;
}

struct folding {
    struct kp_output *output;
    struct kp_buffer frames; // each label as it is written, after a semicolon
    size_t *frame_starts;    // by label, and one more
    struct kp_buffer line;
    KP_VEC(size_t) line_sizes; // by depth
};

static bool fold_call(void *context, const struct kp_call *call)
{
    struct folding *folding = context;
    size_t start = folding->frame_starts[call->label] + (call->depth == 1);
    folding->line.size = folding->line_sizes.items[call->depth - 1];
    kp_buffer_append(&folding->line, folding->frames.bytes + start,
                     folding->frame_starts[call->label + 1] - start);
    folding->line_sizes.count = call->depth;
    KP_VEC_PUSH(&folding->line_sizes, folding->line.size);
    if (call->self.count == 0)
        return true;
    struct kp_buffer *out = &folding->output->pending;
    kp_buffer_append(out, folding->line.bytes, folding->line.size);
    kp_buffer_append_text(out, " ");
    kp_format_double(out, call->self.count);
    kp_buffer_append_text(out, "\n");
    return kp_output_drain(folding->output);
}

bool kp_export_folded(struct kp_output *output, const struct kp_table *table,
                      const struct kp_column *counts, struct kp_error *err)
{
    struct kp_call_tree_options options = {.by_func = true, .counts = counts};
    KP_AUTO_CALL_TREE struct kp_call_tree tree = {0};
    if (!kp_call_tree_build(&tree, table, options, err))
        return false;

    KP_AUTO_FREE size_t *starts = kp_alloc(tree.labels.count + 1, sizeof(*starts));
    struct folding folding = {.output = output, .frame_starts = starts};
    for (size_t i = 0; i < tree.labels.count; i++) {
        kp_fold_frame(&folding.frames, kp_strings_get(tree.names, tree.labels.items[i].func),
                      false);
        starts[i + 1] = folding.frames.size;
    }
    KP_VEC_PUSH(&folding.line_sizes, 0);
    kp_call_tree_walk(&tree, (struct kp_call_visitor){.enter = fold_call, .context = &folding});
    kp_buffer_free(&folding.frames);
    kp_buffer_free(&folding.line);
    KP_VEC_FREE(&folding.line_sizes);
    return true;
}
