// The process's one Lua state and one loop.
#pragma once

// Hands the command line to the module kperf.internal.main, then runs the loop.
_Noreturn void kp_host_run(char **argv);

// Closes the Lua state, which frees what its userdata own, and exits. Lua may be running.
_Noreturn void kp_host_exit(int status);
