#include "runtime/hotspot/hotspot.h"
#include "runtime/luajit/luajit.h"
#include "runtime/python/python.h"
#include "runtime/runtime.h"

const struct kp_runtime *const kp_runtime_list[] = {
    &kp_python_runtime,
    &kp_luajit_runtime,
    &kp_hotspot_runtime,
    NULL,
};
