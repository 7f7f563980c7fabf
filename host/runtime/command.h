// Guesses which runtimes a command will have, so that their hooks can be ready when it starts.
#pragma once

#include "process/target.h"

// Sets a target's `expected_runtimes` and `expected_files`. It looks at `program` and at each of
// `words`, as in `sh -c "python3 x.py"`: at its name, at its interpreter if it is a script, and
// otherwise at the program and the libraries that it is linked with.
void kp_runtimes_of_command(const char *program, const char *words, struct kp_target *target);
