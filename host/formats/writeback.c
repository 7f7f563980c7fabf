#include "formats/writeback.h"

#include "base/macros.h"

#include <fcntl.h>
#include <unistd.h>

// A multiple of the size of a folio, which is sent and dropped only as a whole.
#define STEP_BYTES ((uint64_t)4 << 20)
// Few enough for a disk's queue to take at once.
#define MOST_UNDER_WAY (4 * STEP_BYTES)

// cachestat(2), of Linux 6.5, which older headers lack. It has this number on all architectures.
#define CACHESTAT 451

struct cache_state {
    uint64_t cached, dirty, under_writeback, evicted, recently_evicted;
};

// False where the kernel cannot tell.
static bool is_on_disk(int fd, uint64_t start)
{
    uint64_t range[] = {start, STEP_BYTES};
    struct cache_state pages = {0};
    return syscall(CACHESTAT, fd, range, &pages, 0) == 0 && !pages.dirty && !pages.under_writeback;
}

static void drop_and_send(struct kp_task *task)
{
    struct kp_writeback *writeback = KP_CONTAINER(task, struct kp_writeback, task);
    int fd = writeback->fd;
    for (; writeback->dropped < writeback->sent && is_on_disk(fd, writeback->dropped);
         writeback->dropped += STEP_BYTES)
        posix_fadvise(fd, (off_t)writeback->dropped, STEP_BYTES, POSIX_FADV_DONTNEED);

    uint64_t end = writeback->sendable;
    if (!writeback->will_sync)
        end = KP_MIN(end, writeback->dropped + MOST_UNDER_WAY);
    if (end > writeback->sent)
        sync_file_range(fd, (off_t)writeback->sent, (off_t)(end - writeback->sent),
                        SYNC_FILE_RANGE_WRITE);
    writeback->sent = end;
}

void kp_writeback_advance(struct kp_writeback *writeback, int fd, uint64_t size)
{
    writeback->written += size;
    if (writeback->written - writeback->sendable < STEP_BYTES)
        return;
    kp_task_wait(&writeback->task);
    writeback->fd = fd;
    writeback->sendable = writeback->written - writeback->written % STEP_BYTES;
    writeback->task.run = drop_and_send;
    kp_task_start(&writeback->task);
}

void kp_writeback_finish(struct kp_writeback *writeback)
{
    kp_task_wait(&writeback->task);
}
