// The takers that send every stack as a dump.
#define KP_WALKS false
#define KP_HOOKS 0
#include "taker.h"
