// A Go program's table of functions, lines and inlined calls; its version and wait reasons.
#include "fuzz.h"
#include "runtime/go/build.h"
#include "symbol/elf/golang.h"

enum {
    MOST_FUNCTIONS = 8
};

static void read_frames(const struct kp_golang *golang, uint64_t vaddr)
{
    struct kp_source_frame frames[KP_MAX_INLINE_FRAMES];
    size_t count = kp_golang_frames(golang, vaddr, frames);
    REQUIRE(count >= 1 && count <= KP_MAX_INLINE_FRAMES);
    for (size_t i = 0; i < count; i++) {
        fuzz_read_text(frames[i].func);
        fuzz_read_text(frames[i].file);
    }
}

static void read_build(const struct kp_binary *binary)
{
    char reasons[KP_GO_WAIT_REASONS][KP_GO_TEXT_BYTES];
    kp_go_version(binary);
    for (size_t i = kp_go_wait_reasons(binary, reasons); i-- > 0;)
        fuzz_read_text(reasons[i]);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    KP_AUTO_BINARY struct kp_binary *binary = kp_binary_from_bytes(data, size);
    if (binary)
        read_build(binary);
    struct kp_golang *golang = binary ? kp_golang_new(binary) : NULL;
    if (!golang)
        return 0;
    struct kp_symtab symtab = {0};
    kp_golang_add_symbols(golang, &symtab);
    for (size_t i = 0; i < KP_MIN(symtab.symbols.count, MOST_FUNCTIONS); i++) {
        const struct kp_symbol *symbol = &symtab.symbols.items[i];
        fuzz_read_text(symbol->name);
        read_frames(golang, symbol->start);
        read_frames(golang, symbol->start + symbol->size - 1);
    }
    kp_symtab_seal(&symtab, binary);
    kp_symtab_free(&symtab);
    kp_golang_free(golang);
    return 0;
}
