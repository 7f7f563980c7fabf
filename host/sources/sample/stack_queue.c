#include "sources/sample/stack_queue.h"

#include "base/clock.h"
#include "bpf/ring.h"
#include "programs/stack.h"

#include <linux/bpf.h>

// A sample and its stack are a microsecond apart, unless a hypervisor takes the CPU in between.
#define APART_NS (100 * KP_NS_PER_MS)

static const struct kp_stack_record *record_of(const struct kp_ring_entry *entry)
{
    return (const void *)(entry + 1);
}

// The chunk's `to_ns` becomes no earlier than any of its records.
static void index_chunk(struct kp_stack_queue *queue, struct kp_chunk *chunk)
{
    for (size_t at = 0; at < chunk->size;) {
        const struct kp_ring_entry *entry = (const void *)(chunk->bytes + at);
        at += kp_ring_entry_bytes(entry->size & ~(uint32_t)BPF_RINGBUF_DISCARD_BIT);
        if (entry->size & BPF_RINGBUF_DISCARD_BIT)
            continue;
        const struct kp_row *head = &record_of(entry)->head;
        while (queue->cpus.count <= head->cpu)
            KP_VEC_PUSH(&queue->cpus, (struct kp_cpu_stacks){0});
        KP_VEC_PUSH(&queue->cpus.items[head->cpu].entries, entry);
        chunk->to_ns = KP_MAX(chunk->to_ns, head->time_ns);
    }
}

struct kp_chunks kp_stack_chunks_take(struct kp_chunks *chunks)
{
    struct kp_chunks stacks = {0}, others = {0};
    for (struct kp_chunk *chunk; (chunk = kp_chunks_pop(chunks));)
        kp_chunks_push(chunk->queue == KP_STACK_QUEUE ? &stacks : &others, chunk);
    kp_chunks_move(chunks, &others);
    return stacks;
}

void kp_stack_queue_add(struct kp_stack_queue *queue, struct kp_chunks *chunks)
{
    for (struct kp_chunk *chunk = chunks->first; chunk; chunk = chunk->next)
        index_chunk(queue, chunk);
    kp_chunks_move(&queue->chunks, chunks);
}

// How far a stack is from a sample in time; APART_NS or more if it cannot be that sample's. Perf
// gives no id to a task late in its exit, and a guest's address where the program saw the host's.
static uint64_t distance(const struct kp_ring_entry *entry, const struct kp_sample *sample)
{
    const struct kp_stack_record *stack = record_of(entry);
    bool is_host =
        sample->cpu_mode == PERF_RECORD_MISC_USER || sample->cpu_mode == PERF_RECORD_MISC_KERNEL;
    if ((sample->tid > 0 && (pid_t)stack->head.tid != sample->tid) ||
        (is_host && stack->ip != sample->ip))
        return APART_NS;
    return KP_MAX(stack->head.time_ns, sample->time_ns) -
           KP_MIN(stack->head.time_ns, sample->time_ns);
}

const struct kp_ring_entry *kp_stack_queue_take(struct kp_stack_queue *queue,
                                                const struct kp_sample *sample)
{
    if (sample->cpu >= queue->cpus.count)
        return NULL;
    struct kp_cpu_stacks *cpu = &queue->cpus.items[sample->cpu];
    // It is the last from before the sample's time, or the first after.
    const struct kp_ring_entry **entries = cpu->entries.items;
    size_t after = cpu->first;
    while (after < cpu->entries.count && record_of(entries[after])->head.time_ns <= sample->time_ns)
        after++;
    uint64_t behind = after > cpu->first ? distance(entries[after - 1], sample) : APART_NS;
    uint64_t ahead = after < cpu->entries.count ? distance(entries[after], sample) : APART_NS;
    cpu->first = after;
    if (KP_MIN(behind, ahead) >= APART_NS)
        return NULL;
    // Two faults of one instruction make both fit, and the nearer may be the wrong one: taking a
    // stack can last longer than the gap to the next fault. Whether perf reads its clock before or
    // after the program depends on the kernel, so the side that has fitted alone so far decides.
    bool is_behind = behind <= ahead;
    if (KP_MAX(behind, ahead) >= APART_NS)
        queue->votes_for_behind += is_behind ? 1 : -1;
    else if (queue->votes_for_behind != 0)
        is_behind = queue->votes_for_behind > 0;
    return is_behind ? entries[after - 1] : entries[cpu->first++];
}

const struct kp_ring_entry *kp_stack_queue_next(struct kp_stack_queue *queue,
                                                const struct kp_sample *sample, uint64_t ip)
{
    // Other threads come in between only if they preempt this one.
    const size_t most_passed = 16;
    if (sample->cpu >= queue->cpus.count)
        return NULL;
    struct kp_cpu_stacks *cpu = &queue->cpus.items[sample->cpu];
    const struct kp_ring_entry **entries = cpu->entries.items;
    while (cpu->first < cpu->entries.count &&
           record_of(entries[cpu->first])->head.time_ns < sample->time_ns)
        cpu->first++;
    // It stays, since one firing can make two samples.
    for (size_t i = cpu->first; i < KP_MIN(cpu->entries.count, cpu->first + most_passed); i++) {
        const struct kp_stack_record *stack = record_of(entries[i]);
        if (sample->tid > 0 && (pid_t)stack->head.tid != sample->tid)
            continue;
        // Its slot is the time since the thread's last firing. A sample from before that has lost
        // its own stack, and the registers may well be the same under other callers.
        uint64_t quiet_ns = stack->head.stack >> 32;
        bool is_near = stack->head.time_ns - sample->time_ns <= KP_MIN(quiet_ns, APART_NS);
        return is_near && (stack->ip == ip || !stack->ip) ? entries[i] : NULL;
    }
    return NULL;
}

void kp_stack_queue_forget(struct kp_stack_queue *queue, uint64_t time_ns)
{
    time_ns -= KP_MIN(time_ns, APART_NS);
    KP_VEC_EACH (cpu, &queue->cpus) {
        while (cpu->first < cpu->entries.count &&
               record_of(cpu->entries.items[cpu->first])->head.time_ns < time_ns)
            cpu->first++;
        if (cpu->first > 0)
            KP_VEC_SPLICE(&cpu->entries, 0, cpu->first, 0);
        cpu->first = 0;
    }
    while (queue->chunks.first && queue->chunks.first->to_ns < time_ns)
        kp_chunk_free(kp_chunks_pop(&queue->chunks));
}

void kp_stack_queue_clear(struct kp_stack_queue *queue)
{
    KP_VEC_EACH (cpu, &queue->cpus)
        KP_VEC_FREE(&cpu->entries);
    KP_VEC_FREE(&queue->cpus);
    kp_chunks_free(&queue->chunks);
}
