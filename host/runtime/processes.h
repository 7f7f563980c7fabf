// Which runtimes each live process has, and what each keeps about it. For the loop thread only.
#pragma once

#include "base/map.h"
#include "runtime/runtime.h"

// Zero it, and set `publish`.
struct kp_runtimes {
    // Tells the walker of a process, or with NULL that it has gone.
    void (*publish)(struct kp_runtimes *runtimes, struct kp_runtime_key key,
                    const struct kp_runtime_process *process);
    uint32_t found; // a bit for each runtime that a process has had

    struct kp_map processes; // by pid
    struct kp_map files;     // the identities that have been published
    uint64_t swept_ns;
    kp_spliced_frames lists[2];
    KP_VEC(struct kp_runtime_frame) captured;
};

// A bit for each runtime that there is, or 0 while they are left out.
uint32_t kp_runtimes_known(void);

// The bit of the runtime that a file is named like, or 0. Any thread may ask.
uint32_t kp_runtimes_expect(const char *path);

// A bit for each runtime that a module holds.
uint32_t kp_runtimes_in(struct kp_module *module);

// Says whether the sources that are opened from now on give native frames alone. The parts of a
// source each ask kp_runtimes_known as they open. Returns what was said before.
bool kp_runtimes_leave_out(bool leaves_out);

void kp_runtimes_free(struct kp_runtimes *runtimes);

// Looks for runtimes in a process, if it has mapped anything since the last look. `start_stack` is
// as in struct kp_runtime_process.
void kp_runtimes_visit(struct kp_runtimes *runtimes, const struct kp_runtime_view *view,
                       uint64_t start_stack);

// Tells the walker of the runtime in a file that no process has mapped yet.
void kp_runtimes_foresee(struct kp_runtimes *runtimes, struct kp_module *module);

// Lets each runtime whose bit is in `present` splice its frames in. `stack` has those of all of
// them, and gets the result as its `frames`, which last until the next call.
void kp_runtimes_splice(struct kp_runtimes *runtimes, uint32_t present, uint64_t start_stack,
                        struct kp_runtime_stack *stack);

// What steps over generated code in that process's stack dumps. Its runtime is added to `*present`.
struct kp_foreign_stepper kp_runtimes_stepper(const struct kp_runtimes *runtimes, pid_t pid,
                                              uint64_t start_stack, uint32_t *present);
