// LuaJIT 2.1. bpf/runtime/luajit.h captures its frames.
#pragma once

#include "runtime/runtime.h"

extern const struct kp_runtime kp_luajit_runtime;
