#include "symbol/dwarf/package.h"

#include "base/buffer.h"

// The DW_SECT_ numbers. In version 2 the last is that of another section.
enum {
    SECTION_INFO = 1,
    SECTION_ABBREV = 3,
    SECTION_LOCATIONS = 5,
    SECTION_STR_OFFSETS = 6,
    SECTION_RNGLISTS = 8,
};

// A unit's strings may overlap, so that a few bytes could stand for endless copies.
#define MAX_UNIT_STRING_BYTES (256 << 20)

// A unit's row of the index: a word for each column in each of these.
struct row {
    bool is_version_5;
    struct kp_scan sections, offsets, sizes;
};

bool kp_package_read(struct kp_image *package, const struct kp_binary *file)
{
    static const char *const sections[] = {
        ".debug_cu_index",     ".debug_info.dwo",        ".debug_abbrev.dwo",
        ".debug_str.dwo",      ".debug_str_offsets.dwo", ".debug_rnglists.dwo",
        ".debug_loclists.dwo", ".debug_loc.dwo",         NULL};
    return kp_image_build(package, file, sections);
}

static struct kp_scan scan_section(const struct kp_image *package, const char *name)
{
    size_t size;
    const char *bytes = kp_image_section(package, name, &size);
    return kp_scan_of((struct kp_bytes){bytes, size});
}

static struct kp_scan part_at(struct kp_scan scan, uint64_t offset, uint64_t size)
{
    kp_scan_part(&scan, offset);
    return kp_scan_part(&scan, size);
}

static uint64_t number_at(struct kp_scan scan, uint64_t index, size_t size)
{
    kp_scan_items(&scan, index, size);
    return kp_scan_number(&scan, size);
}

static bool find_row(const struct kp_image *package, uint64_t unit_id, struct row *row)
{
    struct kp_scan index = scan_section(package, ".debug_cu_index");
    row->is_version_5 = (uint16_t)kp_scan_u32(&index) == 5;
    uint64_t row_size = sizeof(uint32_t) * kp_scan_u32(&index);
    uint64_t unit_count = kp_scan_u32(&index), slot_count = kp_scan_u32(&index);
    struct kp_scan ids = kp_scan_part(&index, slot_count * sizeof(uint64_t));
    struct kp_scan numbers = kp_scan_part(&index, slot_count * sizeof(uint32_t));
    row->sections = kp_scan_part(&index, row_size);

    uint64_t mask = slot_count - 1, step = (unit_id >> 32 & mask) | 1;
    for (uint64_t tried = 0; !index.overrun && tried < slot_count; tried++) {
        uint64_t slot = (unit_id + tried * step) & mask;
        uint64_t number = number_at(numbers, slot, sizeof(uint32_t));
        if (number == 0)
            return false;
        if (number_at(ids, slot, sizeof(uint64_t)) != unit_id)
            continue;
        row->offsets = part_at(index, (number - 1) * row_size, row_size);
        row->sizes = part_at(index, (unit_count + number - 1) * row_size, row_size);
        return !row->offsets.overrun && !row->sizes.overrun;
    }
    return false;
}

// The unit's share of a section; nothing if it has none.
static struct kp_image_part contribution(const struct kp_image *package, struct row row,
                                         uint32_t section, const char *name)
{
    while (kp_scan_left(&row.sections) > 0) {
        uint32_t offset = kp_scan_u32(&row.offsets), size = kp_scan_u32(&row.sizes);
        if (kp_scan_u32(&row.sections) == section &&
            (section != SECTION_RNGLISTS || row.is_version_5)) {
            struct kp_scan share = part_at(scan_section(package, name), offset, size);
            return (struct kp_image_part){name, kp_scan_rest(&share)};
        }
    }
    return (struct kp_image_part){.name = name};
}

// All units share one section of strings. This copies just the unit's own, with new offsets.
static void gather_strings(const struct kp_image *package, const struct row *row,
                           struct kp_buffer *offsets, struct kp_buffer *strings)
{
    struct kp_scan old = kp_scan_of(
        contribution(package, *row, SECTION_STR_OFFSETS, ".debug_str_offsets.dwo").bytes);
    bool is_wide = row->is_version_5 && number_at(old, 0, sizeof(uint32_t)) == UINT32_MAX;
    size_t offset_size = is_wide ? sizeof(uint64_t) : sizeof(uint32_t);
    struct kp_scan header = kp_scan_part(&old, row->is_version_5 ? 2 * offset_size : 0);
    kp_buffer_append(offsets, header.at, kp_scan_left(&header));

    struct kp_scan all = scan_section(package, ".debug_str.dwo");
    while (kp_scan_left(&old) >= offset_size && strings->size < MAX_UNIT_STRING_BYTES) {
        struct kp_scan at = all;
        kp_scan_part(&at, kp_scan_number(&old, offset_size));
        const char *string = kp_scan_string(&at);
        kp_buffer_append(offsets, &(uint64_t){strings->size}, offset_size);
        kp_buffer_append(strings, string, strlen(string) + 1);
    }
}

bool kp_package_extract(const struct kp_image *package, uint64_t unit_id, struct kp_image *dwo)
{
    struct row row;
    GElf_Ehdr header;
    if (!find_row(package, unit_id, &row) || !gelf_getehdr(package->elf, &header))
        return false;
    KP_AUTO_BUFFER struct kp_buffer offsets = {0};
    KP_AUTO_BUFFER struct kp_buffer strings = {0};
    gather_strings(package, &row, &offsets, &strings);
    const struct kp_image_part parts[] = {
        contribution(package, row, SECTION_INFO, ".debug_info.dwo"),
        contribution(package, row, SECTION_ABBREV, ".debug_abbrev.dwo"),
        contribution(package, row, SECTION_RNGLISTS, ".debug_rnglists.dwo"),
        contribution(package, row, SECTION_LOCATIONS,
                     row.is_version_5 ? ".debug_loclists.dwo" : ".debug_loc.dwo"),
        {".debug_str_offsets.dwo", {offsets.bytes, offsets.size}},
        {".debug_str.dwo", {strings.bytes, strings.size}},
    };
    return kp_image_assemble(dwo, &header, parts, KP_COUNT(parts));
}
