// Guesses which runtimes a command will have, so that their hooks can be ready when it starts.
#pragma once

#include <stdint.h>

// A bit for each runtime that one of `words` is named like, as in `sh -c "python3 x.py"`, or the
// interpreter of `program` if that is a script.
uint32_t kp_runtimes_of_command(const char *program, const char *words);
