#include "formats/stack_encoder.h"

#include "formats/formats.h"
#include "stack/reach.h"
#include "stack/symbolizer.h"

enum {
    // Most frames are copied as this many bytes, which takes no call. So the encoder's bytes and a
    // cursor's have that much to spare at their ends.
    SHORT_BYTES = 32,
    SURVEYED_ROWS = 1024,
};

static const char SPARE[SHORT_BYTES];

static int compare_commoner(const void *left, const void *right, void *uses)
{
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    return KP_COMPARE(((const uint64_t *)uses)[b], ((const uint64_t *)uses)[a]);
}

// Measures the depth of some rows, and lists their frames. Formats number frames in that order, and
// small numbers take fewer bytes. `uses` gets the number of a frame's uses above what breaks ties.
static void survey(struct kp_stack_encoder *encoder, const uint32_t *ids, size_t count,
                   uint64_t *uses)
{
    size_t depth_in_all = 0, surveyed = 0;
    for (size_t row = 0; row < count; row += count / SURVEYED_ROWS + 1, surveyed++) {
        for (uint32_t id = ids[row]; id; depth_in_all++) {
            struct kp_stack_link link = kp_stacks_link(encoder->stacks, id);
            if (!uses[link.frame]) {
                uses[link.frame] = UINT32_MAX - encoder->frames.count;
                KP_VEC_PUSH(&encoder->frames, link.frame);
            }
            uses[link.frame] += UINT64_C(1) << 32;
            id = link.caller;
        }
    }
    encoder->mean_depth = depth_in_all / KP_MAX(surveyed, 1) + 1;
    if (encoder->frames.count)
        qsort_r(encoder->frames.items, encoder->frames.count, sizeof(uint32_t), compare_commoner,
                uses);
}

void kp_stack_encoder_init(struct kp_stack_encoder *encoder, const struct kp_column *column,
                           size_t first, size_t count, enum kp_frame_order order)
{
    struct kp_stacks *stacks = kp_stacks_of(column->dictionary);
    size_t frame_count = kp_stacks_frame_count(stacks);
    *encoder = (struct kp_stack_encoder){
        .stacks = stacks,
        .order = order,
        .by_frame = kp_alloc(frame_count, sizeof(*encoder->by_frame)),
    };
    kp_buffer_append(&encoder->bytes, SPARE, SHORT_BYTES);
    kp_buffer_append(&encoder->bytes, SPARE, SHORT_BYTES);

    KP_AUTO_FREE uint64_t *uses = kp_alloc(frame_count, sizeof(*uses));
    if (count == 0)
        return;
    survey(encoder, column->ids + first, count, uses);
    KP_AUTO_REACH struct kp_stack_reach reach = kp_reach_of(stacks, column->ids + first, count);
    for (uint32_t frame = 0; frame < frame_count; frame++) {
        if (reach.has_frame[frame] && !uses[frame])
            KP_VEC_PUSH(&encoder->frames, frame);
    }
}

void kp_stack_encoder_free(struct kp_stack_encoder *encoder)
{
    KP_VEC_FREE(&encoder->frames);
    free(encoder->by_frame);
    kp_buffer_free(&encoder->bytes);
}

uint32_t *kp_stack_encoder_locate(const struct kp_stack_encoder *encoder, bool with_frames)
{
    size_t count = encoder->frames.count;
    KP_AUTO_FREE struct kp_stack_node *nodes = kp_alloc(count + 1, sizeof(*nodes));
    for (size_t i = 0; i < count; i++)
        nodes[i] = kp_stacks_frame(encoder->stacks, encoder->frames.items[i]);
    return kp_symbolizer_locate(kp_stacks_symbolizer(encoder->stacks), nodes, count, with_frames);
}

uint32_t *kp_stack_encoder_funcs(const struct kp_stack_encoder *encoder)
{
    uint32_t *funcs = kp_stack_encoder_locate(encoder, false);
    const struct kp_symbolizer *symbolizer = kp_stacks_symbolizer(encoder->stacks);
    for (size_t i = 0; i < encoder->frames.count; i++)
        funcs[i] = kp_symbolizer_names_at(symbolizer, funcs[i]).func;
    return funcs;
}

struct kp_encoded_frame kp_stack_encoder_add(struct kp_stack_encoder *encoder, const void *bytes,
                                             size_t size)
{
    size_t start = encoder->bytes.size -= SHORT_BYTES;
    kp_buffer_append(&encoder->bytes, bytes, size);
    kp_buffer_append(&encoder->bytes, SPARE, SHORT_BYTES);
    if (encoder->bytes.size > UINT32_MAX)
        kp_out_of_memory();
    return (struct kp_encoded_frame){(uint32_t)start, (uint32_t)size};
}

void kp_stack_encoder_init_folded(struct kp_stack_encoder *encoder, const struct kp_column *column,
                                  kp_escaper *escape)
{
    kp_stack_encoder_init(encoder, column, 0, column->count, KP_OUTERMOST_FIRST);
    KP_AUTO_FREE uint32_t *funcs = kp_stack_encoder_funcs(encoder);
    const struct kp_strings *names = kp_symbolizer_strings(kp_stacks_symbolizer(encoder->stacks));
    KP_AUTO_FREE struct kp_encoded_frame *by_func =
        kp_alloc(kp_strings_count(names), sizeof(*by_func));
    KP_AUTO_BUFFER struct kp_buffer folded = {0};
    KP_AUTO_BUFFER struct kp_buffer escaped = {0};
    for (size_t i = 0; i < encoder->frames.count; i++) {
        if (by_func[funcs[i]].size == 0) {
            folded.size = escaped.size = 0;
            kp_fold_frame(&folded, kp_strings_get(names, funcs[i]), false);
            if (escape)
                escape(&escaped, (struct kp_string){folded.bytes, folded.size});
            const struct kp_buffer *text = escape ? &escaped : &folded;
            by_func[funcs[i]] = kp_stack_encoder_add(encoder, text->bytes, text->size);
        }
        encoder->by_frame[encoder->frames.items[i]] = by_func[funcs[i]];
    }
}

size_t kp_stack_encoder_mean_size(const struct kp_stack_encoder *encoder)
{
    size_t size = 0;
    KP_VEC_EACH (frame, &encoder->frames)
        size += encoder->by_frame[*frame].size;
    return encoder->mean_depth * (size / KP_MAX(encoder->frames.count, 1) + 1);
}

// Innermost first, the bytes end at the end of the cursor's room, and grow toward its start.
static void grow(struct kp_stack_cursor *cursor, enum kp_frame_order order, size_t size,
                 size_t wanted)
{
    size_t old = cursor->capacity;
    cursor->capacity = 2 * wanted;
    cursor->bytes = kp_realloc(cursor->bytes, cursor->capacity, 1);
    if (order == KP_INNERMOST_FIRST)
        memmove(cursor->bytes + cursor->capacity - size, cursor->bytes + old - size, size);
}

// Cuts the path back to the callers that `stack` shares, and lists the rest of it in `entered`.
// A caller's id is below its callee's, so the two lists are merged like sorted ones.
static void find_fork(struct kp_stack_cursor *cursor, const struct kp_stack_encoder *encoder,
                      uint32_t stack)
{
    struct kp_stack_links links = kp_stacks_links(encoder->stacks);
    const struct kp_stack_step *path = cursor->path.items;
    size_t depth = cursor->path.count, count = 0;
    for (;;) {
        while (depth && path[depth - 1].stack > stack)
            depth--;
        if (stack == (depth ? path[depth - 1].stack : 0))
            break;
        struct kp_stack_link link = kp_link_at(&links, stack);
        __builtin_prefetch(&encoder->by_frame[link.frame]);
        KP_VEC_RESERVE(&cursor->entered, count + 1);
        cursor->entered.items[count++] = (struct kp_stack_step){stack, link.frame, 0};
        stack = link.caller;
    }
    cursor->entered.count = count;
    cursor->path.count = depth;
}

struct kp_string kp_stack_cursor_move(struct kp_stack_cursor *cursor,
                                      const struct kp_stack_encoder *encoder, uint32_t stack)
{
    find_fork(cursor, encoder, stack);
    bool is_forward = encoder->order == KP_OUTERMOST_FIRST;
    size_t depth = cursor->path.count, size = depth ? cursor->path.items[depth - 1].size : 0;
    KP_VEC_RESERVE(&cursor->path, depth + cursor->entered.count);
    for (size_t i = cursor->entered.count; i-- > 0;) {
        struct kp_stack_step step = cursor->entered.items[i];
        struct kp_encoded_frame frame = encoder->by_frame[step.frame];
        if (size + frame.size + SHORT_BYTES > cursor->capacity)
            grow(cursor, encoder->order, size, size + frame.size + SHORT_BYTES);
        const char *from = encoder->bytes.bytes + frame.start;
        char *to = cursor->bytes + (is_forward ? size : cursor->capacity - size - frame.size);
        if (frame.size > SHORT_BYTES)
            memcpy(to, from, frame.size);
        else if (is_forward)
            memcpy(to, from, SHORT_BYTES);
        else
            memcpy(to + frame.size - SHORT_BYTES, from + frame.size - SHORT_BYTES, SHORT_BYTES);
        step.size = size += frame.size;
        cursor->path.items[depth++] = step;
    }
    cursor->path.count = depth;
    if (size == 0)
        return (struct kp_string){"", 0};
    return (struct kp_string){cursor->bytes + (is_forward ? 0 : cursor->capacity - size), size};
}

struct kp_string kp_stack_cursor_fold(struct kp_stack_cursor *cursor,
                                      const struct kp_stack_encoder *encoder, uint32_t stack)
{
    struct kp_string text = kp_stack_cursor_move(cursor, encoder, stack);
    return text.size ? (struct kp_string){text.bytes + 1, text.size - 1} : text;
}

void kp_stack_cursor_free(struct kp_stack_cursor *cursor)
{
    KP_VEC_FREE(&cursor->path);
    KP_VEC_FREE(&cursor->entered);
    free(cursor->bytes);
}
