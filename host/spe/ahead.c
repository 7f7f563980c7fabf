#include "spe/ahead.h"

#include "base/memory.h"
#include "base/workers.h"

#include <pthread.h>
#include <sys/mman.h>

// Waking a thread costs as much as a block or two, so the reader is many blocks ahead, and is woken
// only when it can fill several.
enum {
    DEPTH = 16,
    RECORDS_IN_ALL = 1 << 15,
    LEAST_BLOCK_RECORDS = 16,
    MOST_BLOCK_RECORDS = 512,
    MOST_QUEUES = 512,
    MOST_STRETCHES = 16,
};

struct stock {
    struct kp_spe_block blocks[DEPTH];
    size_t filled; // these two only grow
    size_t given;  // the last of which is still in use
    bool has_ended;
};

struct kp_spe_ahead {
    struct kp_spe_queue *queues;
    size_t count;
    struct kp_task task;  // it fills blocks until there is no room, and is then started again
    pthread_mutex_t lock; // guards the stocks' counts, and what follows
    pthread_cond_t has_blocks;
    enum {
        RESTING,
        STARTED,
        WORKING,
    } state;
    struct stock *stocks;
    const struct stock *awaited;     // or NULL
    void *stretches[MOST_STRETCHES]; // to fault in
    size_t stretches_asked;          // these two only grow
    size_t stretches_done;
    bool is_stopping;
};

// The one with the fewest blocks to give, if any has room.
static struct stock *neediest(const struct kp_spe_ahead *ahead)
{
    struct stock *found = NULL;
    size_t fewest = DEPTH - 1;
    for (struct stock *stock = ahead->stocks; stock < ahead->stocks + ahead->count; stock++) {
        if (!stock->has_ended && stock->filled - stock->given < fewest) {
            fewest = stock->filled - stock->given;
            found = stock;
        }
    }
    return found;
}

static bool is_well_stocked(const struct stock *stock)
{
    return stock->has_ended || stock->filled - stock->given >= DEPTH / 2;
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
        struct stock *stock = neediest(ahead);
        if (!stock) {
            if (!fault_in(ahead))
                break;
            continue;
        }
        struct kp_spe_block *block = &stock->blocks[stock->filled % DEPTH];
        pthread_mutex_unlock(&ahead->lock);
        kp_spe_queue_fill(&ahead->queues[stock - ahead->stocks], block);
        pthread_mutex_lock(&ahead->lock);
        stock->filled++;
        stock->has_ended = block->first == block->end;
        if (stock == ahead->awaited && is_well_stocked(stock))
            pthread_cond_signal(&ahead->has_blocks);
    }
    ahead->state = RESTING;
    pthread_cond_signal(&ahead->has_blocks);
    pthread_mutex_unlock(&ahead->lock);
}

struct kp_spe_ahead *kp_spe_ahead_start(struct kp_spe_queue *queues, size_t count)
{
    if (count > MOST_QUEUES || kp_workers_count() < 2)
        return NULL;
    struct kp_spe_ahead *ahead = KP_NEW(struct kp_spe_ahead);
    *ahead = (struct kp_spe_ahead){
        .queues = queues,
        .count = count,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .task.run = work,
        .has_blocks = PTHREAD_COND_INITIALIZER,
        .stocks = kp_alloc(count, sizeof(struct stock)),
    };
    for (size_t i = 0; i < count * DEPTH; i++) {
        size_t share = RECORDS_IN_ALL / (count * DEPTH);
        ahead->stocks[i / DEPTH].blocks[i % DEPTH].room.count =
            KP_MIN(KP_MAX(share, LEAST_BLOCK_RECORDS), MOST_BLOCK_RECORDS);
    }
    return ahead;
}

void kp_spe_ahead_free(struct kp_spe_ahead *ahead)
{
    pthread_mutex_lock(&ahead->lock);
    ahead->is_stopping = true;
    pthread_mutex_unlock(&ahead->lock);
    kp_task_wait(&ahead->task);
    for (size_t i = 0; i < ahead->count * DEPTH; i++)
        free(ahead->stocks[i / DEPTH].blocks[i % DEPTH].memory);
    free(ahead->stocks);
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

const struct kp_spe_block *kp_spe_ahead_next(struct kp_spe_ahead *ahead, size_t queue)
{
    struct stock *stock = &ahead->stocks[queue];
    pthread_mutex_lock(&ahead->lock);
    if (!is_well_stocked(stock) && ahead->state == RESTING)
        finish_task(ahead, true);
    ahead->awaited = stock;
    while (stock->given == stock->filled) {
        if (ahead->state == WORKING)
            pthread_cond_wait(&ahead->has_blocks, &ahead->lock);
        else
            finish_task(ahead, ahead->state == RESTING);
    }
    ahead->awaited = NULL;
    const struct kp_spe_block *block = &stock->blocks[stock->given++ % DEPTH];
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
