// Names for code that only jumps elsewhere. Linkers lay out stubs each in their own way, so a stub
// is named by the slot that it jumps through.
#include "symbol/elf/symtab.h"

// A file calls its own indirect functions, as libc does strlen, by the address of their resolver.
static void name_resolvers(struct kp_map *slots, const struct kp_map *slot_by_resolver,
                           const struct kp_symtab *symtab)
{
    KP_VEC_EACH (symbol, &symtab->symbols) {
        const struct kp_map_entry *slot = kp_map_find(slot_by_resolver, symbol->start);
        if (slot && symbol->is_indirect) {
            struct kp_map_entry *name = kp_map_put(slots, slot->number);
            if (!name->pointer || *(const char *)name->pointer == '_')
                name->pointer = (void *)symbol->name;
        }
    }
}

// Maps each slot that the dynamic linker fills to the name of what it puts there.
static void read_slots(struct kp_map *slots, const struct kp_symtab *symtab,
                       const struct kp_binary *binary, const char *name)
{
    GElf_Shdr header, symbols_header;
    Elf_Data *relocations = elf_getdata(kp_binary_section(binary, name, &header), NULL);
    Elf_Scn *symbols_section = relocations ? elf_getscn(binary->elf, header.sh_link) : NULL;
    if (!gelf_getshdr(symbols_section, &symbols_header))
        return;
    struct kp_bytes names =
        symbols_header.sh_type == SHT_DYNSYM ? symtab->dynamic_names : (struct kp_bytes){0};
    struct kp_map slot_by_resolver = {0};
    Elf_Data *symbols = elf_getdata(symbols_section, NULL);
    GElf_Rela relocation;
    for (int i = 0; gelf_getrela(relocations, i, &relocation); i++) {
        GElf_Sym symbol;
        uint64_t type = GELF_R_TYPE(relocation.r_info);
        int index = (int)GELF_R_SYM(relocation.r_info);
        if (index > 0 && gelf_getsym(symbols, index, &symbol) && symbol.st_name < names.size)
            kp_map_put(slots, relocation.r_offset)->pointer = (char *)names.data + symbol.st_name;
        else if (type == R_X86_64_IRELATIVE || type == R_AARCH64_IRELATIVE)
            kp_map_put(&slot_by_resolver, (uint64_t)relocation.r_addend)->number =
                relocation.r_offset;
    }
    name_resolvers(slots, &slot_by_resolver, symtab);
    kp_map_free(&slot_by_resolver);
}

static uint32_t word_at(const uint8_t *code)
{
    uint32_t word;
    memcpy(&word, code, sizeof word);
    return word;
}

// The slot of a `jmp *slot(%rip)` at `code`, which has 8 bytes, or 0.
static uint64_t x86_64_slot(const uint8_t *code, uint64_t vaddr)
{
    if (code[0] != 0xff || code[1] != 0x25)
        return 0;
    return vaddr + 6 + (uint64_t)(int64_t)(int32_t)word_at(code + 2);
}

// The slot of an `adrp x16, page; ldr x17, [x16, offset]`, or 0.
static uint64_t arm64_slot(const uint8_t *code, uint64_t vaddr)
{
    uint32_t adrp = word_at(code), ldr = word_at(code + 4);
    if ((adrp & 0x9f00001f) != 0x90000010 || (ldr & 0xffc003ff) != 0xf9400211)
        return 0;
    uint64_t pages = (adrp >> 5 & 0x7ffff) << 2 | (adrp >> 29 & 3);
    pages = (pages ^ 0x100000) - 0x100000;
    return (vaddr & ~UINT64_C(0xfff)) + (pages << 12) + (uint64_t)(ldr >> 10 & 0xfff) * 8;
}

static void add_stubs(struct kp_symtab *symtab, const struct kp_binary *binary,
                      const struct kp_map *slots, const char *section_name)
{
    GElf_Shdr header;
    size_t size = 0;
    KP_AUTO_FREE char *code = kp_binary_load(binary, section_name, &size);
    if (!code || !kp_binary_section(binary, section_name, &header))
        return;
    bool is_x86 = binary->header.e_machine == EM_X86_64;
    size_t stub_size = is_x86 && header.sh_entsize == 8 ? 8 : 16;
    for (size_t at = 0; at + 6 <= size; at += is_x86 ? 1 : 4) {
        uint8_t bytes[8] = {0};
        memcpy(bytes, code + at, KP_MIN(sizeof bytes, size - at));
        uint64_t slot = (is_x86 ? x86_64_slot : arm64_slot)(bytes, header.sh_addr + at);
        const char *name = slot ? kp_map_get(slots, slot) : NULL;
        if (!name || !name[0])
            continue;
        size_t start = is_x86 ? at - at % stub_size : at;
        KP_VEC_PUSH(&symtab->symbols,
                    (struct kp_symbol){
                        .start = header.sh_addr + start,
                        .size = KP_MIN(stub_size, size - start),
                        .name = kp_string_pool_intern(&symtab->strings, name, strnlen(name, 4096)),
                        .is_plt = true,
                    });
    }
}

void kp_symtab_add_plt(struct kp_symtab *symtab, const struct kp_binary *binary)
{
    if (binary->header.e_machine != EM_X86_64 && binary->header.e_machine != EM_AARCH64)
        return;
    struct kp_map slots = {0};
    read_slots(&slots, symtab, binary, ".rela.plt");
    if (kp_binary_section(binary, ".plt.got", NULL))
        read_slots(&slots, symtab, binary, ".rela.dyn");
    add_stubs(symtab, binary, &slots, ".plt");
    add_stubs(symtab, binary, &slots, ".plt.sec");
    add_stubs(symtab, binary, &slots, ".plt.got");
    kp_map_free(&slots);
}

// Where the last instruction of a tiny function jumps to, or 0.
static uint64_t jump_target(const struct kp_binary *vdso, const struct kp_symbol *symbol)
{
    // The vDSO's addresses are its offsets.
    uint64_t end = symbol->start + symbol->size;
    uint8_t code[5];
    if (symbol->size > 16 || !kp_binary_read(vdso, end - sizeof code, code, sizeof code))
        return 0;
    uint32_t word = word_at(code + 1);
    if (vdso->header.e_machine == EM_X86_64)
        return code[0] == 0xe9 ? end + (uint64_t)(int64_t)(int32_t)word : 0;
    uint64_t words = ((word & 0x3ffffff) ^ UINT64_C(0x2000000)) - 0x2000000;
    return word >> 26 == 5 ? end - 4 + 4 * words : 0;
}

void kp_symtab_add_jump_targets(struct kp_symtab *symtab, const struct kp_binary *vdso)
{
    for (size_t i = 0, count = symtab->symbols.count; i < count; i++) {
        struct kp_symbol label = symtab->symbols.items[i];
        label.start = jump_target(vdso, &label);
        label.size = 0;
        if (label.start)
            KP_VEC_PUSH(&symtab->symbols, label);
    }
}
