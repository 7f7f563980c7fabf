// The takers with the walker and CPython's hooks.
#define KP_WALKS true
#define KP_HOOKS (1 << KP_RUNTIME_PYTHON)
#include "taker.h"
