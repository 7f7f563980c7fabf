// Attaches BPF programs, by descriptor, to what is to run them.
#pragma once

#include "base/error.h"
#include "base/vec.h"
#include "process/target.h"

enum kp_site_kind {
    KP_SITE_TRACEPOINT, // `name` is "system:name"
    KP_SITE_RAW,    // `name` is a raw tracepoint, or NULL if the program was loaded for its place
    KP_SITE_KPROBE, // `name` is a function
    KP_SITE_UPROBE,
    KP_SITE_EVENT, // `name` is as in kp_event_parse
};

struct kp_attach_point {
    enum kp_site_kind kind;
    const char *label; // for messages
    const char *name;
    int file_fd;               // of a uprobe
    uint64_t offset;           // in the file, or in a kprobe's function
    uint64_t semaphore_offset; // in the file; or 0
    bool on_return;            // by the kernel's changing of the return address
    uint64_t period;           // an event has this or `hz`
    uint64_t hz;
    pid_t tid; // sets a uprobe in just that thread's process; or 0
};

// Zeroed, it is empty.
struct kp_links {
    KP_VEC(int) quick;
    KP_VEC(int) slow; // closing one waits a tenth of a second for the kernel
    // Events on the target's threads, which keep uprobes in their processes and in later children.
    KP_VEC(int) inherited;
    KP_VEC(uint64_t) tracepoints; // the ids of those uprobes
    // Those in which the latest site lasts only as long as the first thread.
    kp_pids processes;
};

// The program runs for at least the tasks of `target`, and must itself leave out the others.
bool kp_links_attach(struct kp_links *links, int program_fd, const struct kp_attach_point *site,
                     const struct kp_target *target, struct kp_error *err);

// Sets a uprobe in the target's processes and their later children, and in no other. Where that
// cannot be done it returns false, and the program does not run. kp_links_attach tries this first.
bool kp_links_inherit(struct kp_links *links, int program_fd, const struct kp_attach_point *site,
                      const struct kp_target *target);

// Sets the inherited uprobes in every process, for a child that has lost its events.
bool kp_links_spread(struct kp_links *links, struct kp_error *err);

// Loads bpf/tail_calls.bpf.c in front of a return probe's program. It lends two programs: for the
// function's entry, and for the return instructions.
bool kp_links_follow_tail_calls(struct kp_links *links, int program_fd, int *on_entry,
                                int *on_return, struct kp_error *err);

// Does not wait for the kernel, so programs may go on running for a moment. Leaves it empty.
void kp_links_close(struct kp_links *links);
