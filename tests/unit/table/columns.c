#include "base/hash.h"
#include "table/group.h"
#include "table/order.h"
#include "unit.h"

TEST(missing_values_survive_growth_and_slicing)
{
    KP_AUTO_COLUMN struct kp_column *column = kp_column_new(KP_TYPE_INT32, "ns");
    for (int32_t i = 0; i < 5000; i++) {
        if (i % 700 == 3)
            kp_column_push_missing(column);
        else
            kp_column_push_int32(column, i);
    }
    KP_AUTO_COLUMN struct kp_column *slice = kp_column_slice(column, 700, 4300);
    for (size_t row = 0; row < slice->count; row++) {
        assert_int_equal(kp_column_is_missing(slice, row), row % 700 == 3);
        assert_int_equal(slice->int32s[row], row % 700 == 3 ? 0 : row + 700);
    }
    assert_string_equal(slice->unit, "ns");
}

TEST(unlike_integers_are_joined_exactly)
{
    KP_AUTO_COLUMN struct kp_column *small = kp_column_new(KP_TYPE_INT32, NULL);
    KP_AUTO_COLUMN struct kp_column *huge = kp_column_new(KP_TYPE_UINT64, NULL);
    kp_column_push_int32(small, 5);
    kp_column_push_uint64(huge, UINT64_MAX - 1);
    KP_AUTO_COLUMN struct kp_column *both =
        kp_column_concat((struct kp_column_part[]){{small, 1}, {NULL, 1}, {huge, 1}}, 3);
    assert_int_equal(both->type, KP_TYPE_UINT64);
    assert_int_equal(both->uint64s[0], 5);
    assert_true(kp_column_is_missing(both, 1));
    assert_int_equal(both->uint64s[2], UINT64_MAX - 1);
}

TEST(sorting_and_grouping_use_all_64_bits)
{
    KP_AUTO_COLUMN struct kp_column *column = kp_column_new(KP_TYPE_UINT64, NULL);
    uint64_t seed = 1;
    for (int i = 0; i < 20000; i++)
        kp_column_push_uint64(column, kp_hash_u64(next_random(&seed) % 3000));
    KP_AUTO_FREE uint32_t *rows =
        kp_sorted_rows(&(struct kp_sort_key){.column = column, .descending = true}, 1,
                       column->count, column->count);
    size_t distinct = 1;
    for (size_t i = 1; i < column->count; i++) {
        uint64_t before = column->uint64s[rows[i - 1]], value = column->uint64s[rows[i]];
        assert_true(before > value || (before == value && rows[i - 1] < rows[i]));
        distinct += before != value;
    }
    KP_AUTO_GROUPS struct kp_groups groups;
    kp_groups_init(&groups, column->count);
    kp_groups_split(&groups, column);
    assert_int_equal(groups.first_rows.count, distinct);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(missing_values_survive_growth_and_slicing),
        cmocka_unit_test(unlike_integers_are_joined_exactly),
        cmocka_unit_test(sorting_and_grouping_use_all_64_bits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
