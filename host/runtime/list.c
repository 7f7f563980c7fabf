#include "runtime/runtime.h"

const struct kp_runtime *const kp_runtime_list[] = {
    NULL,
};
