// An ELF file's debugging information: the lines and inlined calls at its entry point.
#include "fuzz.h"
#include "symbol/dwarf/source.h"

#include <fcntl.h>

enum {
    CODE_BYTES = 48
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    KP_AUTO_BINARY struct kp_binary *binary = kp_binary_from_bytes(data, size);
    struct kp_source_index *index =
        binary ? kp_source_index_new(binary, NULL, "input", AT_FDCWD, true) : NULL;
    if (!index)
        return 0;
    for (uint64_t i = 0; i < CODE_BYTES; i++) {
        struct kp_source_frame frames[KP_MAX_INLINE_FRAMES];
        size_t count = kp_source_index_frames(index, binary->header.e_entry + i, frames);
        REQUIRE(count <= KP_MAX_INLINE_FRAMES);
        for (size_t frame = 0; frame < count; frame++) {
            fuzz_read_text(frames[frame].func);
            fuzz_read_text(frames[frame].file);
        }
    }
    kp_source_index_free(index);
    return 0;
}
