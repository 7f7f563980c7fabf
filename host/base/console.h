// What the host says on standard error. For the loop thread only.
#pragma once

#include "base/macros.h"

// Prints "kperf-lua: " and `text`, made printable line by line.
void kp_console_say(const char *text);

// Says a warning, unless the same one was said before. By convention "\n  " starts the remedy.
void kp_warn(const char *format, ...) KP_PRINTF(1);

// Shows `text` on a line that the next status or message replaces; NULL clears it.
// Does nothing unless standard error is a terminal.
void kp_console_status(const char *text);
