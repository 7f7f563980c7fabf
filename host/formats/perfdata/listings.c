#include "formats/perfdata/listings.h"

#include "base/scan.h"
#include "symbol/listing.h"
#include "symbol/notes.h"

// simpleperf's kinds of file.
enum {
    KERNEL,
    KERNEL_MODULE,
    ELF_FILE,
};

// The fields of its protocol buffers.
enum {
    FILE_PATH = 1,
    FILE_KIND = 2,
    FILE_CODE_ADDRESS = 3,
    FILE_SYMBOL = 4,
    FILE_ELF = 6,
    FILE_KERNEL_MODULE = 7,
    SYMBOL_ADDRESS = 1,
    SYMBOL_SIZE = 2,
    SYMBOL_NAME = 3,
    FIELD_COUNT = 8,
};

// Where its code starts, as an address and as an offset in the file.
static uint64_t bias_of(uint64_t kind, uint64_t address, uint64_t offset)
{
    return (kind == ELF_FILE || kind == KERNEL_MODULE) && offset != UINT64_MAX ? address - offset
                                                                               : 0;
}

static bool add_simpleperf_file(struct kp_perfdata *file, struct kp_scan scan)
{
    const char *path = kp_scan_string(&scan);
    uint32_t kind = kp_scan_u32(&scan);
    uint64_t address = kp_scan_u64(&scan);
    uint32_t count = kp_scan_u32(&scan);
    struct kp_scan symbols = scan;
    for (uint32_t i = 0; i < count && !scan.overrun; i++) {
        kp_scan_items(&scan, sizeof(uint64_t) + sizeof(uint32_t), 1);
        kp_scan_string(&scan);
    }
    if (scan.overrun)
        return false;
    // An early version gives no offset, and means the start of the executable mapping.
    uint64_t offset = kp_scan_left(&scan) >= sizeof(offset) ? kp_scan_u64(&scan) : UINT64_MAX;
    struct kp_module *listing =
        kp_notes_add_listing(kp_modules_notes(file->modules), path, bias_of(kind, address, offset));
    if (kind == ELF_FILE && offset == UINT64_MAX)
        kp_listing_await_mapping(listing, address);
    for (uint32_t i = 0; i < count; i++) {
        uint64_t start = kp_scan_u64(&symbols), size = kp_scan_u32(&symbols);
        const char *name = kp_scan_string(&symbols);
        kp_listing_add(listing, start, size, name, strlen(name));
    }
    return true;
}

static uint64_t take_varint(struct kp_scan *scan)
{
    uint64_t value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
        uint64_t byte = kp_scan_number(scan, 1);
        value |= (byte & 0x7f) << shift;
        if (byte < 0x80)
            break;
    }
    return value;
}

struct field {
    uint64_t number;
    struct kp_bytes bytes;
};

// Gives the field's tag.
static uint64_t take_field(struct kp_scan *scan, struct field *field)
{
    uint64_t key = take_varint(scan), wire = key % 8;
    *field = (struct field){0};
    if (wire == 0)
        field->number = take_varint(scan);
    else if (wire == 2)
        field->bytes = kp_scan_bytes(scan, take_varint(scan));
    else
        kp_scan_items(scan, wire == 1 ? sizeof(uint64_t) : sizeof(uint32_t), 1);
    return key / 8;
}

// Fills in the last field of each tag.
static bool take_message(struct kp_bytes message, struct field fields[FIELD_COUNT])
{
    struct kp_scan scan = kp_scan_of(message);
    memset(fields, 0, FIELD_COUNT * sizeof(*fields));
    while (kp_scan_left(&scan) > 0) {
        struct field field;
        uint64_t tag = take_field(&scan, &field);
        if (tag < FIELD_COUNT)
            fields[tag] = field;
    }
    return !scan.overrun;
}

static bool add_simpleperf_message(struct kp_perfdata *file, struct kp_bytes message)
{
    struct field fields[FIELD_COUNT], inner[FIELD_COUNT];
    if (!take_message(message, fields) || !fields[FILE_PATH].bytes.data)
        return false;
    uint64_t kind = fields[FILE_KIND].number;
    take_message(fields[kind == ELF_FILE ? FILE_ELF : FILE_KERNEL_MODULE].bytes, inner);
    KP_AUTO_FREE char *path = kp_format("%.*s", (int)fields[FILE_PATH].bytes.size,
                                        (const char *)fields[FILE_PATH].bytes.data);
    struct kp_module *listing =
        kp_notes_add_listing(kp_modules_notes(file->modules), path,
                             bias_of(kind, fields[FILE_CODE_ADDRESS].number, inner[1].number));
    for (struct kp_scan scan = kp_scan_of(message); kp_scan_left(&scan) > 0;) {
        struct field symbol;
        if (take_field(&scan, &symbol) == FILE_SYMBOL && take_message(symbol.bytes, inner) &&
            inner[SYMBOL_NAME].bytes.data)
            kp_listing_add(listing, inner[SYMBOL_ADDRESS].number, inner[SYMBOL_SIZE].number,
                           inner[SYMBOL_NAME].bytes.data, inner[SYMBOL_NAME].bytes.size);
    }
    return true;
}

static void add_hiperf_file(struct kp_perfdata *file, struct kp_scan *scan)
{
    // Its kinds are numbered like simpleperf's, but only an ELF file's symbols are relative.
    const char *path = kp_scan_sized_string(scan);
    uint32_t kind = kp_scan_u32(scan);
    uint64_t address = kp_scan_u64(scan), offset = kp_scan_u64(scan);
    uint8_t id[KP_PERFDATA_BUILD_ID_BYTES];
    size_t id_size = kp_build_id_parse(kp_scan_sized_string(scan), id, sizeof(id));
    if (id_size)
        kp_notes_add_build_id(kp_modules_notes(file->modules), path, id, id_size);
    struct kp_module *listing =
        kp_notes_add_listing(kp_modules_notes(file->modules), path,
                             kind == ELF_FILE ? bias_of(kind, address, offset) : 0);
    for (uint32_t count = kp_scan_u32(scan); count > 0 && !scan->overrun; count--) {
        uint64_t start = kp_scan_u64(scan), size = kp_scan_u32(scan);
        const char *name = kp_scan_sized_string(scan);
        kp_listing_add(listing, start, size, name, strlen(name));
    }
}

bool kp_perfdata_add_listings(struct kp_perfdata *file, enum kp_feature feature,
                              struct kp_bytes section)
{
    struct kp_scan scan = kp_scan_of(section);
    if (feature == KP_FEATURE_HIPERF_FILES) {
        for (uint32_t count = kp_scan_u32(&scan); count > 0 && !scan.overrun; count--)
            add_hiperf_file(file, &scan);
        return !scan.overrun;
    }
    while (kp_scan_left(&scan) > 0) {
        struct kp_bytes entry = kp_scan_bytes(&scan, kp_scan_u32(&scan));
        if (feature == KP_FEATURE_SIMPLEPERF_FILES ? !add_simpleperf_file(file, kp_scan_of(entry))
                                                   : !add_simpleperf_message(file, entry))
            return false;
    }
    return true;
}
