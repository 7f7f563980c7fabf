#include "spe/ahead.h"

#include "base/memory.h"
#include "base/thread.h"

#include <sched.h>
#include <sys/mman.h>

// Waking a thread costs as much as a block or two, so the reader is many blocks ahead, and is woken
// only when it can fill several.
enum {
    DEPTH = 16,
    RECORDS_IN_ALL = 1 << 15,
    LEAST_BLOCK_RECORDS = 16,
    MOST_BLOCK_RECORDS = 512,
    MOST_LANES = 512,
    MOST_STRETCHES = 16,
};

struct queue {
    struct kp_spe_block blocks[DEPTH];
    size_t filled; // these two only grow
    size_t given;  // the last of which is still in use
    bool has_ended;
};

struct kp_spe_ahead {
    struct kp_spe_lane *lanes;
    size_t count;
    pthread_t thread;
    pthread_mutex_t lock; // guards the queues' counts, and what follows
    pthread_cond_t has_room;
    pthread_cond_t has_blocks;
    struct queue *queues;
    const struct queue *awaited;     // or NULL
    void *stretches[MOST_STRETCHES]; // to fault in
    size_t stretches_asked;          // these two only grow
    size_t stretches_done;
    bool is_stopping;
};

// The one with the fewest blocks to give, if any has room.
static struct queue *neediest(const struct kp_spe_ahead *ahead)
{
    struct queue *found = NULL;
    size_t fewest = DEPTH - 1;
    for (struct queue *queue = ahead->queues; queue < ahead->queues + ahead->count; queue++) {
        if (!queue->has_ended && queue->filled - queue->given < fewest) {
            fewest = queue->filled - queue->given;
            found = queue;
        }
    }
    return found;
}

static bool is_well_stocked(const struct queue *queue)
{
    return queue->has_ended || queue->filled - queue->given >= DEPTH / 2;
}

// Returns whether there was a stretch. It changes no byte, so one that has been freed does no harm.
static bool fault_in(struct kp_spe_ahead *ahead)
{
    if (ahead->stretches_done == ahead->stretches_asked)
        return false;
    void *stretch = ahead->stretches[ahead->stretches_done++ % MOST_STRETCHES];
    pthread_mutex_unlock(&ahead->lock);
    madvise(stretch, KP_SPE_STRETCH_BYTES, MADV_POPULATE_WRITE);
    pthread_mutex_lock(&ahead->lock);
    return true;
}

static void *work(void *context)
{
    struct kp_spe_ahead *ahead = context;
    pthread_setname_np(pthread_self(), "kperf-spe");
    pthread_mutex_lock(&ahead->lock);
    while (!ahead->is_stopping) {
        struct queue *queue = neediest(ahead);
        if (!queue) {
            if (!fault_in(ahead))
                pthread_cond_wait(&ahead->has_room, &ahead->lock);
            continue;
        }
        struct kp_spe_block *block = &queue->blocks[queue->filled % DEPTH];
        pthread_mutex_unlock(&ahead->lock);
        kp_spe_lane_fill(&ahead->lanes[queue - ahead->queues], block);
        pthread_mutex_lock(&ahead->lock);
        queue->filled++;
        queue->has_ended = block->first == block->end;
        if (queue == ahead->awaited && is_well_stocked(queue))
            pthread_cond_signal(&ahead->has_blocks);
    }
    pthread_mutex_unlock(&ahead->lock);
    return NULL;
}

struct kp_spe_ahead *kp_spe_ahead_start(struct kp_spe_lane *lanes, size_t count)
{
    cpu_set_t cpus;
    if (count > MOST_LANES ||
        (sched_getaffinity(0, sizeof(cpus), &cpus) == 0 && CPU_COUNT(&cpus) < 2))
        return NULL;
    struct kp_spe_ahead *ahead = KP_NEW(struct kp_spe_ahead);
    *ahead = (struct kp_spe_ahead){
        .lanes = lanes,
        .count = count,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .has_room = PTHREAD_COND_INITIALIZER,
        .has_blocks = PTHREAD_COND_INITIALIZER,
        .queues = kp_alloc(count, sizeof(struct queue)),
    };
    for (size_t i = 0; i < count * DEPTH; i++) {
        size_t share = RECORDS_IN_ALL / (count * DEPTH);
        ahead->queues[i / DEPTH].blocks[i % DEPTH].room.count =
            KP_MIN(KP_MAX(share, LEAST_BLOCK_RECORDS), MOST_BLOCK_RECORDS);
    }
    if (kp_thread_start(&ahead->thread, work, ahead) == 0)
        return ahead;
    free(ahead->queues);
    free(ahead);
    return NULL;
}

void kp_spe_ahead_free(struct kp_spe_ahead *ahead)
{
    pthread_mutex_lock(&ahead->lock);
    ahead->is_stopping = true;
    pthread_cond_signal(&ahead->has_room);
    pthread_mutex_unlock(&ahead->lock);
    pthread_join(ahead->thread, NULL);
    for (size_t i = 0; i < ahead->count * DEPTH; i++)
        free(ahead->queues[i / DEPTH].blocks[i % DEPTH].memory);
    free(ahead->queues);
    free(ahead);
}

const struct kp_spe_block *kp_spe_ahead_next(struct kp_spe_ahead *ahead, size_t lane)
{
    struct queue *queue = &ahead->queues[lane];
    pthread_mutex_lock(&ahead->lock);
    if (!is_well_stocked(queue))
        pthread_cond_signal(&ahead->has_room);
    ahead->awaited = queue;
    while (queue->given == queue->filled)
        pthread_cond_wait(&ahead->has_blocks, &ahead->lock);
    ahead->awaited = NULL;
    const struct kp_spe_block *block = &queue->blocks[queue->given++ % DEPTH];
    pthread_mutex_unlock(&ahead->lock);
    return block;
}

void kp_spe_ahead_fault_in(struct kp_spe_ahead *ahead, void *stretch)
{
    pthread_mutex_lock(&ahead->lock);
    if (ahead->stretches_asked - ahead->stretches_done < MOST_STRETCHES)
        ahead->stretches[ahead->stretches_asked++ % MOST_STRETCHES] = stretch;
    pthread_mutex_unlock(&ahead->lock);
}
