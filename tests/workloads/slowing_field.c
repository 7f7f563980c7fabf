// Reads `totals.hits` for a while. Then it follows `bucket.next` through the heap between system
// calls, so that fewer of its cycles go to its own instructions.
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum {
    BUCKETS = 64,
    PHASE_MS = 150,
    // The stand-in for SPE has every eighth cache line come from DRAM. With all buckets on those,
    // their share of the cycles does not hang on a handful of samples.
    BUCKET_BYTES = 8 * 64,
};

struct bucket {
    _Alignas(BUCKET_BYTES) long key;
    struct bucket *volatile next;
};

struct totals {
    volatile long hits;
} totals;

static long cpu_ms(void)
{
    return clock() / (CLOCKS_PER_SEC / 1000);
}

__attribute__((noinline)) static void walk(const struct bucket *bucket)
{
    while (bucket)
        bucket = bucket->next;
}

__attribute__((noinline)) static struct bucket *make_buckets(void)
{
    struct bucket *buckets = aligned_alloc(BUCKET_BYTES, BUCKETS * sizeof *buckets);
    for (int i = 0; i < BUCKETS; i++)
        buckets[i].next = i + 1 < BUCKETS ? &buckets[i + 1] : NULL;
    return buckets;
}

int main(void)
{
    struct bucket *buckets = make_buckets();
    while (cpu_ms() < PHASE_MS) {
        for (int i = 0; i < 100000; i++)
            (void)totals.hits;
    }
    while (cpu_ms() < 2L * PHASE_MS) {
        for (int i = 0; i < 100; i++) {
            walk(buckets);
            getppid();
        }
    }
    free(buckets);
    return 0;
}
