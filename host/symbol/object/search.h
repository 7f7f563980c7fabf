// Finds the files that belong to a module. A file is taken only if its build id, or else the
// checksum of a debug link, proves it to be the right one. The caller closes each result.
// Outside the process's root, only our own stores of debug files are searched.
#pragma once

#include "symbol/elf/binary.h"

struct kp_search {
    const char *path;      // of the module, as its process saw it
    const char *build_id;  // may be empty
    const char *directory; // the `symbols` option, or NULL
    int root;              // of the process, or KP_OWN_ROOT
    bool may_download;     // from debuginfod, if DEBUGINFOD_URLS is set
    bool may_be_packed;    // as a whole, like a kernel module
};

// The file that was loaded, for a module that holds none. Without a build id, as in some
// recordings, the path has to be trusted.
struct kp_binary *kp_search_loaded(const struct kp_search *search);

// The path of `name` in the entry of perf's build-id cache in `directory`, or by default in the
// user's. NULL without a build id. The caller frees it.
char *kp_search_perf_cache(const char *directory, const char *build_id, const char *name);

// A file that has `section`, which was stripped from `loaded`. That is NULL if it is not at hand.
struct kp_binary *kp_search_debug(const struct kp_search *search, const struct kp_binary *loaded,
                                  const char *section);

// The file into which dwz moved what `debug` shares with others.
struct kp_binary *kp_search_shared(const struct kp_search *search, const struct kp_binary *debug);

// The .dwp package of the split units of `debug`. Each unit in it has an id that proves it right.
struct kp_binary *kp_search_package(const struct kp_search *search, const struct kp_binary *debug);

// The symbols that MiniDebugInfo keeps packed inside `loaded`.
struct kp_binary *kp_search_embedded(const struct kp_binary *loaded);
