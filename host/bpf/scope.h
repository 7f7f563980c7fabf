// A target as BPF programs see it: bpf/scope.h. The target's probes and tracers share one.
//
// It has the target's later threads and children, and a launched command from its exec on. It never
// has the host, unless the target names it, and then not its collector. For the loop thread only.
#pragma once

#include "process/target.h"

struct kp_scope;
struct kp_scope_state;

// A new reference, which keeps the target too.
struct kp_scope *kp_scope_join(struct kp_target *target, struct kp_error *err);
void kp_scope_leave(struct kp_scope *scope); // takes NULL

// Takes the collector thread out, since tracing it would feed it. It must have a feed.
void kp_scope_excuse_collector(struct kp_scope *scope);

// A borrowed descriptor: the array map whose one value is a struct kp_scope_state.
int kp_scope_map(const struct kp_scope *scope);

// That value, for as long as the scope lasts.
const struct kp_scope_state *kp_scope_state(const struct kp_scope *scope);
