// A file that appears whole or not at all: it has no name until it is complete, and is on disk
// before it replaces another. A symbolic link at its path is replaced, never followed; those among
// its directories are judged as base/destination.h says. It is private unless it replaces one that
// was not.
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "base/workers.h"
#include "formats/writeback.h"

struct kp_output {
    struct kp_buffer pending; // append to this, and call kp_output_drain now and then
    char *path;
    int directory;
    const char *name;     // the end of `path`
    char *temporary_name; // only where the file system needs one
    int fd;               // -1 once committed
    int errnum;           // of the first write that failed, once that is known

    // What was pending is written by a worker, while more is appended.
    struct {
        struct kp_task task;
        struct kp_buffer bytes;
        int errnum;
        struct kp_writeback writeback;
    } writing;
};

// Keeps other processes of the host from reserving `path`, until `*fd` is closed. It leaves nothing
// on disk. Fails if one of them has it. `*fd` is -1 where the directory cannot be read or locked.
bool kp_output_reserve(const char *path, int *fd, struct kp_error *err);

struct kp_output *kp_output_create(const char *path, struct kp_error *err);

// Writes what is pending, if that is much. False after a failure, which commit will report.
bool kp_output_drain(struct kp_output *output);

// Appends bytes, which are not copied if they are many. False as for kp_output_drain.
bool kp_output_write(struct kp_output *output, const void *bytes, size_t size);

// Puts the file in place. Call it once.
bool kp_output_commit(struct kp_output *output, struct kp_error *err);

// Leaves no trace of a file that was not committed.
void kp_output_free(struct kp_output *output);
