#include "symbol/dwarf/view.h"

#include "base/memory.h"

#include <dwarf.h>
#include <string.h>

#define MAX_ORIGINS 16

// libdw wants the attribute, which _Noreturn does not give a function's type.
static __attribute__((noreturn)) void out_of_memory(void)
{
    kp_out_of_memory();
}

static Dwarf *begin(const struct kp_image *image)
{
    Elf *elf = image->elf ? elf_memory(image->bytes, image->size) : NULL;
    Dwarf *dwarf = elf ? dwarf_begin_elf(elf, DWARF_C_READ, NULL) : NULL;
    if (dwarf)
        dwarf_new_oom_handler(dwarf, out_of_memory);
    else
        elf_end(elf);
    return dwarf;
}

static void end(Dwarf *dwarf)
{
    Elf *elf = dwarf_getelf(dwarf);
    dwarf_end(dwarf);
    elf_end(elf);
}

bool kp_dwarf_view_open(struct kp_dwarf_view *view, const struct kp_image *main,
                        const struct kp_image *shared)
{
    view->main = begin(main);
    view->shared = view->main ? begin(shared) : NULL;
    if (view->shared)
        dwarf_setalt(view->main, view->shared);
    return view->main;
}

void kp_dwarf_view_close(struct kp_dwarf_view *view)
{
    end(view->main);
    end(view->shared);
    *view = (struct kp_dwarf_view){0};
}

uint32_t kp_dwarf_number(Dwarf_Attribute *attribute)
{
    Dwarf_Word number;
    return dwarf_formudata(attribute, &number) ? 0 : (uint32_t)number;
}

// libdw 0.188 looks a DW_FORM_ref_sup up in the file that holds it, and not in the supplement.
bool kp_dwarf_view_follow(const struct kp_dwarf_view *view, Dwarf_Attribute *reference,
                          Dwarf_Die *entry)
{
    if (!reference)
        return false;
    unsigned form = dwarf_whatform(reference);
    if (form != DW_FORM_ref_sup4 && form != DW_FORM_ref_sup8)
        return dwarf_formref_die(reference, entry);
    uint64_t offset = 0;
    memcpy(&offset, reference->valp, form == DW_FORM_ref_sup4 ? 4 : 8);
    return view->shared && dwarf_offdie(view->shared, offset, entry);
}

static bool follow_origin(const struct kp_dwarf_view *view, Dwarf_Die *entry)
{
    Dwarf_Attribute attribute;
    bool refers = dwarf_attr(entry, DW_AT_abstract_origin, &attribute) ||
                  dwarf_attr(entry, DW_AT_specification, &attribute);
    return refers && kp_dwarf_view_follow(view, &attribute, entry);
}

Dwarf_Attribute *kp_dwarf_view_attribute(const struct kp_dwarf_view *view, Dwarf_Die entry,
                                         unsigned name, Dwarf_Attribute *result)
{
    for (int followed = 0; !dwarf_attr(&entry, name, result); followed++) {
        if (followed == MAX_ORIGINS || !follow_origin(view, &entry))
            return NULL;
    }
    return result;
}

const char *kp_dwarf_view_symbol(const struct kp_dwarf_view *view, Dwarf_Die entry)
{
    const char *plain = NULL;
    for (int followed = 0; followed < MAX_ORIGINS; followed++) {
        Dwarf_Attribute attribute;
        if (dwarf_attr(&entry, DW_AT_linkage_name, &attribute) ||
            dwarf_attr(&entry, DW_AT_MIPS_linkage_name, &attribute)) {
            const char *symbol = dwarf_formstring(&attribute);
            if (symbol)
                return symbol;
        }
        plain = plain ? plain : dwarf_formstring(dwarf_attr(&entry, DW_AT_name, &attribute));
        if (!follow_origin(view, &entry))
            break;
    }
    return plain;
}
