#include "spe/trace.h"
#include "collect/merge.h"
#include "spe/encoder.h"
#include "unit.h"

enum {
    RECORDS = 20000,
    MOST_BUFFERS = 67,
};

// What the general merge gets for each SPE record.
struct twin {
    struct perf_event_header header;
    uint64_t time_ns;
    uint64_t pc;
};

static uint64_t time_of(const struct perf_event_header *record, const void *context)
{
    (void)context;
    return ((const struct twin *)record)->time_ns;
}

struct stream {
    struct kp_buffer packets;
    bool is_fetched;
};

static bool fetch(void *streams, uint32_t buffer, struct kp_spe_piece *piece)
{
    struct stream *stream = (struct stream *)streams + buffer;
    if (stream->is_fetched)
        return false;
    *piece = (struct kp_spe_piece){
        .bytes = (const uint8_t *)stream->packets.bytes, .size = stream->packets.size, .owner = -1};
    stream->is_fetched = true;
    return true;
}

static void add_record(struct stream *streams, struct kp_merge *merge, uint32_t buffer,
                       uint64_t time_ns, uint64_t pc)
{
    struct kp_spe_record record = {
        .has = KP_SPE_BIT(KP_SPE_PC) | KP_SPE_BIT(KP_SPE_TICKS),
        .values = {[KP_SPE_PC] = pc, [KP_SPE_TICKS] = time_ns},
    };
    kp_spe_encode(&record, &streams[buffer].packets);

    struct kp_chunk *chunk = kp_chunk_new(buffer, sizeof(struct twin));
    *(struct twin *)chunk->bytes = (struct twin){{.size = sizeof(struct twin)}, time_ns, pc};
    struct kp_chunks chunks = {0};
    kp_chunks_push(&chunks, chunk);
    kp_merge_add(merge, &chunks);
}

static void compare_merges(uint32_t buffer_count, uint64_t seed)
{
    struct stream streams[MOST_BUFFERS] = {0};
    struct kp_merge merge = {.time_of = time_of};
    uint64_t times_ns[RECORDS], time_ns = 0;
    for (size_t i = 0; i < RECORDS; i++) {
        // A few leaps are further than a rank can count.
        time_ns += i % 7000 == 6999 ? UINT64_C(1) << 62 : 1 + next_random(&seed) % 1000;
        times_ns[i] = time_ns;
        add_record(streams, &merge, next_random(&seed) % buffer_count, time_ns, 4 * (i + 1));
    }

    struct kp_spe_trace *trace = kp_spe_trace_new(buffer_count, fetch, streams);
    for (size_t given = 0; given < RECORDS;) {
        size_t last = given + next_random(&seed) % 500;
        last = KP_MIN(last, (size_t)RECORDS - 1);
        struct kp_spe_entry entries[50];
        kp_spe_trace_wake(trace);
        for (size_t count;
             (count = kp_spe_trace_next(trace, times_ns[last], entries, KP_COUNT(entries)));) {
            for (size_t i = 0; i < count; i++, given++) {
                const struct twin *twin = (const void *)kp_merge_next(&merge, times_ns[last] + 1);
                assert_non_null(twin);
                assert_int_equal(entries[i].record->time, twin->time_ns);
                assert_int_equal(entries[i].record->pc, twin->pc);
            }
        }
        assert_int_equal(given, last + 1);
    }
    kp_spe_trace_free(trace);
    kp_merge_clear(&merge);
    for (uint32_t i = 0; i < buffer_count; i++)
        kp_buffer_free(&streams[i].packets);
}

TEST(gives_records_in_the_order_of_the_general_merge)
{
    static const uint32_t BUFFER_COUNTS[] = {1, 2, 3, 16, MOST_BUFFERS};
    for (size_t i = 0; i < KP_COUNT(BUFFER_COUNTS); i++)
        compare_merges(BUFFER_COUNTS[i], 11 + i);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gives_records_in_the_order_of_the_general_merge),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
