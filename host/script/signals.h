// SIGINT and SIGTERM: the first asks the run to end, and the next ends the host on the spot.
// These are plain handlers, since nothing else interrupts a compiled Lua loop.
#pragma once

#include "base/error.h"

bool kp_signals_catch(struct kp_error *err);

bool kp_signals_interrupted(void);

// Becomes readable at the first signal.
int kp_signals_fd(void);
