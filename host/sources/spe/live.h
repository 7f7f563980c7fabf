// A live source of SPE records.
#pragma once

#include "collect/source.h"
#include "sources/spe/request.h"

// The caller owns the result.
struct kp_source *kp_spe_open(const struct kp_spe_request *request, struct kp_error *err);

// What `source` was opened with, for as long as it lives.
const struct kp_spe_events *kp_spe_events_of(const struct kp_source *source);
