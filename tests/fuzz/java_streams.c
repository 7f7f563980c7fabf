// HotSpot's scopes and line tables, after a byte that gives Java's version.
#include "fuzz.h"
#include "runtime/hotspot/streams.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0)
        return 0;
    struct kp_bytes bytes = {data + 1, size - 1};
    for (uint32_t at = 0; at < 1 << 20; at = 2 * at + 1) {
        REQUIRE(kp_java_line_at(bytes, data[0], at) <= UINT16_MAX);
        struct kp_java_scope scope = {.caller = at};
        while (kp_java_scope_at(bytes, data[0], scope.caller, &scope))
            REQUIRE(scope.caller < bytes.size && scope.bytecode_index >= -1);
    }
    return 0;
}
