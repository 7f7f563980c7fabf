// Notes when a live process's perf map grows, which gives its entries the times that the format
// lacks. A thread looks at every map each 10 ms. All times are those of kp_now_ns.
//
// The growths cut time into epochs: one while each growth may have happened, and one between each
// two. Within an epoch, an address always has the same candidates for its name. Thread-safe.
#pragma once

#include "symbol/file.h"

#define KP_MAX_MAP_EPOCHS 32768

// The times after `from_ns`, up to and including `to_ns`.
struct kp_time_span {
    uint64_t from_ns;
    uint64_t to_ns;
};

// Sets the `watch` of a KP_FILE_JIT, which ends with it. `pid` is as we see it.
void kp_map_watch_start(struct kp_file *process, pid_t pid);

// Says that a later process writes to the same name.
void kp_map_watch_give_way(struct kp_map_watch *watch);

// Looks now, and gives a new descriptor of the map, or -1. `*rewrites` changes whenever the map has
// been written anew from its start, as a JVM does.
int kp_map_watch_open(struct kp_map_watch *watch, uint64_t *rewrites);

// When the code was loaded whose entry starts at `offset` of the map.
struct kp_time_span kp_map_watch_loaded(struct kp_map_watch *watch, uint64_t offset);

// The epoch of a time that has passed, and the span of one. The latest epoch's span still grows.
uint32_t kp_map_watch_epoch(struct kp_map_watch *watch, uint64_t time_ns);
struct kp_time_span kp_map_watch_span(struct kp_map_watch *watch, uint32_t epoch);
