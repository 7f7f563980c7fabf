#include "symbol/elf/symtab.h"

#include <dwarf.h>

#define MAX_SYMBOLS (1 << 25)
#define VERSION_HIDDEN 0x8000

// In a damaged table every name may run on to the end.
#define MAX_COMPARED 8192

static bool find_names(const struct kp_binary *binary, size_t index, GElf_Shdr *header)
{
    return gelf_getshdr(elf_getscn(binary->elf, index), header) && header->sh_type == SHT_STRTAB &&
           header->sh_size <= KP_MIN(binary->size, INT32_MAX) &&
           header->sh_offset <= binary->size - header->sh_size;
}

bool kp_symtab_has_table(const struct kp_binary *binary, const char *section_name)
{
    GElf_Shdr header;
    return kp_binary_section(binary, section_name, &header) &&
           find_names(binary, header.sh_link, &header);
}

// A copy of a string table, ended by a zero byte and owned by `symtab`.
static char *load_names(struct kp_symtab *symtab, const struct kp_binary *binary, size_t index,
                        size_t *size)
{
    GElf_Shdr header;
    if (!find_names(binary, index, &header))
        return NULL;
    char *names = kp_populated(malloc(header.sh_size + 1), header.sh_size);
    if (!names || !kp_binary_read(binary, header.sh_offset, names, header.sh_size)) {
        free(names);
        return NULL;
    }
    names[header.sh_size] = '\0';
    *size = header.sh_size;
    kp_string_pool_adopt(&symtab->strings, names);
    return names;
}

// The header that was last asked for: most symbols lie in one section.
struct latest_section {
    size_t index; // 0 if there is none
    GElf_Shdr header;
};

static bool recall_section(struct latest_section *latest, const struct kp_binary *binary,
                           size_t index)
{
    if (latest->index != index)
        latest->index = gelf_getshdr(elf_getscn(binary->elf, index), &latest->header) ? index : 0;
    return latest->index;
}

// Fills all of `symbol` but its name. False for what names neither code nor data.
static bool describe(const struct kp_binary *binary, struct latest_section *latest,
                     const GElf_Sym *entry, const char *name, bool in_full_table,
                     struct kp_symbol *symbol)
{
    int type = GELF_ST_TYPE(entry->st_info);
    const GElf_Shdr *section = &latest->header;
    // Arm marks code and data with labels such as "$x".
    if (!name[0] || (type == STT_NOTYPE && name[0] == '$') || entry->st_shndx == SHN_UNDEF ||
        entry->st_shndx >= SHN_LORESERVE || !recall_section(latest, binary, entry->st_shndx) ||
        !(section->sh_flags & SHF_ALLOC))
        return false;
    bool is_code = type == STT_FUNC || type == STT_GNU_IFUNC ||
                   (type == STT_NOTYPE && (section->sh_flags & SHF_EXECINSTR));
    if (!is_code && (type != STT_OBJECT || entry->st_size == 0))
        return false;
    // Only a full table shows where a label without a size must end.
    if (entry->st_size == 0 &&
        (!in_full_table || entry->st_value - section->sh_addr >= section->sh_size))
        return false;
    bool is_thumb = binary->header.e_machine == EM_ARM && type == STT_FUNC;
    *symbol = (struct kp_symbol){.start = is_thumb ? entry->st_value & ~1ULL : entry->st_value,
                                 .size = KP_MIN(entry->st_size, UINT32_MAX),
                                 .binding = GELF_ST_BIND(entry->st_info),
                                 .is_data = !is_code,
                                 .is_indirect = type == STT_GNU_IFUNC};
    return true;
}

// Takes "@version" and "@@version" off the symbols from `first` on, whose names lie in `names`.
static void cut_versions(struct kp_symtab *symtab, size_t first, char *names)
{
    KP_VEC(char *) cuts = {0};
    for (size_t i = first; i < symtab->symbols.count; i++) {
        struct kp_symbol *symbol = &symtab->symbols.items[i];
        char *name = names + (symbol->name - names);
        char *at = memchr(name, '@', strnlen(name, MAX_COMPARED));
        if (at && at[1] != '@')
            symbol->is_old_version = true;
        if (at && at != name)
            KP_VEC_PUSH(&cuts, at);
    }
    // Only now, since names may share their suffixes.
    KP_VEC_EACH (at, &cuts)
        **at = '\0';
    KP_VEC_FREE(&cuts);
}

bool kp_symtab_add_table(struct kp_symtab *symtab, const struct kp_binary *binary,
                         const char *section_name)
{
    GElf_Shdr header;
    Elf_Data *entries = elf_getdata(kp_binary_section(binary, section_name, &header), NULL);
    size_t names_size = 0;
    char *names = entries ? load_names(symtab, binary, header.sh_link, &names_size) : NULL;
    if (!names)
        return false;
    bool is_full = header.sh_type == SHT_SYMTAB;
    Elf_Data *versions =
        is_full ? NULL : elf_getdata(kp_binary_section(binary, ".gnu.version", NULL), NULL);

    if (!is_full)
        symtab->dynamic_names = (struct kp_bytes){names, names_size};

    size_t first = symtab->symbols.count;
    size_t count = entries->d_size / gelf_fsize(binary->elf, ELF_T_SYM, 1, EV_CURRENT);
    KP_VEC_RESERVE(&symtab->symbols, first + KP_MIN(count, MAX_SYMBOLS));
    struct latest_section latest = {0};
    GElf_Sym entry;
    for (int i = 1; i < MAX_SYMBOLS && gelf_getsym(entries, i, &entry); i++) {
        struct kp_symbol symbol;
        if (entry.st_name >= names_size ||
            !describe(binary, &latest, &entry, names + entry.st_name, is_full, &symbol))
            continue;
        symbol.name = names + entry.st_name;
        GElf_Versym version;
        symbol.is_old_version =
            versions && gelf_getversym(versions, i, &version) && (version & VERSION_HIDDEN);
        KP_VEC_PUSH(&symtab->symbols, symbol);
    }
    if (memchr(names, '@', names_size))
        cut_versions(symtab, first, names);
    return true;
}

// Lower for the name that a programmer would have called: "malloc", not "__GI___libc_malloc".
static uint64_t obscurity(const struct kp_symbol *symbol)
{
    return (uint64_t)symbol->is_plt << 50 | (uint64_t)(symbol->binding == STB_LOCAL) << 49 |
           (uint64_t)symbol->is_old_version << 48 | (strspn(symbol->name, "_") & 0xff) << 32 |
           strnlen(symbol->name, MAX_COMPARED);
}

static int compare_aliases(const void *left_pointer, const void *right_pointer)
{
    const struct kp_symbol *left = left_pointer, *right = right_pointer;
    if (left->size != right->size)
        return KP_COMPARE(right->size, left->size);
    int order = KP_COMPARE(obscurity(right), obscurity(left));
    return order ? order : strncmp(right->name, left->name, MAX_COMPARED);
}

// A later symbol wins where two overlap: the inner one, or the better of two aliases.
static void sort_symbols(struct kp_symtab *symtab)
{
    KP_VEC_SORT_BY_START(&symtab->symbols);
    struct kp_symbol *symbols = symtab->symbols.items;
    for (size_t first = 0, next = 1; first < symtab->symbols.count; first = next++) {
        while (next < symtab->symbols.count && symbols[next].start == symbols[first].start)
            next++;
        if (next - first > 1)
            qsort(symbols + first, next - first, sizeof *symbols, compare_aliases);
    }
}

struct bounds {
    KP_VEC(uint64_t) addresses;
};

// Where sections end, and where .eh_frame_hdr says that functions begin.
static void find_bounds(struct bounds *bounds, const struct kp_binary *loaded)
{
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(loaded->elf, section));) {
        if (gelf_getshdr(section, &header) && (header.sh_flags & SHF_EXECINSTR))
            KP_VEC_PUSH(&bounds->addresses, header.sh_addr + header.sh_size);
    }
    static const uint8_t usual_form[] = {1, DW_EH_PE_pcrel | DW_EH_PE_sdata4, DW_EH_PE_udata4,
                                         DW_EH_PE_datarel | DW_EH_PE_sdata4};
    size_t size = 0;
    KP_AUTO_FREE char *table = kp_binary_load(loaded, ".eh_frame_hdr", &size);
    if (table && size > 12 && memcmp(table, usual_form, sizeof usual_form) == 0 &&
        kp_binary_section(loaded, ".eh_frame_hdr", &header)) {
        for (size_t at = 12; at + 8 <= size; at += 8) {
            int32_t distance;
            memcpy(&distance, table + at, sizeof distance);
            KP_VEC_PUSH(&bounds->addresses, header.sh_addr + (uint64_t)(int64_t)distance);
        }
    }
    KP_VEC_SORT_BY_START(&bounds->addresses);
}

// Assembly labels have no size. One runs up to whatever is known to come next.
static uint64_t label_end(const struct kp_symtab *symtab, const struct bounds *bounds,
                          uint64_t start)
{
    size_t bound = KP_VEC_COUNT_UP_TO(&bounds->addresses, start);
    if (bound == bounds->addresses.count)
        return start;
    uint64_t end = bounds->addresses.items[bound];
    size_t next = KP_VEC_COUNT_UP_TO(&symtab->symbols, start);
    return next < symtab->symbols.count ? KP_MIN(end, symtab->symbols.items[next].start) : end;
}

void kp_symtab_seal(struct kp_symtab *symtab, const struct kp_binary *loaded)
{
    sort_symbols(symtab);
    KP_VEC_RESERVE(&symtab->code.all, symtab->symbols.count);
    struct bounds bounds = {0};
    uint64_t covered_to = 0;
    for (uint32_t i = 0; i < symtab->symbols.count; i++) {
        const struct kp_symbol *symbol = &symtab->symbols.items[i];
        uint64_t end = symbol->start + symbol->size;
        if (symbol->size > 0 && !symbol->is_data) {
            covered_to = KP_MAX(covered_to, end);
        } else if (symbol->size == 0 && symbol->start >= covered_to) {
            if (bounds.addresses.count == 0)
                find_bounds(&bounds, loaded);
            end = label_end(symtab, &bounds, symbol->start);
        }
        // The next alias would hide all of it.
        const struct kp_symbol *next = i + 1 < symtab->symbols.count ? symbol + 1 : NULL;
        if (next && next->start == symbol->start && next->size == symbol->size &&
            next->is_data == symbol->is_data)
            continue;
        kp_spans_add(symbol->is_data ? &symtab->data : &symtab->code, symbol->start, end, i);
    }
    KP_VEC_FREE(&bounds.addresses);
    kp_spans_seal(&symtab->code);
    kp_spans_seal(&symtab->data);
}

const char *kp_symtab_demangle(struct kp_symtab *symtab, struct kp_symbol *symbol)
{
    if (symbol->demangled)
        return symbol->demangled;
    symbol->demangled = kp_string_pool_demangle(&symtab->strings, symbol->name);
    if (symbol->is_plt) {
        char *plain = kp_format("%s@plt", symbol->demangled);
        char *mangled = kp_format("%s@plt", symbol->name);
        kp_string_pool_adopt(&symtab->strings, plain);
        kp_string_pool_adopt(&symtab->strings, mangled);
        symbol->demangled = plain;
        symbol->name = mangled;
    }
    return symbol->demangled;
}

void kp_symtab_prepare(struct kp_symtab *symtab, const uint64_t *vaddrs, size_t count)
{
    KP_AUTO_FREE struct kp_symbol **wanted = kp_alloc(count, sizeof(struct kp_symbol *));
    KP_AUTO_FREE const char **names = kp_alloc(count, sizeof(*names));
    size_t found = 0;
    for (size_t i = 0; i < count; i++) {
        uint32_t index = kp_spans_find(&symtab->code, vaddrs[i]);
        struct kp_symbol *symbol = index == KP_NO_SPAN ? NULL : &symtab->symbols.items[index];
        if (!symbol || symbol->demangled || symbol->is_plt)
            continue;
        names[found] = symbol->demangled = symbol->name;
        wanted[found++] = symbol;
    }
    kp_string_pool_demangle_all(&symtab->strings, names, found);
    for (size_t i = 0; i < found; i++)
        wanted[i]->demangled = names[i];
}

const struct kp_symbol *kp_symtab_at(struct kp_symtab *symtab, uint64_t vaddr, bool is_data)
{
    uint32_t index = kp_spans_find(is_data ? &symtab->data : &symtab->code, vaddr);
    if (index == KP_NO_SPAN)
        return NULL;
    kp_symtab_demangle(symtab, &symtab->symbols.items[index]);
    return &symtab->symbols.items[index];
}

// A name without parameters is shared by a function and the parts split off it, as in "f.cold".
static uint64_t remoteness(const struct kp_symbol *symbol)
{
    return (uint64_t)(symbol->size == 0) << 3 | (uint64_t)(strchr(symbol->name, '.') != NULL) << 2 |
           (uint64_t)(symbol->binding == STB_LOCAL) << 1 | symbol->is_old_version;
}

static uint64_t hash_name(const char *name)
{
    return kp_hash_bytes(name, strnlen(name, MAX_COMPARED));
}

static void index_names(struct kp_symtab *symtab, bool demangling)
{
    KP_VEC_EACH (symbol, &symtab->symbols) {
        if (symbol->is_plt && !demangling)
            continue;
        const char *name = demangling ? kp_symtab_demangle(symtab, symbol) : symbol->name;
        struct kp_map_entry *best = kp_map_put(&symtab->by_name[demangling], hash_name(name));
        if (!best->pointer || remoteness(symbol) < remoteness(best->pointer))
            best->pointer = symbol;
    }
}

const struct kp_symbol *kp_symtab_find(struct kp_symtab *symtab, const char *name)
{
    for (int demangling = 0; demangling < 2; demangling++) {
        if (symtab->by_name[demangling].count == 0)
            index_names(symtab, demangling);
        const struct kp_symbol *symbol = kp_map_get(&symtab->by_name[demangling], hash_name(name));
        if (symbol && strcmp(demangling ? symbol->demangled : symbol->name, name) == 0)
            return symbol;
    }
    return NULL;
}

void kp_symtab_free(struct kp_symtab *symtab)
{
    KP_VEC_FREE(&symtab->symbols);
    kp_spans_free(&symtab->code);
    kp_spans_free(&symtab->data);
    kp_map_free(&symtab->by_name[0]);
    kp_map_free(&symtab->by_name[1]);
    kp_string_pool_free(&symtab->strings);
    symtab->dynamic_names = (struct kp_bytes){0};
}
