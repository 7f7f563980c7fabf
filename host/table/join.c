#include "table/group.h"
#include "table/parts.h"

// More than this comes from keys that repeat on both sides, and would only exhaust memory.
#define MAX_PAIRS 1000000000

void kp_pairs_free(struct kp_pairs *pairs)
{
    free(pairs->left);
    free(pairs->right);
}

// The right rows of one group.
struct chain {
    uint32_t first, length;
};

struct pairing {
    const uint32_t *group_of;
    const struct chain *chains;
    const uint32_t *next; // in its chain, for each right row
    bool keep_unmatched;
    size_t starts[KP_MAX_PARTS + 1]; // of each part's pairs
    bool is_uneven[KP_MAX_PARTS];    // some left row is not in exactly one pair
    struct kp_pairs *pairs;
};

static struct chain matches_of(const struct pairing *pairing, size_t row)
{
    struct chain chain = pairing->chains[pairing->group_of[row]];
    return chain.length == 0 && pairing->keep_unmatched ? (struct chain){KP_NO_ROW, 1} : chain;
}

static void count_pairs(void *context, struct kp_part part)
{
    struct pairing *pairing = context;
    size_t count = 0;
    bool is_uneven = false;
    for (size_t row = part.first; row < part.end; row++) {
        uint32_t length = matches_of(pairing, row).length;
        count += length;
        is_uneven |= length != 1;
    }
    pairing->starts[part.index + 1] = count;
    pairing->is_uneven[part.index] = is_uneven;
}

static void list_pairs(void *context, struct kp_part part)
{
    const struct pairing pairing = *(struct pairing *)context;
    const struct kp_pairs pairs = *pairing.pairs;
    for (size_t row = part.first, at = pairing.starts[part.index]; row < part.end; row++) {
        struct chain chain = matches_of(&pairing, row);
        for (uint32_t i = 0, match = chain.first; i < chain.length; i++, at++) {
            match = i ? pairing.next[match] : match;
            pairs.right[at] = match;
            if (pairs.left)
                pairs.left[at] = (uint32_t)row;
        }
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
    *pairs = (struct kp_pairs){.count = total, .right = kp_alloc_dense(total, sizeof(uint32_t))};
    if (memchr(pairing->is_uneven, true, parts))
        pairs->left = kp_alloc_dense(total, sizeof(uint32_t));
    kp_parts_run(rows, parts, list_pairs, pairing);
    return true;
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

    KP_AUTO_FREE struct chain *chains = kp_alloc(groups.first_rows.count + 1, sizeof(*chains));
    KP_AUTO_FREE uint32_t *next = kp_alloc(right->rows + 1, sizeof(*next));
    for (size_t row = right->rows; row-- > 0;) {
        struct chain *chain = &chains[groups.of_row[left->rows + row]];
        next[row] = chain->first;
        if (!lacks_key[row])
            *chain = (struct chain){(uint32_t)row, chain->length + 1};
    }

    struct pairing pairing = {.group_of = groups.of_row,
                              .chains = chains,
                              .next = next,
                              .keep_unmatched = keep_unmatched,
                              .pairs = pairs};
    return make_pairs(&pairing, left->rows, err);
}
