// Grouping against a plain sort, with keys that take each of its ways.
#include "base/hash.h"
#include "table/group.h"
#include "table/packed.h"
#include "unit.h"

#define MOST_KEYS 3

enum shape {
    CONSTANT,
    NARROW,
    STEPPED,
    LATE_STRAY,
    GAPPY,
    WIDE,
    WIDE_AND_GAPPY,
    UNIQUE,
    CODED,
    SHAPES
};

static struct kp_column *coded_key(size_t rows, uint64_t seed)
{
    KP_AUTO_COLUMN struct kp_column *values = kp_column_new(KP_TYPE_INT64, NULL);
    KP_AUTO_COLUMN struct kp_column *codes = kp_column_new(KP_TYPE_INT32, NULL);
    for (int64_t code = 0; code < 50; code++)
        kp_column_push_int64(values, code % 7);
    for (size_t row = 0; row < rows; row++)
        kp_column_push_id(codes, (uint32_t)(kp_hash_add(seed, row) % 50));
    return kp_column_new_coded(values, codes);
}

static struct kp_column *key_of(enum shape shape, size_t rows, uint64_t seed)
{
    if (shape == CODED)
        return coded_key(rows, seed);
    struct kp_column *key = kp_column_new(KP_TYPE_INT64, NULL);
    for (size_t row = 0; row < rows; row++) {
        uint64_t random = kp_hash_u64(kp_hash_add(seed, row));
        const uint64_t values[SHAPES] = {
            [NARROW] = random % 3000 - 1500,
            [STEPPED] = random % 64 << 58,
            [LATE_STRAY] = row == rows / 3 ? 5 : random % 9 * 4,
            [GAPPY] = row == rows - 1 ? UINT32_MAX : random % 4,
            [WIDE] = kp_hash_u64(random % 500),
            [WIDE_AND_GAPPY] = kp_hash_u64(random % 9),
            [UNIQUE] = random,
        };
        if ((shape == GAPPY || shape == WIDE_AND_GAPPY) && random >> 62 == 0)
            kp_column_push_missing(key);
        else
            kp_column_push_uint64(key, values[shape]);
    }
    return key;
}

// `keys` ends with a NULL.
static int compare_keys(struct kp_column **keys, uint32_t a, uint32_t b)
{
    int order = 0;
    for (; *keys && !order; keys++) {
        order = KP_COMPARE(kp_column_is_missing(*keys, a), kp_column_is_missing(*keys, b));
        order = order ? order : KP_COMPARE((*keys)->int64s[a], (*keys)->int64s[b]);
    }
    return order;
}

static int compare_rows(const void *a, const void *b, void *keys)
{
    uint32_t row = *(const uint32_t *)a, other = *(const uint32_t *)b;
    int order = compare_keys(keys, row, other);
    return order ? order : KP_COMPARE(row, other);
}

// For each row, the first with the same keys.
static uint32_t *first_equals(struct kp_column **keys, size_t rows)
{
    for (struct kp_column **key = keys; *key; key++)
        kp_column_unpack(*key);
    KP_AUTO_FREE uint32_t *sorted = kp_rows_in_order(rows);
    qsort_r(sorted, rows, sizeof(*sorted), compare_rows, keys);
    uint32_t *firsts = kp_alloc(rows, sizeof(*firsts));
    for (size_t i = 0; i < rows; i++) {
        bool repeats = i > 0 && compare_keys(keys, sorted[i - 1], sorted[i]) == 0;
        firsts[sorted[i]] = repeats ? firsts[sorted[i - 1]] : sorted[i];
    }
    return firsts;
}

// Each row's value is its number, as a double if `rounds`.
static void check(const enum shape *shapes, size_t key_count, size_t rows, bool rounds,
                  bool lists_rows)
{
    struct kp_column *keys[MOST_KEYS + 1] = {0}, *results[2];
    for (size_t i = 0; i < key_count; i++)
        keys[i] = key_of(shapes[i], rows, i + 1);
    KP_AUTO_COLUMN struct kp_column *values =
        kp_column_new(rounds ? KP_TYPE_DOUBLE : KP_TYPE_INT64, NULL);
    for (size_t row = 0; row < rows; row++) {
        if (rounds)
            kp_column_push_double(values, (double)row);
        else
            kp_column_push_int64(values, (int64_t)row);
    }
    const struct kp_reduction reductions[] = {kp_reduction_size(), kp_reduction_sum(values, NULL)};
    KP_AUTO_GROUPS struct kp_groups groups;
    kp_groups_find(&groups,
                   (struct kp_grouping_job){rows, keys, key_count, NULL, reductions, 2, lists_rows},
                   results);

    KP_AUTO_FREE uint32_t *firsts = first_equals(keys, rows);
    KP_AUTO_FREE int64_t *sizes = kp_alloc(rows, sizeof(*sizes));
    KP_AUTO_FREE int64_t *sums = kp_alloc(rows, sizeof(*sums));
    for (size_t row = 0; row < rows; row++) {
        sizes[firsts[row]]++;
        sums[firsts[row]] += (int64_t)row;
        if (lists_rows)
            assert_int_equal(groups.first_rows.items[groups.of_row[row]], firsts[row]);
    }
    size_t group = 0;
    for (size_t row = 0; row < rows; row++) {
        if (firsts[row] != row)
            continue;
        assert_true(group < groups.first_rows.count);
        assert_int_equal(groups.first_rows.items[group], row);
        assert_int_equal(results[0]->int64s[group], sizes[row]);
        assert_int_equal((int64_t)kp_column_number(results[1], group++), sums[row]);
    }
    assert_int_equal(groups.first_rows.count, group);
    for (size_t i = 0; i < KP_COUNT(results); i++)
        kp_column_release(results[i]);
    for (size_t i = 0; i < key_count; i++)
        kp_column_release(keys[i]);
}

TEST(any_two_keys_group_as_they_sort)
{
    static const size_t ROWS[] = {0, 1, 4000};
    for (unsigned pair = 0; pair < SHAPES * SHAPES; pair++) {
        for (size_t i = 0; i < KP_COUNT(ROWS); i++)
            check((enum shape[]){pair / SHAPES, pair % SHAPES}, 2, ROWS[i], false, pair % 2);
    }
}

TEST(the_groups_of_parts_are_merged)
{
    for (enum shape shape = 0; shape < SHAPES; shape++)
        check((enum shape[]){shape, GAPPY}, 1 + shape % 2, 140000, shape % 3 == 0, shape % 4 < 2);
}

TEST(keys_before_and_after_a_crowded_one_count)
{
    check((enum shape[]){GAPPY, NARROW, WIDE}, 3, 300000, false, false);
    check((enum shape[]){STEPPED, UNIQUE, CODED}, 3, 300000, true, true);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_two_keys_group_as_they_sort),
        cmocka_unit_test(the_groups_of_parts_are_merged),
        cmocka_unit_test(keys_before_and_after_a_crowded_one_count),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
