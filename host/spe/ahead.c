#include "spe/ahead.h"

#include "base/memory.h"
#include "base/workers.h"

#include <pthread.h>
#include <sys/mman.h>

// Waking a thread costs as much as a block or two, so the reader is many blocks ahead, and is woken
// only when it can fill several.
enum {
    DEPTH = 96,
    MOST_STRETCHES = 16,
};

struct kp_spe_ahead {
    kp_spe_merger *merge;
    void *context;
    struct kp_task task;  // it fills blocks until there is no room, and is then started again
    pthread_mutex_t lock; // guards what follows
    pthread_cond_t has_blocks;
    enum {
        RESTING,
        STARTED,
        WORKING,
    } state;
    struct kp_spe_merged *blocks; // a ring
    size_t filled;                // these two only grow
    size_t given;                 // the last of which is still in use
    bool has_ended;
    void *stretches[MOST_STRETCHES]; // to fault in
    size_t stretches_asked;          // these two only grow
    size_t stretches_done;
    bool is_stopping;
};

static bool is_well_stocked(const struct kp_spe_ahead *ahead)
{
    return ahead->has_ended || ahead->filled - ahead->given >= DEPTH / 2;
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

static void work(struct kp_task *task)
{
    struct kp_spe_ahead *ahead = KP_CONTAINER(task, struct kp_spe_ahead, task);
    pthread_mutex_lock(&ahead->lock);
    ahead->state = WORKING;
    while (!ahead->is_stopping) {
        if (ahead->has_ended || ahead->filled - ahead->given == DEPTH - 1) {
            if (!fault_in(ahead))
                break;
            continue;
        }
        struct kp_spe_merged *block = &ahead->blocks[ahead->filled % DEPTH];
        pthread_mutex_unlock(&ahead->lock);
        if (ahead->filled < DEPTH)
            block->wholes = NULL;
        struct kp_spe_merged *next = &ahead->blocks[(ahead->filled + 1) % DEPTH];
        for (size_t at = 0; at < offsetof(struct kp_spe_merged, records); at += KP_CACHE_LINE_BYTES)
            kp_prefetch_to_write(next, at);
        ahead->merge(ahead->context, block);
        kp_stream_flush();
        pthread_mutex_lock(&ahead->lock);
        ahead->filled++;
        ahead->has_ended = block->count == 0;
        if (is_well_stocked(ahead))
            pthread_cond_signal(&ahead->has_blocks);
    }
    ahead->state = RESTING;
    pthread_cond_signal(&ahead->has_blocks);
    pthread_mutex_unlock(&ahead->lock);
}

struct kp_spe_ahead *kp_spe_ahead_start(kp_spe_merger *merge, void *context)
{
    if (kp_workers_count() < 2)
        return NULL;
    struct kp_spe_ahead *ahead = KP_NEW(struct kp_spe_ahead);
    *ahead = (struct kp_spe_ahead){
        .merge = merge,
        .context = context,
        .task.run = work,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .has_blocks = PTHREAD_COND_INITIALIZER,
        .state = STARTED,
        .blocks = kp_realloc_dense(NULL, DEPTH, sizeof(struct kp_spe_merged)),
    };
    kp_task_start(&ahead->task);
    return ahead;
}

void kp_spe_ahead_free(struct kp_spe_ahead *ahead)
{
    pthread_mutex_lock(&ahead->lock);
    ahead->is_stopping = true;
    pthread_mutex_unlock(&ahead->lock);
    kp_task_wait(&ahead->task);
    for (size_t i = 0; i < KP_MIN(ahead->filled, DEPTH); i++)
        free(ahead->blocks[i].wholes);
    free(ahead->blocks);
    free(ahead);
}

// Runs it here if no worker has begun it. Needs the lock, and gives that up meanwhile.
static void finish_task(struct kp_spe_ahead *ahead, bool starts_again)
{
    ahead->state = starts_again ? STARTED : ahead->state;
    pthread_mutex_unlock(&ahead->lock);
    kp_task_wait(&ahead->task);
    if (starts_again)
        kp_task_start(&ahead->task);
    pthread_mutex_lock(&ahead->lock);
}

const struct kp_spe_merged *kp_spe_ahead_next(struct kp_spe_ahead *ahead)
{
    pthread_mutex_lock(&ahead->lock);
    if (!is_well_stocked(ahead) && ahead->state == RESTING)
        finish_task(ahead, true);
    while (ahead->given == ahead->filled) {
        if (ahead->state == WORKING)
            pthread_cond_wait(&ahead->has_blocks, &ahead->lock);
        else
            finish_task(ahead, ahead->state == RESTING);
    }
    const struct kp_spe_merged *block = &ahead->blocks[ahead->given++ % DEPTH];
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
