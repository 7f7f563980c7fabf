#include "spe/trace.h"
#include "collect/merge.h"
#include "spe/encoder.h"
#include "unit.h"

enum {
    RECORDS = 60000, // more than are read ahead
    MOST_BUFFERS = 67,
};

// What the general merge gets for each SPE record.
struct twin {
    struct perf_event_header header;
    uint64_t time_ns;
    uint64_t pc;
    uint32_t buffer;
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
    *(struct twin *)chunk->bytes =
        (struct twin){{.size = sizeof(struct twin)}, time_ns, pc, buffer};
    struct kp_chunks chunks = {0};
    kp_chunks_push(&chunks, chunk);
    kp_merge_add(merge, &chunks);
}

static void compare_merges(uint32_t buffer_count, uint64_t seed, bool reads_ahead)
{
    struct stream streams[MOST_BUFFERS] = {0};
    struct kp_merge merge = {.time_of = time_of};
    static uint64_t times_ns[RECORDS];
    uint64_t time_ns = 0;
    for (size_t i = 0; i < RECORDS; i++) {
        // A few leaps are further than a rank can count.
        time_ns += i % 21000 == 20999 ? UINT64_C(1) << 62 : 1 + next_random(&seed) % 1000;
        times_ns[i] = time_ns;
        add_record(streams, &merge, next_random(&seed) % buffer_count, time_ns, 4 * (i + 1));
    }

    struct kp_spe_trace *trace = kp_spe_trace_new(buffer_count, fetch, streams);
    if (reads_ahead)
        kp_spe_trace_read_ahead(trace);
    for (size_t given = 0; given < RECORDS;) {
        size_t last = reads_ahead ? RECORDS : given + next_random(&seed) % 500;
        last = KP_MIN(last, (size_t)RECORDS - 1);
        uint64_t until = reads_ahead ? UINT64_MAX : times_ns[last];
        if (!reads_ahead)
            kp_spe_trace_wake(trace);
        for (struct kp_spe_run run; (run = kp_spe_trace_next(trace, until, 50)).count;) {
            for (size_t i = 0; i < run.count; i++, given++) {
                const struct twin *twin = (const void *)kp_merge_next(&merge, times_ns[last] + 1);
                assert_non_null(twin);
                assert_int_equal(run.buffers[i], twin->buffer);
                assert_int_equal(run.records[i].time, twin->time_ns);
                // Without its top byte the address is unusual, so the whole record comes along.
                assert_true(run.records[i].kind & KP_SPE_UNUSUAL);
                assert_int_equal(run.records[i].whole->values[KP_SPE_PC], twin->pc);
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
    for (size_t i = 0; i < KP_COUNT(BUFFER_COUNTS); i++) {
        compare_merges(BUFFER_COUNTS[i], 11 + i, false);
        compare_merges(BUFFER_COUNTS[i], 21 + i, true);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gives_records_in_the_order_of_the_general_merge),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
