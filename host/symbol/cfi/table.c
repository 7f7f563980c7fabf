#include "symbol/cfi/table.h"

#include "symbol/elf/binary.h"
#include "symbol/names.h"
#include "symbol/object/object.h"
#include "symbol/spans.h"

#include <gelf.h>

// An FDE's length, its CIE and its two addresses, each in the longest form.
#define FDE_HEAD_BYTES 40

// .eh_frame_hdr as every linker writes it. Its entries follow, sorted.
struct header {
    uint8_t version;
    uint8_t encodings[3];
    int32_t eh_frame;
    uint32_t count;
};

// Distances from the header.
struct header_entry {
    int32_t function;
    int32_t fde;
};

enum {
    COPIED_ENTRIES = 512,
    // A header is copied once it has had a search for every so many of its entries.
    ENTRIES_TO_A_SEARCH = 32,
};

struct indexed {
    uint64_t start;
    uint64_t position;
};

typedef KP_VEC(uint8_t) byte_list;

struct kp_cfi_table {
    struct kp_module *module;
    struct kp_bytes section; // if it is in memory, and not read from the module
    uint64_t section_vaddr;
    bool is_debug_frame;
    unsigned address_format;

    uint64_t header_vaddr;
    uint64_t header_offset;
    uint32_t header_count;
    uint32_t searches;            // of the header
    KP_VEC(struct indexed) index; // where there is no header, or in place of one that is much used

    // The latest ones that were read.
    byte_list cie_bytes, fde_bytes;
    struct kp_cie cie;
    uint64_t cie_position;
    bool has_cie;
};

// A CIE or an FDE.
struct entry {
    struct kp_scan body; // from after its id
    uint64_t bias;       // as kp_cfi_address takes it
    uint64_t next;
    uint64_t cie;
    bool is_cie;
    bool is_whole;
};

static bool copy(const struct kp_cfi_table *table, uint64_t position, void *into, size_t size)
{
    const struct kp_bytes *section = &table->section;
    uint64_t offset = position - table->section_vaddr;
    if (!section->data)
        return kp_module_offset(table->module, position, &offset) &&
               kp_module_read(table->module, offset, into, size);
    if (offset > section->size || size > section->size - offset)
        return false;
    memcpy(into, (const char *)section->data + offset, size);
    return true;
}

// Reads up to `most` bytes of an entry.
static bool read_entry(const struct kp_cfi_table *table, uint64_t position, size_t most,
                       byte_list *bytes, struct entry *entry)
{
    uint32_t short_length;
    if (!copy(table, position, &short_length, sizeof(short_length)))
        return false;
    position += sizeof(short_length);
    uint64_t length = short_length;
    size_t id_size = sizeof(uint32_t);
    if (short_length == DWARF3_LENGTH_64_BIT) {
        if (!copy(table, position, &length, sizeof(length)))
            return false;
        position += sizeof(length);
        id_size = sizeof(uint64_t);
    }
    size_t size = KP_MIN(length, most);
    KP_VEC_RESERVE(bytes, size);
    if (length < id_size || length > UINT64_MAX - position ||
        !copy(table, position, bytes->items, size))
        return false;
    *entry = (struct entry){.body = kp_scan_of((struct kp_bytes){bytes->items, size}),
                            .bias = position - (uintptr_t)bytes->items,
                            .next = position + length,
                            .is_whole = size == length};
    uint64_t id = kp_scan_number(&entry->body, id_size);
    entry->is_cie = id == (table->is_debug_frame ? UINT64_MAX >> (64 - 8 * id_size) : 0);
    entry->cie = table->is_debug_frame ? id : position - id;
    return true;
}

static unsigned with_size(const struct kp_cfi_table *table, uint64_t encoding)
{
    return (unsigned)(encoding & 7 ? encoding : encoding | table->address_format);
}

static bool read_augmentation(const struct kp_cfi_table *table, const char *letters,
                              struct kp_scan *body, struct kp_cie *cie)
{
    cie->has_augmentation = letters[0] == 'z';
    struct kp_scan data = kp_scan_part(body, cie->has_augmentation ? kp_scan_uleb(body) : 0);
    for (letters += cie->has_augmentation; *letters; letters++) {
        if (*letters == 'R')
            cie->encoding = with_size(table, kp_scan_u8(&data));
        else if (*letters == 'P')
            kp_cfi_encoded(&data, with_size(table, kp_scan_u8(&data)));
        else if (*letters == 'L')
            kp_scan_part(&data, 1);
        else if (*letters == 'S')
            cie->signal = true;
        else if (!cie->has_augmentation)
            return false;
    }
    return !data.overrun;
}

static bool read_cie(struct kp_cfi_table *table, uint64_t position)
{
    struct entry entry;
    if (!read_entry(table, position, KP_CFI_MAX_CIE_BYTES, &table->cie_bytes, &entry) ||
        !entry.is_cie || !entry.is_whole)
        return false;
    struct kp_scan *body = &entry.body;
    uint64_t version = kp_scan_u8(body);
    const char *letters = kp_scan_string(body);
    // The sizes of an address and of a segment.
    kp_scan_part(body, version == 4 ? 2 : 0);
    struct kp_cie *cie = &table->cie;
    *cie = (struct kp_cie){.encoding = table->address_format};
    cie->code_factor = kp_scan_uleb(body);
    cie->data_factor = kp_scan_sleb(body);
    cie->return_register = version == 1 ? kp_scan_u8(body) : kp_scan_uleb(body);
    if (body->overrun || version < 1 || version > 4 ||
        !read_augmentation(table, letters, body, cie))
        return false;
    cie->instructions = *body;
    cie->bias = entry.bias;
    return true;
}

// Leaves the entry's body after the function's size.
static bool read_range(struct kp_cfi_table *table, struct entry *entry, struct kp_fde *fde)
{
    if (entry->is_cie)
        return false;
    if (!table->has_cie || table->cie_position != entry->cie)
        table->has_cie = read_cie(table, entry->cie);
    table->cie_position = entry->cie;
    fde->cie = table->cie;
    fde->start = kp_cfi_address(&entry->body, fde->cie.encoding, entry->bias);
    fde->size = kp_cfi_encoded(&entry->body, fde->cie.encoding);
    return table->has_cie && !entry->body.overrun;
}

static void build_index(struct kp_cfi_table *table, uint64_t start, uint64_t size)
{
    struct entry entry;
    struct kp_fde fde;
    for (uint64_t at = start;
         at - start < size && read_entry(table, at, FDE_HEAD_BYTES, &table->fde_bytes, &entry);
         at = entry.next) {
        // A linker leaves the entries of functions that it has dropped at address 0.
        if (read_range(table, &entry, &fde) && fde.start && fde.size)
            KP_VEC_PUSH(&table->index, (struct indexed){fde.start, at});
    }
    KP_VEC_SORT_BY_START(&table->index);
}

static bool read_header(struct kp_cfi_table *table, Elf *elf)
{
    static const uint8_t usual[] = {DW_EH_PE_pcrel | DW_EH_PE_sdata4, DW_EH_PE_udata4,
                                    DW_EH_PE_datarel | DW_EH_PE_sdata4};
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(elf, i, &segment); i++) {
        struct header header;
        if (segment.p_type == PT_GNU_EH_FRAME &&
            kp_module_offset(table->module, segment.p_vaddr, &table->header_offset) &&
            copy(table, segment.p_vaddr, &header, sizeof(header)) && header.version == 1 &&
            memcmp(header.encodings, usual, sizeof(usual)) == 0) {
            table->header_vaddr = segment.p_vaddr;
            table->header_count = header.count;
        }
    }
    return table->header_count > 0;
}

static Elf_Scn *section_of(Elf *elf, const char *name, GElf_Shdr *header)
{
    return kp_binary_section(&(struct kp_binary){.elf = elf, .size = UINT64_MAX}, name, header);
}

static struct kp_cfi_table *new_table(struct kp_module *module)
{
    struct kp_cfi_table *table = KP_NEW(struct kp_cfi_table);
    table->module = module;
    bool is_narrow = gelf_getclass(kp_module_elf(module)) == ELFCLASS32;
    table->address_format = is_narrow ? DW_EH_PE_udata4 : DW_EH_PE_udata8;
    return table;
}

struct kp_cfi_table *kp_cfi_table_of_eh_frame(struct kp_module *module)
{
    struct kp_cfi_table *table = new_table(module);
    Elf *elf = kp_module_elf(module);
    GElf_Shdr header;
    if (elf && !read_header(table, elf) && section_of(elf, ".eh_frame", &header))
        build_index(table, header.sh_addr, header.sh_size);
    return table;
}

struct kp_cfi_table *kp_cfi_table_of_debug_frame(struct kp_module *module)
{
    struct kp_cfi_table *table = new_table(module);
    Elf *elf = kp_module_debug_frame(module);
    const Elf_Data *data = elf ? elf_getdata(section_of(elf, ".debug_frame", NULL), NULL) : NULL;
    if (data && data->d_buf) {
        table->section = (struct kp_bytes){data->d_buf, data->d_size};
        table->is_debug_frame = true;
        build_index(table, 0, data->d_size);
    }
    return table;
}

struct kp_cfi_table *kp_cfi_table_of_bytes(struct kp_bytes eh_frame, uint64_t vaddr)
{
    struct kp_cfi_table *table = KP_NEW(struct kp_cfi_table);
    table->section = eh_frame;
    table->section_vaddr = vaddr;
    table->address_format = DW_EH_PE_udata8;
    build_index(table, vaddr, eh_frame.size);
    return table;
}

uint64_t kp_cfi_table_sole_start(const struct kp_cfi_table *table, uint64_t otherwise)
{
    return table->index.count == 1 ? table->index.items[0].start : otherwise;
}

void kp_cfi_table_free(struct kp_cfi_table *table)
{
    if (!table)
        return;
    KP_VEC_FREE(&table->index);
    KP_VEC_FREE(&table->cie_bytes);
    KP_VEC_FREE(&table->fde_bytes);
    free(table);
}

// Each step of a search in the file costs about as much as copying a dozen entries.
static void copy_header(struct kp_cfi_table *table)
{
    uint64_t offset = table->header_offset + sizeof(struct header);
    for (size_t left = table->header_count; left > 0;) {
        struct header_entry entries[COPIED_ENTRIES];
        size_t count = KP_MIN(left, KP_COUNT(entries));
        if (!kp_module_read(table->module, offset, entries, count * sizeof(*entries))) {
            KP_VEC_FREE(&table->index);
            return;
        }
        for (const struct header_entry *entry = entries; entry < entries + count; entry++)
            KP_VEC_PUSH(&table->index,
                        (struct indexed){table->header_vaddr + (uint64_t)(int64_t)entry->function,
                                         table->header_vaddr + (uint64_t)(int64_t)entry->fde});
        offset += count * sizeof(*entries);
        left -= count;
    }
    table->header_count = 0;
}

// Finds the last entry whose function starts no later than `vaddr`.
static bool search(struct kp_cfi_table *table, uint64_t vaddr, uint64_t *position)
{
    if (table->header_count && table->searches++ == table->header_count / ENTRIES_TO_A_SEARCH)
        copy_header(table);
    if (table->header_count == 0) {
        size_t count = KP_VEC_COUNT_UP_TO(&table->index, vaddr);
        *position = count ? table->index.items[count - 1].position : 0;
        return count > 0;
    }
    uint64_t low = 0, high = table->header_count;
    while (low < high) {
        uint64_t middle = (low + high) / 2;
        struct header_entry entry;
        uint64_t offset = table->header_offset + sizeof(struct header) + middle * sizeof(entry);
        if (!kp_module_read(table->module, offset, &entry, sizeof(entry)))
            return false;
        if (entry.function <= (int64_t)(vaddr - table->header_vaddr)) {
            *position = table->header_vaddr + (uint64_t)(int64_t)entry.fde;
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low > 0;
}

bool kp_cfi_table_find(struct kp_cfi_table *table, uint64_t vaddr, struct kp_fde *fde)
{
    uint64_t position = 0;
    struct entry entry;
    if (!search(table, vaddr, &position) ||
        !read_entry(table, position, KP_CFI_MAX_FDE_BYTES, &table->fde_bytes, &entry) ||
        !entry.is_whole || !read_range(table, &entry, fde) || !entry.body.at)
        return false;
    kp_scan_part(&entry.body, fde->cie.has_augmentation ? kp_scan_uleb(&entry.body) : 0);
    fde->instructions = entry.body;
    fde->bias = entry.bias;
    return !entry.body.overrun && vaddr >= fde->start && vaddr - fde->start < fde->size;
}
