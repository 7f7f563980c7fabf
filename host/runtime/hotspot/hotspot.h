// Java's frames, in HotSpot 17, 21 and 25.
#pragma once

#include "runtime/runtime.h"

extern const struct kp_runtime kp_hotspot_runtime;
