// Sends a long file to the disk while it is written, and drops from the page cache what has
// arrived. So it takes no pages from the machine's services, and reuses a few instead of touching
// fresh ones, which a virtual machine may have to get from its host at a tenth of the speed. It
// does not wait for a slower disk: then the file stays in the cache like any other.
#pragma once

#include "base/workers.h"

#include <stdint.h>

// Zeroed, it is at the start of a file.
struct kp_writeback {
    bool will_sync; // so all of the file may as well be sent, however slow the disk
    uint64_t written;
    uint64_t allocated;

    // A worker makes the calls, while more is written. The offsets are each at or past the one
    // before.
    struct kp_task task;
    int fd;
    uint64_t dropped;
    uint64_t sent;
    uint64_t sendable;
};

// Call it after appending `size` bytes. It only gives advice, so a failure shows at a sync.
void kp_writeback_advance(struct kp_writeback *writeback, int fd, uint64_t size);
// Call it before closing the file. It gives back the blocks that were allocated past the end.
void kp_writeback_finish(struct kp_writeback *writeback);
