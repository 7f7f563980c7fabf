#include "formats/writeback.h"

#include "base/macros.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

// A multiple of the size of a folio, which is sent and dropped only as a whole.
#define STEP_BYTES ((uint64_t)4 << 20)
// Few enough for a disk's queue to take at once.
#define MOST_UNDER_WAY (4 * STEP_BYTES)
#define ALLOCATED_BYTES (4 * STEP_BYTES)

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

// That spares the file system a reservation for each block, a third of the work of writing.
static void allocate_ahead(struct kp_writeback *writeback)
{
    if (writeback->allocated >= writeback->sendable + 2 * STEP_BYTES)
        return;
    uint64_t start = KP_MAX(writeback->allocated, writeback->written);
    writeback->allocated = writeback->sendable + STEP_BYTES + ALLOCATED_BYTES;
    fallocate(writeback->fd, FALLOC_FL_KEEP_SIZE, (off_t)start,
              (off_t)(writeback->allocated - start));
}

void kp_writeback_advance(struct kp_writeback *writeback, int fd, uint64_t size)
{
    writeback->written += size;
    if (writeback->written - writeback->sendable < STEP_BYTES)
        return;
    kp_task_wait(&writeback->task);
    writeback->fd = fd;
    writeback->sendable = writeback->written - writeback->written % STEP_BYTES;
    allocate_ahead(writeback);
    writeback->task.run = drop_and_send;
    kp_task_start(&writeback->task);
}

void kp_writeback_finish(struct kp_writeback *writeback)
{
    kp_task_wait(&writeback->task);
    struct stat status;
    // A failure only wastes those blocks.
    if (writeback->allocated && fstat(writeback->fd, &status) == 0 &&
        ftruncate(writeback->fd, status.st_size) != 0)
        errno = 0;
    writeback->allocated = 0;
}
