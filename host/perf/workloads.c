#include "perf/workloads.h"

#include "base/thread.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

// Looking at the shadow of these pages would add faults of its own.
__attribute__((no_sanitize("address"))) bool kp_workload_touch(size_t pages, struct kp_error *err)
{
    size_t page_bytes = (size_t)sysconf(_SC_PAGESIZE), size = pages * page_bytes;
    char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        return kp_fail_errno(err, errno, "cannot map %zu pages", pages);
    madvise(memory, size, MADV_NOHUGEPAGE);
    for (size_t offset = 0; offset < size; offset += page_bytes)
        ((volatile char *)memory)[offset] = 1;
    munmap(memory, size);
    return true;
}

uintptr_t kp_workload_spin(uint64_t turns)
{
    uintptr_t loop;
#ifdef __x86_64__
    __asm__ volatile("lea 1f(%%rip), %0; .p2align 4; 1: dec %1; jnz 1b"
                     : "=&r"(loop), "+r"(turns)::"cc");
#else
    __asm__ volatile("adr %0, 1f; .p2align 4; 1: subs %1, %1, 1; b.ne 1b"
                     : "=&r"(loop), "+r"(turns)::"cc");
#endif
    return loop;
}

void **kp_chain_new(size_t links, size_t stride_bytes)
{
    const size_t stride = stride_bytes / sizeof(void *);
    void **chain;
    if (posix_memalign((void **)&chain, KP_CHAIN_ALIGNMENT, links * stride_bytes) != 0)
        return NULL;
    for (size_t i = 0; i < links; i++)
        chain[i * stride] = &chain[i * stride];
    // Sattolo's shuffle leaves one cycle.
    unsigned short seed[3] = {1};
    for (size_t i = links - 1; i > 0; i--) {
        size_t other = (size_t)nrand48(seed) % i;
        void *next = chain[i * stride];
        chain[i * stride] = chain[other * stride];
        chain[other * stride] = next;
    }
    return chain;
}

uintptr_t kp_workload_chase(void **chain, uint64_t steps)
{
    uintptr_t loop;
#ifdef __x86_64__
    __asm__ volatile("lea 1f(%%rip), %0; .p2align 4; 1: mov (%1), %1; dec %2; jnz 1b"
                     : "=&r"(loop), "+r"(chain), "+r"(steps)::"cc", "memory");
#else
    __asm__ volatile("adr %0, 1f; .p2align 4; 1: ldr %1, [%1]; subs %2, %2, 1; b.ne 1b"
                     : "=&r"(loop), "+r"(chain), "+r"(steps)::"cc", "memory");
#endif
    return loop;
}

struct sharer {
    volatile uint64_t *word;
    uint64_t turns;
    pid_t tid;
    pthread_t thread;
};

// It reads another word than it writes, since a load of its own store would not reach the cache.
static void *use_line(void *argument)
{
    struct sharer *sharer = argument;
    volatile uint64_t *word = sharer->word;
    sharer->tid = gettid();
    for (uint64_t left = sharer->turns; left > 0; left--)
        word[0] = word[2];
    return NULL;
}

bool kp_workload_share(uint64_t turns, struct kp_false_sharing *result, struct kp_error *err)
{
    static _Alignas(128) uint64_t line[16];
    struct sharer sharers[2] = {{.word = line, .turns = turns}, {.word = line + 1, .turns = turns}};
    int failure = 0;
    size_t started = 0;
    while (started < 2 &&
           !(failure = kp_thread_start(&sharers[started].thread, use_line, &sharers[started])))
        started++;
    for (size_t i = 0; i < started; i++)
        pthread_join(sharers[i].thread, NULL);
    *result = (struct kp_false_sharing){(uintptr_t)line, {sharers[0].tid, sharers[1].tid}};
    return !failure || kp_fail_errno(err, failure, "cannot start a thread");
}
