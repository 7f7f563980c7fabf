// The takers with the walker and every runtime's hooks.
#define KP_WALKS true
#define KP_HOOKS (-1)
#include "taker.h"
