// libdw does not say which FDE a row is from, so this searches the linker's table of them.
#include "symbol/cfi.h"
#include "symbol/names.h"

#include <dwarf.h>

// .eh_frame_hdr as every linker writes it. Its entries follow, sorted.
struct table_header {
    uint8_t version;
    uint8_t encodings[3];
    int32_t eh_frame;
    uint32_t count;
};

// Distances from the table's header.
struct table_entry {
    int32_t function;
    int32_t fde;
};

struct fde {
    uint32_t length;
    uint32_t cie;
    int32_t function; // from this member
    uint32_t size;
};

// The last entry whose function starts no further than `distance`.
static bool find_entry(struct kp_module *module, uint64_t table, int64_t distance,
                       struct table_entry *found)
{
    static const uint8_t usual[] = {DW_EH_PE_pcrel | DW_EH_PE_sdata4, DW_EH_PE_udata4,
                                    DW_EH_PE_datarel | DW_EH_PE_sdata4};
    struct table_header header;
    if (!kp_module_read(module, table, &header, sizeof(header)) || header.version != 1 ||
        memcmp(header.encodings, usual, sizeof(usual)) != 0)
        return false;
    uint64_t low = 0, high = header.count;
    while (low < high) {
        uint64_t middle = (low + high) / 2;
        struct table_entry entry;
        if (!kp_module_read(module, table + sizeof(header) + middle * sizeof(entry), &entry,
                            sizeof(entry)))
            return false;
        if (entry.function <= distance) {
            *found = entry;
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low > 0;
}

bool kp_cfi_function_start(struct kp_module *module, uint64_t offset, uint64_t *start)
{
    struct kp_cfi *cfi = kp_cfi_of(module);
    uint64_t table = cfi ? kp_cfi_header_vaddr(cfi) : 0, table_offset;
    uint64_t vaddr, fde_offset;
    struct table_entry entry = {0};
    struct fde fde;
    if (!table || !kp_module_offset(module, table, &table_offset) ||
        !kp_module_vaddr(module, offset, &vaddr) ||
        !find_entry(module, table_offset, (int64_t)(vaddr - table), &entry) ||
        !kp_module_offset(module, table + (uint64_t)(int64_t)entry.fde, &fde_offset) ||
        !kp_module_read(module, fde_offset, &fde, sizeof(fde)))
        return false;
    // An FDE that is encoded in another way does not agree with the table.
    if ((int64_t)entry.fde + (int64_t)offsetof(struct fde, function) + fde.function !=
        entry.function)
        return false;
    uint64_t within = vaddr - table - (uint64_t)(int64_t)entry.function;
    *start = offset - within;
    return within < fde.size;
}
