// A perf.data as Lua sees it: one that is being read, and one that is being written.
#pragma once

#include "formats/perfdata/file.h"
#include "formats/perfdata/output.h"
#include "script/binding.h"

// What Lua calls the sections that are one text.
static const char *const KP_LUA_FEATURE_TEXTS[] = {
    [KP_FEATURE_HOSTNAME] = "hostname", [KP_FEATURE_OSRELEASE] = "kernel",
    [KP_FEATURE_VERSION] = "version",   [KP_FEATURE_ARCH] = "arch",
    [KP_FEATURE_CPUDESC] = "cpu",       [KP_FEATURE_CPUID] = "cpuid",
};

// These borrow the object at `index`, and raise a usage error for anything else.
struct kp_perfdata *kp_lua_check_perfdata(lua_State *L, int index);
struct kp_perfdata_output *kp_lua_check_perfdata_output(lua_State *L, int index);
