// SIGINT and SIGTERM: the first asks the run to end, and the next ends the host on the spot.
// SIGHUP, and the leaving of standard output's reader, ask too, but never count as the second.
// These are plain handlers, since nothing else interrupts a compiled Lua loop.
#pragma once

#include "base/error.h"

#include <stdint.h>

bool kp_signals_catch(struct kp_error *err);

// When the first came; 0 if none has.
uint64_t kp_signals_interrupted_ns(void);

// Makes the next count as the first again. False, with nothing changed, after any but SIGINT.
bool kp_signals_forget(void);

// For after a write to standard output has failed. False, and the run ends, if nobody reads it.
bool kp_signals_check_reader(void);
// Whether that has happened.
bool kp_signals_reader_left(void);

// Becomes readable at the first signal.
int kp_signals_fd(void);
