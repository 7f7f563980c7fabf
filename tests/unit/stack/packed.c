#include "stack/packed.h"

#include "base/memory.h"
#include "unit.h"

// Packs `count` nodes over frames whose addresses lie within `spread`, and gives the bytes taken.
static size_t check_round_trip(uint32_t count, uint32_t location_count, uint64_t spread)
{
    enum {
        FRAMES = 3000
    };
    uint64_t seed = count;
    KP_AUTO_FREE struct kp_stack_node *nodes = kp_alloc(count, sizeof(*nodes));
    for (uint32_t i = 1; i < count; i++) {
        uint32_t frame = next_random(&seed) % FRAMES, location = 1 + frame % (location_count - 1);
        uint64_t ip = ((uint64_t)location << 40) + frame * UINT64_C(0x9e3779b97f4a7c15) % spread;
        nodes[i] = (struct kp_stack_node){ip, i % 2 ? i - 1 : next_random(&seed) % i, location};
    }
    struct kp_packed_nodes *packed = kp_packed_nodes_new(nodes, count, location_count);
    for (uint32_t i = 0; i < count; i++) {
        struct kp_stack_node node = kp_packed_nodes_get(packed, i);
        assert_memory_equal(&node, &nodes[i], sizeof(node));
    }
    size_t bytes = kp_packed_nodes_bytes(packed);
    kp_packed_nodes_free(packed);
    return bytes;
}

TEST(gives_back_every_node_at_every_width)
{
    static const uint32_t counts[] = {1, 2, 255, 256, 258, 65538};
    for (size_t i = 0; i < KP_COUNT(counts); i++) {
        check_round_trip(counts[i], 2, 1);
        check_round_trip(counts[i], 300, UINT64_C(1) << 33);
        check_round_trip(counts[i], 5, UINT64_MAX);
    }
}

TEST(takes_under_five_bytes_a_node_where_frames_recur)
{
    assert_in_range(check_round_trip(50000, 10, 1 << 25), 50000, 5 * 50000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gives_back_every_node_at_every_width),
        cmocka_unit_test(takes_under_five_bytes_a_node_where_frames_recur),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
