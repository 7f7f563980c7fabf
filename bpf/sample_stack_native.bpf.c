// The same program for targets without a language runtime. Much of the verifier's work goes by a
// program's length, dead code included, so this one loads far sooner.
#define KP_WITHOUT_RUNTIMES
#include "sample_stack.bpf.c" // NOLINT(bugprone-suspicious-include): it is built twice
