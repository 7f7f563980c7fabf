#include "runtime/runtime.h"

#include "base/console.h"
#include "symbol/names.h"
#include "symbol/object/object.h"

#include <gelf.h>
#include <sys/uio.h>

bool kp_runtime_read(pid_t pid, uint64_t address, void *bytes, size_t size)
{
    struct iovec to = {bytes, size}, from = {(void *)(uintptr_t)address, size};
    return process_vm_readv(pid, &to, 1, &from, 1, 0) == (ssize_t)size;
}

bool kp_runtime_read_copy(const struct kp_runtime_frame *copy, const struct kp_runtime_frame *end,
                          uint8_t chunk_kind, uint64_t address, void *bytes, size_t size)
{
    uint64_t at = address - copy->code;
    if (at / KP_RUNTIME_CHUNK_BYTES >= (size_t)(end - copy))
        return false;
    char *to = bytes;
    for (const struct kp_runtime_frame *chunk = copy + 1; size > 0; chunk++) {
        if (chunk >= end || chunk->kind != chunk_kind)
            return false;
        if (at >= KP_RUNTIME_CHUNK_BYTES) {
            at -= KP_RUNTIME_CHUNK_BYTES;
            continue;
        }
        size_t part = KP_MIN(size, KP_RUNTIME_CHUNK_BYTES - at);
        memcpy(to, (const char *)chunk + at, part);
        to += part;
        size -= part;
        at = 0;
    }
    return true;
}

// The first bytes of .gnu.hash. Its Bloom filter follows, and then its buckets and chains.
struct gnu_hash {
    uint32_t bucket_count;
    uint32_t first_symbol;
    uint32_t filter_words;
    uint32_t filter_shift;
};

static bool read_word(struct kp_module *module, uint64_t array, uint64_t index, uint32_t *word)
{
    return kp_module_read(module, array + index * sizeof(*word), word, sizeof(*word));
}

// False if a 64-bit file's hash table shows that it defines no such symbol. That takes a few words,
// where a compiler's symbols and their names take megabytes.
static bool may_export(struct kp_module *module, const GElf_Shdr *section, const char *name)
{
    struct gnu_hash table;
    if (!kp_module_read(module, section->sh_offset, &table, sizeof(table)) || !table.bucket_count)
        return true;
    uint32_t hash = (uint32_t)elf_gnu_hash(name), symbol;
    uint64_t buckets = section->sh_offset + sizeof(table) + table.filter_words * sizeof(uint64_t);
    if (!read_word(module, buckets, hash % table.bucket_count, &symbol))
        return true;
    if (symbol < table.first_symbol)
        return false;
    // The lowest bit of a symbol's hash marks the end of its chain.
    uint64_t index = (uint64_t)table.bucket_count + symbol - table.first_symbol;
    for (uint32_t chained = 0; !(chained & 1); index++) {
        if (!read_word(module, buckets, index, &chained) || (chained | 1) == (hash | 1))
            return true;
    }
    return false;
}

struct kp_export kp_runtime_export(struct kp_module *module, const char *name)
{
    Elf *elf = kp_module_elf(module);
    for (Elf_Scn *section = NULL; elf && (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;
        if (!gelf_getshdr(section, &header))
            continue;
        // Linkers put it before the symbols.
        if (header.sh_type == SHT_GNU_HASH && gelf_getclass(elf) == ELFCLASS64 &&
            !may_export(module, &header, name))
            break;
        if (header.sh_type != SHT_DYNSYM)
            continue;
        Elf_Data *symbols = elf_getdata(section, NULL);
        GElf_Sym symbol;
        for (int i = 0; gelf_getsym(symbols, i, &symbol); i++) {
            const char *own =
                symbol.st_shndx ? elf_strptr(elf, header.sh_link, symbol.st_name) : NULL;
            if (own && strcmp(own, name) == 0)
                return (struct kp_export){symbol.st_value, symbol.st_size};
        }
    }
    return (struct kp_export){0};
}

void kp_runtime_warn_unknown(const char *version, const char *known)
{
    kp_warn("%s is not a version whose stacks can be read, so it shows only native frames\n"
            "  those of %s can",
            version, known);
}

uint64_t kp_runtime_address(const struct kp_mapping *mapping, uint64_t vaddr)
{
    // A segment may start within its first page, but the mapping's middle is in it or is padding.
    uint64_t addresses[] = {mapping->start, mapping->start + (mapping->end - mapping->start) / 2};
    for (size_t i = KP_COUNT(addresses); i-- > 0;) {
        uint64_t known;
        if (kp_module_vaddr(mapping->module, addresses[i] - mapping->bias, &known))
            return addresses[i] - known + vaddr;
    }
    return 0;
}
