// An ELF file's dynamic symbols, as they are read without section headers.
#include "fuzz.h"
#include "symbol/elf/symtab.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    KP_AUTO_BINARY struct kp_binary *binary = kp_binary_from_bytes(data, size);
    if (!binary)
        return 0;
    struct kp_symtab symtab = {0};
    kp_symtab_add_dynamic(&symtab, binary);
    kp_symtab_seal(&symtab, binary);
    KP_VEC_EACH (symbol, &symtab.symbols)
        fuzz_read_text(kp_symtab_demangle(&symtab, symbol));
    kp_symtab_free(&symtab);
    return 0;
}
