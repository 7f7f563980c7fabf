// The line table of a Python code object, after a byte that gives the version.
#include "fuzz.h"
#include "runtime/python/lines.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0)
        return 0;
    struct kp_python_lines lines = {data[0], 1, data + 1, size - 1};
    for (uint32_t offset = 0; offset < 1 << 20; offset = 2 * offset + 2)
        REQUIRE(kp_python_line(&lines, offset) <= INT32_MAX);
    return 0;
}
