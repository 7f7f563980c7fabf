// merge_queues QUEUES: passes two million records through the merge of live capture, a drain at a
// time, and prints the nanoseconds of CPU time that each took. Which queue comes next is random.
#include "base/clock.h"
#include "collect/merge.h"

#include <stdio.h>

enum {
    RECORDS = 1 << 21,
    RECORDS_A_DRAIN = 1 << 14
};

// Of the size of a sample without a stack.
struct record {
    struct perf_event_header header;
    uint64_t time_ns;
    uint64_t rest[5];
};

static uint64_t time_of(const struct perf_event_header *record, const void *unused)
{
    (void)unused;
    return ((const struct record *)record)->time_ns;
}

static struct kp_chunks drain(uint32_t queues, uint64_t start_ns)
{
    struct kp_chunks chunks = {0};
    size_t count = RECORDS_A_DRAIN / queues;
    for (uint32_t queue = 0; queue < queues; queue++) {
        struct kp_chunk *chunk = kp_chunk_new(queue, count * sizeof(struct record));
        for (size_t i = 0; i < count; i++) {
            uint64_t jitter_ns = (uint64_t)random() % queues;
            ((struct record *)chunk->bytes)[i] = (struct record){
                .header.size = sizeof(struct record), .time_ns = start_ns + i * queues + jitter_ns};
        }
        kp_chunks_push(&chunks, chunk);
    }
    return chunks;
}

int main(int argc, char **argv)
{
    uint32_t queues = argc > 1 ? (uint32_t)strtoul(argv[1], NULL, 10) : 1;
    struct kp_merge merge = {.time_of = time_of};
    uint64_t spent_ns = 0, merged = 0;
    for (uint64_t start_ns = 0; start_ns < RECORDS; start_ns += RECORDS_A_DRAIN) {
        struct kp_chunks chunks = drain(queues, start_ns);
        uint64_t began_ns = kp_clock_ns(CLOCK_THREAD_CPUTIME_ID);
        kp_merge_add(&merge, &chunks);
        while (kp_merge_next(&merge, start_ns + RECORDS_A_DRAIN))
            merged++;
        spent_ns += kp_clock_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns;
    }
    kp_merge_clear(&merge);
    printf("%f\n", (double)spent_ns / RECORDS);
    return merged != RECORDS;
}
