#pragma once

#include "symbol/elf/symtab.h"
