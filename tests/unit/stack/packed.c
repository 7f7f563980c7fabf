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
    struct kp_stack_node frames[FRAMES];
    for (uint32_t i = 0; i < FRAMES; i++) {
        uint32_t location = 1 + i % (location_count - 1);
        uint64_t ip = ((uint64_t)location << 40) + i * UINT64_C(0x9e3779b97f4a7c15) % spread;
        frames[i] = (struct kp_stack_node){.ip = ip, .location = location};
    }
    KP_AUTO_FREE struct kp_stack_link *links = kp_alloc(count, sizeof(*links));
    for (uint32_t i = 1; i < count; i++) {
        links[i].caller = i % 2 ? i - 1 : next_random(&seed) % i;
        links[i].frame = next_random(&seed) % FRAMES;
    }
    struct kp_packed_nodes *packed =
        kp_packed_nodes_new(links, count, frames, FRAMES, location_count);
    for (uint32_t i = 0; i < count; i++) {
        struct kp_stack_links packed_links = kp_packed_nodes_links(packed);
        struct kp_stack_link link = kp_link_at(&packed_links, i);
        assert_memory_equal(&link, &links[i], sizeof(link));
    }
    for (uint32_t i = 0; i < FRAMES; i++) {
        struct kp_stack_node frame = kp_packed_nodes_frame(packed, i);
        assert_memory_equal(&frame, &frames[i], sizeof(frame));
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
