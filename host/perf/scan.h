#pragma once

#include "base/scan.h"
