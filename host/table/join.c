#include "table/group.h"
#include "table/order.h"

// More than this comes from keys that repeat on both sides, and would only exhaust memory.
#define MAX_PAIRS 1000000000

void kp_pairs_free(struct kp_pairs *pairs)
{
    KP_VEC_FREE(&pairs->left);
    KP_VEC_FREE(&pairs->right);
}

static void add_pair(struct kp_pairs *pairs, size_t left, uint32_t right)
{
    KP_VEC_PUSH(&pairs->left, (uint32_t)left);
    KP_VEC_PUSH(&pairs->right, right);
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

    KP_AUTO_FREE struct chain {
        uint32_t first, length;
    } *chains = kp_alloc(groups.first_rows.count + 1, sizeof(*chains));
    KP_AUTO_FREE uint32_t *next = kp_alloc(right->rows + 1, sizeof(*next));
    for (size_t row = right->rows; row-- > 0;) {
        struct chain *chain = &chains[groups.of_row[left->rows + row]];
        next[row] = chain->first;
        if (!lacks_key[row])
            *chain = (struct chain){(uint32_t)row, chain->length + 1};
    }

    size_t total = 0;
    for (size_t row = 0; row < left->rows; row++)
        total += chains[groups.of_row[row]].length;
    if (total > MAX_PAIRS) {
        kp_fail(err, KP_ERROR_USAGE, "this join would give %zu rows", total);
        return kp_error_advise(err, "its keys repeat on both sides: group one table by them first");
    }
    for (size_t row = 0; row < left->rows; row++) {
        struct chain chain = chains[groups.of_row[row]];
        if (chain.length == 0 && keep_unmatched)
            add_pair(pairs, row, KP_NO_ROW);
        for (uint32_t match = chain.first; chain.length--; match = next[match])
            add_pair(pairs, row, match);
    }
    return true;
}
