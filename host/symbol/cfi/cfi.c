#include "symbol/cfi/cfi.h"

#include "base/vec.h"
#include "symbol/cfi/decode.h"
#include "symbol/kind.h"
#include "symbol/names.h"
#include "symbol/object/object.h"

#include <gelf.h>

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
    unsigned machine;

    struct kp_cfi_table *eh_frame;
    struct kp_cfi_table *debug_frame; // NULL until it is needed
    struct kp_fde latest;             // the last that `eh_frame` found; its size is 0 after a miss

    struct kp_map pages;
    struct kp_cfi_pool pool;
    struct kp_map returns;
    uint64_t file_key;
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
    kp_cfi_table_free(cfi->eh_frame);
    kp_cfi_table_free(cfi->debug_frame);
    free(cfi);
}

struct kp_cfi *kp_cfi_of(struct kp_module *module)
{
    struct kp_module_slot *slot = &module->cfi;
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
    cfi->eh_frame = kp_cfi_table_of_eh_frame(module);
    return slot->object = cfi;
}

// A function's rows are mostly asked for together.
static bool find_in_eh_frame(struct kp_cfi *cfi, uint64_t vaddr, struct kp_fde *fde)
{
    if (vaddr - cfi->latest.start >= cfi->latest.size &&
        !kp_cfi_table_find(cfi->eh_frame, vaddr, &cfi->latest))
        cfi->latest.size = 0;
    *fde = cfi->latest;
    return fde->size > 0;
}

static bool find_entry(struct kp_cfi *cfi, uint64_t vaddr, struct kp_fde *fde)
{
    if (find_in_eh_frame(cfi, vaddr, fde))
        return true;
    if (!cfi->debug_frame)
        cfi->debug_frame = kp_cfi_table_of_debug_frame(cfi->module);
    return kp_cfi_table_find(cfi->debug_frame, vaddr, fde);
}

// glibc's _dl_runtime_resolve tells only after its first instruction, a landing pad, that arm64's
// PLT has saved the link register above its frame. If so, this gives that row, to replace the
// first.
static bool find_landing_pad(const struct kp_fde *fde, struct kp_cfi_program *second)
{
    const struct kp_cfi_cell *cells = second->row.cells;
    uint64_t end, number = fde->cie.return_register;
    return number < KP_CFI_REGISTERS && kp_cfi_begin(second, fde) &&
           kp_cfi_advance(second, fde->start + 4, &end) && cells[number].kind == KP_CFI_SUM &&
           cells[number].stored && cells[number].offset == 8 &&
           cells[KP_CFI_CFA].kind == KP_CFI_SUM && cells[KP_CFI_CFA].offset == 0;
}

// Drafts the rules at `vaddr`, and sets `length` to the number of bytes that have the same.
static bool draft_row(struct kp_cfi *cfi, const struct kp_fde *fde, struct kp_cfi_program *program,
                      uint64_t vaddr, struct kp_cfi_draft *draft, uint64_t *length)
{
    uint64_t end;
    if (!kp_cfi_advance(program, vaddr, &end))
        return false;
    *length = end > vaddr ? end - vaddr : 1;
    struct kp_cfi_program second;
    if (cfi->machine == EM_AARCH64 && vaddr == fde->start && find_landing_pad(fde, &second))
        program = &second;
    return kp_cfi_decode(&cfi->pool, &fde->cie, &program->row, cfi->machine, draft);
}

static const struct kp_cfi_rules *read_rules(struct kp_cfi *cfi, uint64_t offset, uint64_t *length)
{
    *length = 1;
    uint64_t vaddr;
    struct kp_fde fde;
    struct kp_cfi_program program;
    struct kp_cfi_draft draft;
    return kp_module_vaddr(cfi->module, offset, &vaddr) && find_entry(cfi, vaddr, &fde) &&
                   kp_cfi_begin(&program, &fde) &&
                   draft_row(cfi, &fde, &program, vaddr, &draft, length)
               ? kp_cfi_intern(&cfi->pool, &draft)
               : NULL;
}

bool kp_cfi_visit(struct kp_cfi *cfi, uint64_t start, uint64_t end, kp_cfi_visitor *visit,
                  void *context)
{
    uint64_t vaddr;
    struct kp_fde fde;
    struct kp_cfi_program program;
    if (!kp_module_vaddr(cfi->module, start, &vaddr) || !find_entry(cfi, vaddr, &fde) ||
        !kp_cfi_begin(&program, &fde))
        return false;
    for (uint64_t at = start; at < end;) {
        struct kp_cfi_draft draft;
        uint64_t length = end - at;
        bool is_usable = draft_row(cfi, &fde, &program, vaddr + (at - start), &draft, &length);
        length = KP_MIN(length, end - at);
        visit(context, is_usable ? &draft.rules : NULL, at, at + length);
        at += length;
    }
    return true;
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

static const struct row *find_row(struct kp_cfi *cfi, uint64_t offset)
{
    struct page *page = kp_map_get(&cfi->pages, offset / PAGE_BYTES);
    if (!page)
        page = kp_map_put(&cfi->pages, offset / PAGE_BYTES)->pointer = KP_NEW(struct page);
    unsigned at = offset % PAGE_BYTES;
    size_t index = search(page, at);
    struct row *next = index < page->rows.count ? &page->rows.items[index] : NULL;
    if (next && next->start <= at)
        return next;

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
    return &page->rows.items[index];
}

const struct kp_cfi_rules *kp_cfi_find(struct kp_cfi *cfi, uint64_t offset)
{
    return find_row(cfi, offset)->rules;
}

bool kp_cfi_function_start(struct kp_module *module, uint64_t offset, uint64_t *start)
{
    struct kp_cfi *cfi = kp_cfi_of(module);
    uint64_t vaddr;
    struct kp_fde fde;
    if (!cfi || !kp_module_vaddr(module, offset, &vaddr) || !find_in_eh_frame(cfi, vaddr, &fde))
        return false;
    *start = offset - (vaddr - fde.start);
    return true;
}

bool kp_cfi_function(struct kp_cfi *cfi, uint64_t offset, uint64_t *start, uint64_t *end)
{
    uint64_t vaddr;
    struct kp_fde fde;
    if (!kp_module_vaddr(cfi->module, offset, &vaddr) || !find_entry(cfi, vaddr, &fde))
        return false;
    *start = offset - (vaddr - fde.start);
    *end = *start + fde.size;
    return true;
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

uint64_t *kp_cfi_file_key(struct kp_cfi *cfi)
{
    return &cfi->file_key;
}
