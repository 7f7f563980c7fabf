#pragma once

#include "symbol/cfi/cfi.h"
#include "symbol/loader/modules.h"
#include "symbol/object/object.h"
#define kp_stored_build_id(module) (kp_module_symtab(module) ? NULL : kp_module_build_id(module))
