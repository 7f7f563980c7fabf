// A word holds four bytes of a string above its id. Words are sorted, and each run of ties then
// gets the next four bytes in which its strings differ.
#include "table/ranks.h"

#include "base/memory.h"
#include "table/radix.h"

#include <string.h>

#define ID_BITS 32
#define PIECE_BYTES 4

// Runs this short are sorted by comparison. So are those this many rounds deep, which bounds the
// stack.
#define FEW_STRINGS 8
#define MAX_DEPTH 64

static struct kp_string string_in(const struct kp_strings *strings, uint64_t word)
{
    return kp_strings_get(strings, (uint32_t)word);
}

static int compare_words(const void *a, const void *b, void *strings)
{
    return kp_string_compare(string_in(strings, *(const uint64_t *)a),
                             string_in(strings, *(const uint64_t *)b));
}

// How many bytes all have in common, which is at least `known` unless one is shorter.
static size_t common_bytes(const struct kp_strings *strings, const uint64_t *words, size_t count,
                           size_t known)
{
    struct kp_string model = string_in(strings, words[0]);
    size_t common = model.size;
    for (size_t i = 1; i < count && common > known; i++) {
        struct kp_string other = string_in(strings, words[i]);
        size_t same = known;
        while (same < KP_MIN(common, other.size) && other.bytes[same] == model.bytes[same])
            same++;
        common = same;
    }
    return KP_MAX(common, known);
}

// The strings agree in their first `offset` bytes, where those past a string's end count as zero.
static void sort_strings(struct kp_strings *strings, uint64_t *words, uint64_t *spare, size_t count,
                         size_t offset, int depth)
{
    if (count <= FEW_STRINGS || depth == MAX_DEPTH) {
        qsort_r(words, count, sizeof(*words), compare_words, strings);
        return;
    }
    offset = common_bytes(strings, words, count, offset);
    for (size_t i = 0; i < count; i++) {
        struct kp_string string = string_in(strings, words[i]);
        uint64_t piece = 0;
        for (size_t at = offset; at < offset + PIECE_BYTES; at++)
            piece = piece << 8 | (at < string.size ? (uint8_t)string.bytes[at] : 0);
        words[i] = piece << ID_BITS | (uint32_t)words[i];
    }
    kp_radix_sort(words, spare, count, ID_BITS, count);
    for (size_t first = 0, end = 1; first < count; first = end++) {
        while (end < count && words[end] >> ID_BITS == words[first] >> ID_BITS)
            end++;
        if (end - first > 1)
            sort_strings(strings, words + first, spare, end - first, offset + PIECE_BYTES,
                         depth + 1);
    }
}

uint32_t *kp_rank_strings(const struct kp_column *column, uint32_t *count)
{
    uint32_t ids = kp_strings_count(column->strings), used = 0;
    uint32_t *ranks = kp_alloc(ids, sizeof(*ranks));
    for (size_t row = 0; row < column->count; row++)
        ranks[column->ids[row]] = true;
    size_t most = KP_MIN(ids, column->count);
    KP_AUTO_FREE uint64_t *words = kp_realloc_dense(NULL, 2 * most, sizeof(*words));
    for (uint32_t id = 0; id < ids; id++) {
        if (ranks[id])
            words[used++] = id;
    }
    sort_strings(column->strings, words, words + most, used, 0, 0);
    for (uint32_t rank = 0; rank < used; rank++)
        ranks[(uint32_t)words[rank]] = rank;
    *count = used;
    return ranks;
}
