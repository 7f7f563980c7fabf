// A command that the host starts. Neither it nor its descendants outlive the host.
#pragma once

#include "base/error.h"

#include <sys/types.h>

struct kp_command {
    const char *const *argv;        // ends with NULL
    const char *const *environment; // "NAME=value"; ends with NULL
    const char *cwd;                // NULL, here and below, means as the host's
    const char *cpus;               // a CPU list to run on
    const char *streams[3];         // files for standard input, output and error
};

struct kp_launch;

struct kp_launch_state {
    bool exited;
    int status;    // its code, or 128 + signal
    bool all_gone; // no descendant is left either
};

// Makes the process and holds it just before exec. The caller owns the result.
struct kp_launch *kp_launch_hold(const struct kp_command *command, struct kp_error *err);

// These change a variable of a command that is held: set it, or put `value` first in its list.
void kp_launch_set(struct kp_launch *launch, const char *name, const char *value);
void kp_launch_prepend(struct kp_launch *launch, const char *name, const char *value);

// Takes over a descriptor, and keeps it open for as long as the command or a descendant may run.
void kp_launch_keep(struct kp_launch *launch, int fd);

// Lets it exec, and returns once it has.
bool kp_launch_start(struct kp_launch *launch, struct kp_error *err);

pid_t kp_launch_pid(const struct kp_launch *launch);
// The process whose descendants are exactly the command and its own.
pid_t kp_launch_supervisor(const struct kp_launch *launch);
// Readable when kp_launch_poll has news; it is open until kp_launch_end.
int kp_launch_fd(const struct kp_launch *launch);
struct kp_launch_state kp_launch_poll(struct kp_launch *launch);

// Does nothing once the command has exited.
bool kp_launch_signal(struct kp_launch *launch, int signal, struct kp_error *err);

// Sends what is left SIGTERM and, a second later, SIGKILL. Waits for that, and closes all
// descriptors. Freeing does it too.
void kp_launch_end(struct kp_launch *launch);
void kp_launch_free(struct kp_launch *launch);

// Kills every launched process and waits for that. Safe in a signal handler that then exits.
void kp_launch_abandon_all(void);
