// A perf.data has only addresses and mappings. So each line of a script function is saved as a page
// of its own, whose path says what it is: "[python] Server.handle\t/srv/app.py:12". perf shows that
// path in place of a name.
#pragma once

#include "symbol/names.h"

// Where the frame's address lies in that page. The byte before it is in the page too.
#define KP_SCRIPT_PATH_OFFSET 8

// Stubs are of no language, but too have only names: those of HotSpot, and C functions as Lua's
// callers know them.
#define KP_JVM_STUB_MODULE "[jvm]"
#define KP_LUA_STUB_MODULE "[C]"

// What stands for the language in a stub's path; NULL for any other module, or for none.
const char *kp_stub_label(const struct kp_module *module);

// The caller frees it.
char *kp_script_path(const char *language, const struct kp_source_frame *frame);

bool kp_is_script_path(const char *path);

// A new reference to the module that such a path stands for; NULL for any other path.
struct kp_module *kp_script_path_module(const char *path);
