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

struct kp_export kp_runtime_export(struct kp_module *module, const char *name)
{
    Elf *elf = kp_module_elf(module);
    for (Elf_Scn *section = NULL; elf && (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;
        if (!gelf_getshdr(section, &header) || header.sh_type != SHT_DYNSYM)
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
