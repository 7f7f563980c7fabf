// The takers with the walker and HotSpot's hooks.
#define KP_WALKS true
#define KP_HOOKS (1 << KP_RUNTIME_HOTSPOT)
#include "taker.h"
