// A perf.data has only addresses and mappings. So each line of a script function is saved as a page
// of its own, whose path says what it is: "[python] Server.handle\t/srv/app.py:12". perf shows that
// path in place of a name.
#pragma once

#include "symbol/names.h"

// Where the frame's address lies in that page. The byte before it is in the page too.
#define KP_SCRIPT_PATH_OFFSET 8

// The module of HotSpot's stubs, which are of no language but too have only names.
#define KP_STUB_MODULE "[jvm]"
#define KP_STUB_LABEL "jvm"
bool kp_is_stub_module(const struct kp_module *module); // which may be NULL

// The caller frees it.
char *kp_script_path(const char *language, const struct kp_source_frame *frame);

bool kp_is_script_path(const char *path);

// A new reference to the module that such a path stands for; NULL for any other path.
struct kp_module *kp_script_path_module(const char *path);
