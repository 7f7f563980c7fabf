// A stack store as the dictionary of a Table's columns, with the columns that symbolizing derives.
#pragma once

#include "stack/store.h"

struct kp_stacks *kp_stacks_new(void);
