// A live source of samples.
#pragma once

#include "collect/source.h"
#include "sources/sample/backend.h"

// The caller owns the result.
struct kp_source *kp_sampler_open(const struct kp_sample_request *request, struct kp_error *err);

// Whether its events are on whole CPUs for a target of tasks, or a program takes its stacks.
struct kp_sample_choice kp_sampler_plan(const struct kp_source *sampler);

// What `sampler` was opened with, for as long as it lives.
const struct kp_sample_group *kp_sampler_group(const struct kp_source *sampler);
