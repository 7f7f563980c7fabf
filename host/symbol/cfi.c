#include "symbol/cfi.h"

#include "base/vec.h"
#include "symbol/cfi_decode.h"
#include "symbol/names.h"

// Rows are sorted within pages of code, so that adding one moves few others.
#define PAGE_BYTES 4096

// No C library's or dynamic loader's start-up stub is longer.
#define ENTRY_BYTES 128

struct row {
    uint16_t start; // in its page
    uint16_t end;
    const struct kp_cfi_rules *rules; // NULL where there are none
};

struct page {
    KP_VEC(struct row) rows;
};

struct kp_cfi {
    struct kp_module *module; // its owner
    uint64_t entry_vaddr;
    uint64_t header_vaddr;
    unsigned machine;

    Dwarf_CFI *eh_frame;
    Dwarf *debug_frame;
    bool sought_debug_frame;

    struct kp_map pages;
    struct kp_cfi_pool pool;
    struct kp_map returns;
};

static void free_cfi(void *object)
{
    struct kp_cfi *cfi = object;
    if (!cfi)
        return;
    for (struct kp_map_entry *entry = NULL; (entry = kp_map_next(&cfi->pages, entry));) {
        struct page *page = entry->pointer;
        KP_VEC_FREE(&page->rows);
        free(page);
    }
    kp_map_free(&cfi->pages);
    kp_map_free(&cfi->returns);
    kp_cfi_pool_free(&cfi->pool);
    dwarf_cfi_end(cfi->eh_frame);
    dwarf_end(cfi->debug_frame);
    free(cfi);
}

struct kp_cfi *kp_cfi_of(struct kp_module *module)
{
    struct kp_module_slot *slot = kp_module_cfi_slot(module);
    if (slot->release)
        return slot->object;
    slot->release = free_cfi;

    Elf *elf = kp_module_elf(module);
    GElf_Ehdr header;
    if (!elf || !gelf_getehdr(elf, &header))
        return NULL;
    struct kp_cfi *cfi = KP_NEW(struct kp_cfi);
    cfi->module = module;
    cfi->entry_vaddr = header.e_entry;
    cfi->machine = header.e_machine;
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(elf, i, &segment); i++)
        if (segment.p_type == PT_GNU_EH_FRAME)
            cfi->header_vaddr = segment.p_vaddr;
    cfi->eh_frame = dwarf_getcfi_elf(elf);
    return slot->object = cfi;
}

static Dwarf_CFI *debug_frame_of(struct kp_cfi *cfi)
{
    if (!cfi->sought_debug_frame) {
        cfi->sought_debug_frame = true;
        Elf *elf = kp_module_debug_frame(cfi->module);
        cfi->debug_frame = elf ? dwarf_begin_elf(elf, DWARF_C_READ, NULL) : NULL;
    }
    return dwarf_getcfi(cfi->debug_frame);
}

// Sets `length` to the number of bytes from `offset` on that have the same rules.
static const struct kp_cfi_rules *read_rules(struct kp_cfi *cfi, uint64_t offset, uint64_t *length)
{
    *length = 1;
    uint64_t vaddr;
    if (!kp_module_vaddr(cfi->module, offset, &vaddr))
        return NULL;
    KP_AUTO_FREE Dwarf_Frame *frame = NULL;
    if (dwarf_cfi_addrframe(cfi->eh_frame, vaddr, &frame) != 0 &&
        dwarf_cfi_addrframe(debug_frame_of(cfi), vaddr, &frame) != 0)
        return NULL;
    // The row's start is of no use: after DW_CFA_restore_state libdw gives that of the saved row.
    Dwarf_Addr end = 0;
    dwarf_frame_info(frame, NULL, &end, NULL);
    if (end > vaddr)
        *length = end - vaddr;
    return kp_cfi_decode(&cfi->pool, frame, cfi->machine);
}

// The index of the first row that ends after `at`.
static size_t search(const struct page *page, unsigned at)
{
    size_t low = 0, high = page->rows.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (page->rows.items[middle].end <= at)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

const struct kp_cfi_rules *kp_cfi_find(struct kp_cfi *cfi, uint64_t offset)
{
    struct page *page = kp_map_get(&cfi->pages, offset / PAGE_BYTES);
    if (!page)
        page = kp_map_put(&cfi->pages, offset / PAGE_BYTES)->pointer = KP_NEW(struct page);
    unsigned at = offset % PAGE_BYTES;
    size_t index = search(page, at);
    struct row *next = index < page->rows.count ? &page->rows.items[index] : NULL;
    if (next && next->start <= at)
        return next->rules;

    uint64_t length;
    const struct kp_cfi_rules *rules = read_rules(cfi, offset, &length);
    unsigned limit = next ? next->start : PAGE_BYTES;
    unsigned end = at + (unsigned)KP_MIN(length, limit - at);
    if (next && next->rules == rules && end == limit) {
        next->start = (uint16_t)at;
    } else {
        KP_VEC_SPLICE(&page->rows, index, 0, 1);
        page->rows.items[index] = (struct row){(uint16_t)at, (uint16_t)end, rules};
    }
    return rules;
}

uint64_t kp_cfi_header_vaddr(const struct kp_cfi *cfi)
{
    return cfi->header_vaddr;
}

bool kp_cfi_is_entry(const struct kp_cfi *cfi, uint64_t offset)
{
    uint64_t vaddr;
    return cfi->entry_vaddr && kp_module_vaddr(cfi->module, offset, &vaddr) &&
           vaddr - cfi->entry_vaddr < ENTRY_BYTES;
}

struct kp_map *kp_cfi_returns(struct kp_cfi *cfi)
{
    return &cfi->returns;
}
