// The takers with the walker and LuaJIT's hooks.
#define KP_WALKS true
#define KP_HOOKS (1 << KP_RUNTIME_LUAJIT)
#include "taker.h"
