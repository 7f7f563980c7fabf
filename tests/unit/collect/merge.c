#include "collect/merge.h"
#include "unit.h"

enum {
    QUEUES = 257,
    ROUNDS = 200,
};

struct record {
    struct perf_event_header header;
    uint64_t time_ns;
};

static uint64_t time_of(const struct perf_event_header *record, const void *context)
{
    (void)context;
    return ((const struct record *)record)->time_ns;
}

// Records from `from_ns` up to about 300 ns later. Returns how many.
static size_t add_chunk(struct kp_chunks *chunks, uint32_t queue, uint64_t *last_ns,
                        uint64_t from_ns, uint64_t *seed)
{
    size_t count = 1 + next_random(seed) % 3;
    struct kp_chunk *chunk = kp_chunk_new(queue, count * sizeof(struct record));
    for (size_t i = 0; i < count; i++) {
        *last_ns = KP_MAX(*last_ns, from_ns) + next_random(seed) % 100;
        ((struct record *)chunk->bytes)[i] =
            (struct record){{.size = sizeof(struct record)}, *last_ns};
    }
    kp_chunks_push(chunks, chunk);
    return count;
}

TEST(gives_every_record_once_in_order_and_none_past_the_watermark)
{
    uint64_t seed = 7;
    uint64_t queue_ns[QUEUES] = {0};
    struct kp_merge merge = {.time_of = time_of};
    size_t pending = 0;
    uint64_t last_ns = 0;
    for (uint64_t round = 0; round <= ROUNDS; round++) {
        struct kp_chunks chunks = {0};
        for (uint32_t queue = 0; queue < QUEUES; queue++) {
            if (next_random(&seed) % 2)
                pending += add_chunk(&chunks, queue, &queue_ns[queue], round * 100, &seed);
        }
        kp_merge_add(&merge, &chunks);

        uint64_t watermark_ns = round < ROUNDS ? (round + 1) * 100 : UINT64_MAX;
        for (const struct perf_event_header *at; (at = kp_merge_next(&merge, watermark_ns));
             pending--) {
            assert_in_range(time_of(at, NULL), last_ns, watermark_ns - 1);
            last_ns = time_of(at, NULL);
        }
    }
    assert_int_equal(pending, 0);
    assert_true(last_ns >= (uint64_t)ROUNDS * 100);
    kp_merge_clear(&merge);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gives_every_record_once_in_order_and_none_past_the_watermark),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
