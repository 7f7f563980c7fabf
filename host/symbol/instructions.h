#pragma once

#include "symbol/elf/instructions.h"
