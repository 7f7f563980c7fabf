// The parent of a launched command: a fresh run of this binary, so that the command holds none of
// the host's descriptors or memory while it waits. It adopts the command's orphans and ends them
// all when the host asks or dies, even of SIGKILL.
//
// Its arguments are two sockets to the host.
//   barrier:  the host sends a kp_supervisor_order and its strings; the command answers with a
//          kp_supervisor_report, waits for a uint32_t and that many bytes of changes to its
//          environment, and execs. That closes the barrier, or another report says why not.
//   lifeline: the supervisor sends the command's status as one byte, and closes when no process is
//          left. A byte from the host asks them to end; the host's closing kills them.
#pragma once

#include <stdint.h>

#define KP_SUPERVISOR_NAME "kperf-lua-supervisor"

struct kp_supervisor_order {
    uint32_t argument_count;
    uint32_t environment_count;
    uint32_t text_size; // of the arguments and the environment, each ended by a zero byte
};

// A change is one of these, then "NAME=value" and a zero byte.
enum kp_supervisor_change {
    KP_SUPERVISOR_SET = '=',
    KP_SUPERVISOR_PREPEND = '<', // to a list that colons separate
};

struct kp_supervisor_report {
    int32_t pid;
    int32_t errnum;
};

int kp_supervisor_main(int argc, char **argv);
