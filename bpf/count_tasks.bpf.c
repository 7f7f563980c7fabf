// The same programs for the commonest case, in a form that loads faster.
#define TASKS_ONLY true
#include "count.bpf.c" // NOLINT(bugprone-suspicious-include): it is built twice
