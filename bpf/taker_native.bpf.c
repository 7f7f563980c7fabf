// The takers with the walker, for targets without a language runtime.
#define KP_WALKS true
#define KP_HOOKS 0
#include "taker.h"
