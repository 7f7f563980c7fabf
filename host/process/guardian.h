// The parent of a launched command: a fresh run of this binary, so that the command holds none of
// the host's descriptors or memory while it waits. It adopts the command's orphans and ends them
// all when the host asks or dies, even of SIGKILL.
//
// Its arguments are two sockets to the host.
//   gate:  the host sends a kp_guardian_order and its strings; the command answers with a
//          kp_guardian_report, waits for one byte, and execs. That closes the gate, or another
//          report says why not.
//   leash: the guardian sends the command's status as one byte, and closes when no process is
//          left. A byte from the host asks them to end; the host's closing kills them.
#pragma once

#include <stdint.h>

#define KP_GUARDIAN_NAME "kperf-lua-guardian"

struct kp_guardian_order {
    uint32_t argument_count;
    uint32_t environment_count;
    uint32_t text_size; // of the arguments and the environment, each ended by a zero byte
};

struct kp_guardian_report {
    int32_t pid;
    int32_t errnum;
};

int kp_guardian_main(int argc, char **argv);
