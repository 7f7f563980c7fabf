// Downloads debug files, and only if DEBUGINFOD_URLS is set.
#pragma once

#include <stdbool.h>

// A descriptor of the debug file, or of the executable, with that build id; or -1. It waits for
// the server, while the collector goes on capturing. `label` is shown meanwhile. The caller frees
// `*path`.
int kp_debuginfod_fetch(const char *build_id, bool executable, const char *label, char **path);
