#include "stack/store.h"
#include "stack/dictionary.h"
#include "table/table.h"
#include "unit.h"

TEST(ids_stay_the_same_after_sealing)
{
    struct kp_stacks *stacks = kp_stacks_new();
    uint32_t ids[2][1000];
    for (int round = 0; round < 2; round++) {
        uint64_t seed = 1;
        for (uint32_t i = 0; i < 1000; i++) {
            uint32_t location = kp_stacks_location(stacks, (struct kp_location){.bias = i % 50});
            uint32_t caller = i ? ids[round][next_random(&seed) % i] : 0;
            ids[round][i] = kp_stacks_push(stacks, caller, location, i);
            assert_int_equal(kp_stacks_node(stacks, ids[round][i]).caller, caller);
        }
        kp_stacks_seal(stacks);
    }
    assert_memory_equal(ids[0], ids[1], sizeof(ids[0]));
    assert_int_equal(kp_stacks_count(stacks), 1001);
    kp_stacks_release(stacks);
}

// One row, whose stack is cut off above `ip`, in a store of its own.
static struct kp_table *generation(uint64_t ip)
{
    struct kp_stacks *stacks = kp_stacks_new();
    uint32_t cut = kp_stacks_location(stacks, (struct kp_location){.flags = KP_LOCATION_TRUNCATED});
    uint32_t nowhere = kp_stacks_location(stacks, (struct kp_location){0});
    struct kp_column *column = kp_column_new_stack(kp_stacks_dictionary(stacks));
    kp_column_push_id(column,
                      kp_stacks_push(stacks, kp_stacks_push(stacks, 0, cut, 0), nowhere, ip));
    kp_stacks_release(stacks);
    struct kp_table *table = kp_table_new();
    kp_table_add(table, "stack", column);
    return table;
}

TEST(generations_merge_and_outlive_their_tables)
{
    struct kp_table *tables[] = {generation(7), generation(8), generation(7)};
    struct kp_error err;
    KP_AUTO_TABLE struct kp_table *all = kp_table_concat(tables, KP_COUNT(tables), &err);
    for (size_t i = 0; i < KP_COUNT(tables); i++)
        kp_table_release(tables[i]);

    const struct kp_column *column = kp_table_column(all, "stack");
    assert_int_equal(column->ids[0], column->ids[2]);
    assert_int_equal(kp_stacks_node(kp_stacks_of(column->dictionary), column->ids[1]).ip, 8);
    assert_string_equal(kp_column_text(kp_table_find(all, "func"), 1).bytes, "[unknown]");
    assert_true(kp_column_is_missing(kp_table_find(all, "line"), 1));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ids_stay_the_same_after_sealing),
        cmocka_unit_test(generations_merge_and_outlive_their_tables),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
