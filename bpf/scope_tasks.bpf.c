// scope.bpf.c for a host in the first pid namespace and a target without cgroups. It touches
// no kernel type, which makes it quicker to load.
#define TASKS_ONLY true
#include "scope.bpf.c" // NOLINT(bugprone-suspicious-include)
