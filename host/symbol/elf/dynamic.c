// The symbols of a file without section headers, through PT_DYNAMIC.
#include "symbol/elf/symtab.h"

#define VERSION_HIDDEN 0x8000

// Addresses, or 0.
struct tables {
    uint64_t symbols, strings, versions, hash, gnu_hash;
    uint64_t strings_size;
};

// From `vaddr` on, `size` bytes or as many as its segment has. NULL if there are none.
static Elf_Data *data_at(const struct kp_binary *binary, uint64_t vaddr, uint64_t size,
                         Elf_Type type)
{
    GElf_Phdr segment;
    for (int i = 0; vaddr && i < PN_XNUM && gelf_getphdr(binary->elf, i, &segment); i++) {
        uint64_t within = vaddr - segment.p_vaddr;
        if (segment.p_type == PT_LOAD && within < segment.p_filesz)
            return elf_getdata_rawchunk(binary->elf, (int64_t)(segment.p_offset + within),
                                        KP_MIN(size, segment.p_filesz - within), type);
    }
    return NULL;
}

static struct tables find_tables(const struct kp_binary *binary)
{
    Elf_Data *entries = NULL;
    GElf_Phdr segment;
    for (int i = 0; !entries && i < PN_XNUM && gelf_getphdr(binary->elf, i, &segment); i++) {
        if (segment.p_type == PT_DYNAMIC)
            entries = data_at(binary, segment.p_vaddr, segment.p_filesz, ELF_T_DYN);
    }
    struct tables tables = {0};
    GElf_Dyn entry;
    for (int i = 0; gelf_getdyn(entries, i, &entry) && entry.d_tag != DT_NULL; i++) {
        if (entry.d_tag == DT_SYMTAB)
            tables.symbols = entry.d_un.d_ptr;
        else if (entry.d_tag == DT_STRTAB)
            tables.strings = entry.d_un.d_ptr;
        else if (entry.d_tag == DT_STRSZ)
            tables.strings_size = entry.d_un.d_val;
        else if (entry.d_tag == DT_VERSYM)
            tables.versions = entry.d_un.d_ptr;
        else if (entry.d_tag == DT_HASH)
            tables.hash = entry.d_un.d_ptr;
        else if (entry.d_tag == DT_GNU_HASH)
            tables.gnu_hash = entry.d_un.d_ptr;
    }
    return tables;
}

// Only the hash tables say how many symbols there are. GNU's has a header of four words, a Bloom
// filter, the first symbol of each bucket, and a word for each symbol that is odd at a bucket's
// end.
static uint64_t count_symbols(const struct kp_binary *binary, const struct tables *tables)
{
    const Elf_Data *table = data_at(binary, tables->hash, 2 * sizeof(uint32_t), ELF_T_WORD);
    if (table && table->d_size == 2 * sizeof(uint32_t))
        return ((const uint32_t *)table->d_buf)[1];
    table = data_at(binary, tables->gnu_hash, UINT64_MAX, ELF_T_WORD);
    uint64_t count = table ? table->d_size / sizeof(uint32_t) : 0;
    if (count < 4)
        return 0;
    const uint32_t *words = table->d_buf;
    uint64_t first_hashed = words[1], last = 0;
    uint64_t buckets = 4 + (uint64_t)words[2] * (gelf_getclass(binary->elf) == ELFCLASS64 ? 2 : 1);
    uint64_t chains = buckets + words[0];
    for (uint64_t at = buckets; at < KP_MIN(chains, count); at++)
        last = KP_MAX(last, words[at]);
    for (; last >= first_hashed && chains + last - first_hashed < count; last++) {
        if (words[chains + last - first_hashed] & 1)
            return last + 1;
    }
    return 0;
}

void kp_symtab_add_dynamic(struct kp_symtab *symtab, const struct kp_binary *binary)
{
    struct tables tables = find_tables(binary);
    uint64_t count = count_symbols(binary, &tables);
    const Elf_Data *strings = data_at(binary, tables.strings, tables.strings_size, ELF_T_BYTE);
    if (count == 0 || !strings || strings->d_size == 0)
        return;
    size_t entry_size = gelf_fsize(binary->elf, ELF_T_SYM, 1, EV_CURRENT);
    Elf_Data *entries = data_at(binary, tables.symbols, count * entry_size, ELF_T_SYM);
    Elf_Data *versions = data_at(binary, tables.versions, count * sizeof(GElf_Versym), ELF_T_HALF);
    const char *names = kp_string_pool_copy(&symtab->strings, strings->d_buf, strings->d_size);
    GElf_Sym entry;
    for (int i = 1; i < INT32_MAX && gelf_getsym(entries, i, &entry); i++) {
        int type = GELF_ST_TYPE(entry.st_info);
        if (entry.st_name >= strings->d_size || !names[entry.st_name] || entry.st_size == 0 ||
            entry.st_shndx == SHN_UNDEF || entry.st_shndx >= SHN_LORESERVE ||
            (type != STT_FUNC && type != STT_GNU_IFUNC && type != STT_OBJECT))
            continue;
        bool is_thumb = binary->header.e_machine == EM_ARM && type == STT_FUNC;
        GElf_Versym version;
        KP_VEC_PUSH(&symtab->symbols, (struct kp_symbol){
                                          .start = entry.st_value & ~(uint64_t)is_thumb,
                                          .name = names + entry.st_name,
                                          .size = KP_MIN(entry.st_size, UINT32_MAX),
                                          .binding = GELF_ST_BIND(entry.st_info),
                                          .is_data = type == STT_OBJECT,
                                          .is_indirect = type == STT_GNU_IFUNC,
                                          .is_old_version = gelf_getversym(versions, i, &version) &&
                                                            (version & VERSION_HIDDEN),
                                      });
    }
}
