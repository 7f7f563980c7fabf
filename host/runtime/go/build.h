// What a Go program's file says of its runtime, stripped or not. bpf/goroutine.h reads the process.
#pragma once

#include "symbol/elf/binary.h"

enum {
    KP_GO_TEXT_BYTES = 64,
    KP_GO_WAIT_REASONS = 64,
};

// The N of Go 1.N; 0 if it is older than 1.18, or does not say.
unsigned kp_go_version(const struct kp_binary *binary);

// Why goroutines park, by the runtime's numbers. Returns how many there are, which may be 0.
size_t kp_go_wait_reasons(const struct kp_binary *binary,
                          char reasons[KP_GO_WAIT_REASONS][KP_GO_TEXT_BYTES]);
