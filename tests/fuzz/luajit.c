// The copy of a LuaJIT prototype, which would lie at address 0.
#include "base/memory.h"
#include "fuzz.h"
#include "runtime/luajit/bytecode.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct kp_lua_proto proto = {0};
    if (size < sizeof(proto.head))
        return 0;
    memcpy(&proto.head, data, sizeof(proto.head));
    // Chance would seldom make these agree.
    proto.head.gct = LUAJIT_PROTO;
    proto.head.sizept = (uint32_t)size;
    proto.head.sizebc %= 64;
    proto.head.sizekgc %= 8;
    proto.head.k =
        sizeof(proto.head) + 4 * (size_t)proto.head.sizebc + 8 * (size_t)proto.head.sizekgc;
    proto.head.lineinfo %= 2 * size;
    proto.head.uvinfo %= 2 * size;
    proto.head.varinfo %= 2 * size;
    if (!kp_lua_proto_is_sound(&proto.head, 0))
        return 0;
    KP_AUTO_FREE uint8_t *bytes = kp_alloc(size + 1, 1);
    KP_AUTO_FREE char **constants = kp_alloc(proto.head.sizekgc + 1, sizeof(char *));
    proto.bytes = memcpy(bytes, data, size);
    proto.constants = constants;
    for (uint32_t position = 0; position <= proto.head.sizebc + 1; position++) {
        kp_lua_line(&proto, position);
        fuzz_read_text(kp_lua_callee_name(&proto, position));
    }
    return 0;
}
