#include "table/group.h"
#include "table/parts.h"

// More than this comes from keys that repeat on both sides, and would only exhaust memory.
#define MAX_PAIRS 1000000000

void kp_pairs_free(struct kp_pairs *pairs)
{
    free(pairs->left);
    free(pairs->right);
}

// The rows that one group's left rows are paired with, as a stretch of all `matches`.
struct stretch {
    uint32_t first, length;
};

// Most stretches are no longer. So many matches can be read at any stretch.
#define SHORT_STRETCH 2

struct pairing {
    const uint32_t *group_of;
    const struct stretch *stretches;
    const uint32_t *matches;
    size_t starts[KP_MAX_PARTS + 1]; // of each part's pairs
    bool is_uneven[KP_MAX_PARTS];    // some left row is not in exactly one pair
    struct kp_pairs *pairs;
};

static void count_pairs(void *context, struct kp_part part)
{
    struct pairing *pairing = context;
    size_t count = 0;
    bool is_uneven = false;
    for (size_t row = part.first; row < part.end; row++) {
        uint32_t length = pairing->stretches[pairing->group_of[row]].length;
        count += length;
        is_uneven |= length != 1;
    }
    pairing->starts[part.index + 1] = count;
    pairing->is_uneven[part.index] = is_uneven;
}

static inline void put_pairs(struct kp_pairs pairs, size_t at, size_t row, const uint32_t *matches,
                             size_t count)
{
    for (size_t i = 0; i < count; i++) {
        pairs.right[at + i] = matches[i];
        if (pairs.left)
            pairs.left[at + i] = (uint32_t)row;
    }
}

static void list_pairs(void *context, struct kp_part part)
{
    const struct pairing pairing = *(struct pairing *)context;
    const struct kp_pairs pairs = *pairing.pairs;
    size_t at = pairing.starts[part.index], end = pairing.starts[part.index + 1];
    for (size_t row = part.first; row < part.end; row++) {
        struct stretch stretch = pairing.stretches[pairing.group_of[row]];
        // A branch on the length would be a toss-up. The next rows write over what is too much.
        if (stretch.length <= SHORT_STRETCH && at + SHORT_STRETCH <= end)
            put_pairs(pairs, at, row, pairing.matches + stretch.first, SHORT_STRETCH);
        else
            put_pairs(pairs, at, row, pairing.matches + stretch.first, stretch.length);
        at += stretch.length;
    }
}

static bool make_pairs(struct pairing *pairing, size_t rows, struct kp_error *err)
{
    size_t parts = kp_parts_count(rows, 0);
    kp_parts_run(rows, parts, count_pairs, pairing);
    for (size_t part = 0; part < parts; part++)
        pairing->starts[part + 1] += pairing->starts[part];
    size_t total = pairing->starts[parts];
    if (total > MAX_PAIRS) {
        kp_fail(err, KP_ERROR_USAGE, "this join would give %zu rows", total);
        return kp_error_advise(err, "its keys repeat on both sides: group one table by them first");
    }
    struct kp_pairs *pairs = pairing->pairs;
    *pairs =
        (struct kp_pairs){.count = total, .right = kp_realloc_dense(NULL, total, sizeof(uint32_t))};
    if (memchr(pairing->is_uneven, true, parts))
        pairs->left = kp_realloc_dense(NULL, total, sizeof(uint32_t));
    kp_parts_run(rows, parts, list_pairs, pairing);
    return true;
}

// Sets each group's stretch, and returns the matches. The first is KP_NO_ROW, for a group without
// any.
static uint32_t *list_matches(const struct kp_groups *groups, size_t left_rows,
                              const bool *lacks_key, bool keep_unmatched, struct stretch *stretches)
{
    const uint32_t *group_of = groups->of_row + left_rows;
    size_t rows = groups->rows - left_rows;
    for (size_t row = 0; row < rows; row++)
        stretches[group_of[row]].length += !lacks_key[row];
    uint32_t end = 1;
    for (struct stretch *stretch = stretches; stretch < stretches + groups->first_rows.count;
         stretch++) {
        end += stretch->length;
        *stretch = stretch->length ? (struct stretch){end, stretch->length}
                                   : (struct stretch){0, keep_unmatched};
    }
    uint32_t *matches = kp_alloc_dense((size_t)end + SHORT_STRETCH, sizeof(*matches));
    matches[0] = KP_NO_ROW;
    for (size_t row = rows; row-- > 0;) {
        if (!lacks_key[row])
            matches[--stretches[group_of[row]].first] = (uint32_t)row;
    }
    return matches;
}

bool kp_pairs_join(struct kp_pairs *pairs, struct kp_table *left, struct kp_table *right,
                   const char *const *keys, size_t key_count, bool keep_unmatched,
                   struct kp_error *err)
{
    // Grouping the rows of both together gives equal keys one number, whatever their types.
    KP_AUTO_GROUPS struct kp_groups groups;
    kp_groups_init(&groups, left->rows + right->rows);
    KP_AUTO_FREE bool *lacks_key = kp_alloc(right->rows + 1, sizeof(*lacks_key));
    for (size_t i = 0; i < key_count; i++) {
        struct kp_column_part parts[] = {{kp_table_find(left, keys[i]), left->rows},
                                         {kp_table_find(right, keys[i]), right->rows}};
        KP_AUTO_COLUMN struct kp_column *key = kp_column_concat(parts, 2);
        if (!key) {
            kp_fail(err, KP_ERROR_USAGE, "cannot join on \"%s\": it is %s here and %s there",
                    keys[i], kp_type_name(parts[0].column->type),
                    kp_type_name(parts[1].column->type));
            return kp_error_advise(err, "convert one of them with t:with");
        }
        kp_groups_split(&groups, key);
        for (size_t row = 0; row < right->rows; row++)
            lacks_key[row] |= kp_column_is_void(key, left->rows + row);
    }

    KP_AUTO_FREE struct stretch *stretches =
        kp_alloc_dense(groups.first_rows.count, sizeof(*stretches));
    KP_AUTO_FREE uint32_t *matches =
        list_matches(&groups, left->rows, lacks_key, keep_unmatched, stretches);
    struct pairing pairing = {groups.of_row, stretches, matches, .pairs = pairs};
    return make_pairs(&pairing, left->rows, err);
}
