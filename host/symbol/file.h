// Gets hold of the very file behind a mapping while its process still lives, so that names stay
// right after the file is replaced or the process has gone.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

// A mapping as a record or /proc/PID/maps describes it.
struct kp_mapped {
    pid_t pid;
    uint64_t time_ns; // when it was made; 0 if it was there before we looked
    uint64_t start;
    uint64_t end;
    uint64_t file_offset;
    const char *path; // as the kernel spells it: "//anon", "[vdso]", "/x (deleted)"
    dev_t device;
    uint64_t inode;
    uint64_t inode_generation; // 0 if unknown
    const uint8_t *build_id;   // from a recording; else NULL
    size_t build_id_size;
    bool executable;
};

// What was caught of a mapping. Immutable, and counted atomically: it may change threads.
struct kp_file;

// Catches files, and shares one kp_file among mappings of the same content. Each thread has its
// own.
struct kp_opener;

struct kp_opener *kp_opener_new(void);
void kp_opener_free(struct kp_opener *opener);

// A new reference, or NULL if there is nothing to hold or it can't be proved to be what was
// mapped. Never blocks on what a process may have planted, such as a FIFO.
struct kp_file *kp_opener_catch(struct kp_opener *opener, const struct kp_mapped *mapped);

// Takes NULL too.
void kp_file_release(struct kp_file *file);
