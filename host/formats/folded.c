#include "base/map.h"
#include "base/text.h"
#include "formats/formats.h"
#include "formats/numbers.h"
#include "formats/pieces.h"
#include "stack/call_tree.h"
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
    const struct kp_call_tree *tree;
    double *counts;          // by call, of the rows that end in it
    struct kp_buffer frames; // each label as it is written, after a semicolon
    size_t *frame_starts;    // by label, and one more
    KP_VEC(size_t) cuts;     // the first call of each piece, and the end of the last
};

static struct kp_string frame_of(const struct folding *folding, size_t call)
{
    const size_t *start = &folding->frame_starts[folding->tree->calls[call].label];
    return (struct kp_string){folding->frames.bytes + start[0], start[1] - start[0]};
}

// Lines differ too much in length for pieces of so many calls each.
static void cut_into_pieces(struct folding *folding)
{
    const struct kp_call_tree *tree = folding->tree;
    KP_VEC(size_t) sizes = {0}; // of the line, by depth
    KP_VEC_PUSH(&sizes, 0);
    KP_VEC_PUSH(&folding->cuts, 1);
    size_t filled = 0;
    for (size_t call = 1; call < tree->call_count; call++) {
        sizes.count = tree->calls[call].depth;
        size_t size = sizes.items[sizes.count - 1] + frame_of(folding, call).size;
        KP_VEC_PUSH(&sizes, size);
        filled += folding->counts[call] != 0 ? size : 0;
        if (filled >= KP_PIECE_BYTES || call + 1 == tree->call_count) {
            KP_VEC_PUSH(&folding->cuts, call + 1);
            filled = 0;
        }
    }
    KP_VEC_FREE(&sizes);
}

// The frames of a call and its callers, each after a semicolon.
struct line {
    struct kp_buffer text;
    KP_VEC(size_t) sizes; // by depth
};

// The line must begin with the call's callers.
static void enter(struct line *line, const struct folding *folding, size_t call)
{
    struct kp_string frame = frame_of(folding, call);
    line->sizes.count = folding->tree->calls[call].depth;
    line->text.size = line->sizes.items[line->sizes.count - 1];
    kp_buffer_append(&line->text, frame.bytes, frame.size);
    KP_VEC_PUSH(&line->sizes, line->text.size);
}

static void enter_callers(struct line *line, const struct folding *folding, size_t call)
{
    const struct kp_call *calls = folding->tree->calls;
    KP_VEC(uint32_t) callers = {0};
    for (uint32_t caller = calls[call].caller; caller; caller = calls[caller].caller)
        KP_VEC_PUSH(&callers, caller);
    KP_VEC_PUSH(&line->sizes, 0);
    while (callers.count > 0)
        enter(line, folding, callers.items[--callers.count]);
    KP_VEC_FREE(&callers);
}

static void format_lines(void *context, struct kp_piece piece)
{
    const struct folding *folding = context;
    size_t first = folding->cuts.items[piece.first], end = folding->cuts.items[piece.end];
    struct line line = {0};
    enter_callers(&line, folding, first);
    for (size_t call = first; call < end; call++) {
        enter(&line, folding, call);
        if (folding->counts[call] == 0)
            continue;
        kp_buffer_append(piece.out, line.text.bytes + 1, line.text.size - 1);
        kp_buffer_append(piece.out, " ", 1);
        kp_format_double(piece.out, folding->counts[call]);
        kp_buffer_append(piece.out, "\n", 1);
    }
    kp_buffer_free(&line.text);
    KP_VEC_FREE(&line.sizes);
}

bool kp_export_folded(struct kp_output *output, const struct kp_table *table,
                      const struct kp_column *counts, struct kp_error *err)
{
    struct kp_call_tree_options options = {.by_func = true, .counts = counts};
    KP_AUTO_CALL_TREE struct kp_call_tree tree = {0};
    if (!kp_call_tree_build(&tree, table, options, err))
        return false;

    KP_AUTO_FREE size_t *starts = kp_alloc(tree.labels.count + 1, sizeof(*starts));
    KP_AUTO_FREE double *sums = kp_alloc_dense(tree.call_count, sizeof(*sums));
    struct folding folding = {.tree = &tree, .counts = sums, .frame_starts = starts};
    for (size_t i = 0; i < tree.labels.count; i++) {
        kp_fold_frame(&folding.frames, kp_strings_get(tree.names, tree.labels.items[i].func),
                      false);
        starts[i + 1] = folding.frames.size;
    }
    for (size_t row = 0; row < tree.rows; row++)
        sums[tree.row_calls[row]] += kp_call_scales_weigh(&tree.scales, row).count;
    cut_into_pieces(&folding);
    kp_pieces_write(output, folding.cuts.count - 1, 1, format_lines, &folding);
    kp_buffer_free(&folding.frames);
    KP_VEC_FREE(&folding.cuts);
    return true;
}
