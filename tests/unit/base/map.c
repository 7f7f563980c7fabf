#include "base/map.h"
#include "unit.h"

enum {
    KEYS = 300
};

TEST(agrees_with_an_array_through_random_changes)
{
    uint64_t seed = 1;
    uint64_t expected[KEYS] = {0};
    struct kp_map map = {0};
    for (uint64_t step = 1; step < 50000; step++) {
        uint64_t key = next_random(&seed) % KEYS;
        const struct kp_map_entry *entry = kp_map_find(&map, key << 40);
        assert_int_equal(entry ? entry->number : 0, expected[key]);
        expected[key] = next_random(&seed) % 2 ? step : 0;
        if (expected[key])
            kp_map_put(&map, key << 40)->number = step;
        else
            kp_map_remove(&map, key << 40);
    }
    kp_map_free(&map);
}

static bool is_odd(struct kp_map_entry *entry, void *visits)
{
    ++*(int *)visits;
    return entry->key % 2;
}

TEST(filters_each_entry_once)
{
    struct kp_map map = {0};
    for (uint64_t key = 0; key < KEYS; key++)
        kp_map_put(&map, key);
    int visits = 0;
    kp_map_filter(&map, is_odd, &visits);
    assert_int_equal(visits, KEYS);
    assert_int_equal(map.count, KEYS / 2);
    for (uint64_t key = 0; key < KEYS; key++)
        assert_int_equal(kp_map_find(&map, key) != NULL, key % 2);
    kp_map_free(&map);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(agrees_with_an_array_through_random_changes),
        cmocka_unit_test(filters_each_entry_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
