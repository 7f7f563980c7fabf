// The symbols that simpleperf and hiperf store for the binaries of a recording.
#pragma once

#include "formats/perfdata/file.h"

// `feature` is one of their three sections. False if it is damaged.
bool kp_perfdata_add_listings(struct kp_perfdata *file, enum kp_feature feature,
                              struct kp_bytes section);
