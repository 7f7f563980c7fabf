// Opens a perf.data, and closes it with its last reference.
#pragma once

#include "formats/perfdata/file.h"

// `path` is "-" for standard input. `symbols` is a directory, or NULL.
struct kp_perfdata *kp_perfdata_open(const char *path, const char *symbols, struct kp_error *err);
struct kp_perfdata *kp_perfdata_retain(struct kp_perfdata *file);
void kp_perfdata_release(struct kp_perfdata *file); // takes NULL
