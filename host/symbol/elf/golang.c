// The layouts are those of runtime/symtab.go and runtime/runtime2.go.
#include "symbol/elf/golang.h"

#define MAGIC_1_18 0xfffffff0
#define MAGIC_1_20 0xfffffff1
#define PCDATA_INLINE_INDEX 2
#define FUNCDATA_INLINE_TREE 3
#define FLAG_TOP_FRAME 1
#define FLAG_WRITES_SP 2
#define MAX_FRAME_BYTES (1 << 30)
#define MAX_TABLE_STEPS (1 << 20)

struct header {
    uint32_t magic;
    uint8_t zero[2], instruction_size, pointer_size;
    uint64_t function_count, file_count, text_start;
    uint64_t names, units, files, tables, functions; // offsets from the header
};

// The 32-bit fields of a function's record.
enum field {
    FIELD_NAME = 1,
    FIELD_SP_TABLE = 4,
    FIELD_FILE_TABLE,
    FIELD_LINE_TABLE,
    FIELD_TABLE_COUNT,
    FIELD_UNIT,
};

// The 64-bit fields of runtime.moduledata.
enum {
    MODULE_NAMES = 1,
    MODULE_TEXT = 22,
    MODULE_FUNCDATA_1_18 = 38,
    MODULE_FUNCDATA_1_20 = 40,
};

// Followed by a zero byte.
struct bytes {
    char *block; // to free
    const char *start;
    size_t size;
};

struct kp_golang {
    struct header header;
    struct bytes table;
    struct bytes funcdata;
};

struct function {
    uint64_t start;
    uint64_t record;
};

// Outside `bytes`, every word is 0.
static uint32_t word_at(const struct bytes *bytes, uint64_t offset)
{
    uint32_t word = 0;
    if (offset < bytes->size && bytes->size - offset >= sizeof word)
        memcpy(&word, bytes->start + offset, sizeof word);
    return word;
}

static const char *text_at(const struct kp_golang *go, uint64_t offset)
{
    return offset < go->table.size && go->table.start[offset] ? go->table.start + offset : NULL;
}

static bool is_header(const struct header *header, size_t size)
{
    return (header->magic == MAGIC_1_18 || header->magic == MAGIC_1_20) && !header->zero[0] &&
           !header->zero[1] && header->pointer_size == 8 && header->names < size &&
           header->functions < size && header->function_count < (size - header->functions) / 8;
}

// Returns the address of the table, or 0.
static uint64_t load_table(struct kp_golang *go, const struct kp_binary *binary, const char *name)
{
    GElf_Shdr section;
    size_t size = 0;
    char *block =
        kp_binary_section(binary, name, &section) ? kp_binary_load(binary, name, &size) : NULL;
    for (size_t at = 0; block && at + sizeof go->header <= size; at += 8) {
        memcpy(&go->header, block + at, sizeof go->header);
        if (is_header(&go->header, size - at)) {
            go->table = (struct bytes){block, block + at, size - at};
            return section.sh_addr + at;
        }
    }
    free(block);
    return 0;
}

// From `vaddr` to the end of its section.
static struct bytes load_from(const struct kp_binary *binary, uint64_t vaddr)
{
    for (Elf_Scn *section = NULL; (section = elf_nextscn(binary->elf, section));) {
        GElf_Shdr header;
        if (!gelf_getshdr(section, &header) || header.sh_type != SHT_PROGBITS || !header.sh_addr ||
            vaddr - header.sh_addr >= header.sh_size ||
            header.sh_size > KP_MIN(binary->size, INT32_MAX))
            continue;
        size_t skipped = vaddr - header.sh_addr, size = header.sh_size - skipped;
        char *block = calloc(size + 1, 1);
        if (block && kp_binary_read(binary, header.sh_offset + skipped, block, size))
            return (struct bytes){block, block, size};
        free(block);
    }
    return (struct bytes){0};
}

// The runtime's description of the program starts with the table's address, and leads to the
// trees of inlined calls.
static void load_module_data(struct kp_golang *go, const struct kp_binary *binary, uint64_t table)
{
    size_t size = 0;
    KP_AUTO_FREE char *data = kp_binary_load(binary, ".go.module", &size);
    data = data ? data : kp_binary_load(binary, ".noptrdata", &size);
    uint64_t fields[MODULE_FUNCDATA_1_20 + 1];
    for (size_t at = 0; data && at + sizeof fields <= size; at += 8) {
        if (memcmp(data + at, &table, sizeof table) != 0)
            continue;
        memcpy(fields, data + at, sizeof fields);
        if (fields[MODULE_NAMES] != table + go->header.names)
            continue;
        go->header.text_start = fields[MODULE_TEXT];
        bool is_old = go->header.magic == MAGIC_1_18;
        go->funcdata =
            load_from(binary, fields[is_old ? MODULE_FUNCDATA_1_18 : MODULE_FUNCDATA_1_20]);
        return;
    }
}

struct kp_golang *kp_golang_new(const struct kp_binary *binary)
{
    if (!kp_binary_section(binary, ".noptrdata", NULL))
        return NULL;
    // A C linker merges the table of a position-independent program into the last of these.
    static const char *const homes[] = {".gopclntab", ".data.rel.ro.gopclntab", ".data.rel.ro"};
    struct kp_golang *go = KP_NEW(struct kp_golang);
    uint64_t table = 0;
    for (size_t i = 0; i < KP_COUNT(homes) && !table; i++)
        table = load_table(go, binary, homes[i]);
    if (table)
        load_module_data(go, binary, table);
    if (table && go->header.text_start)
        return go;
    kp_golang_free(go);
    return NULL;
}

void kp_golang_free(struct kp_golang *golang)
{
    if (!golang)
        return;
    free(golang->table.block);
    free(golang->funcdata.block);
    free(golang);
}

static struct function function_number(const struct kp_golang *go, uint64_t number)
{
    uint64_t entry = go->header.functions + number * 8;
    return (struct function){go->header.text_start + word_at(&go->table, entry),
                             go->header.functions + word_at(&go->table, entry + 4)};
}

static uint32_t field_of(const struct kp_golang *go, struct function function, uint64_t field)
{
    return word_at(&go->table, function.record + field * 4);
}

static uint32_t take_varint(const struct kp_golang *go, uint64_t *at)
{
    uint32_t value = 0;
    for (int shift = 0; shift < 32 && *at < go->table.size; shift += 7) {
        uint8_t byte = (uint8_t)go->table.start[(*at)++];
        value |= (uint32_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            break;
    }
    return value;
}

// The value that a table has for `vaddr`, or -1.
static int32_t value_at(const struct kp_golang *go, struct function function, uint32_t table,
                        uint64_t vaddr)
{
    uint64_t at = go->header.tables + table, end = function.start;
    uint32_t value = UINT32_MAX;
    for (int step = 0; table && step < MAX_TABLE_STEPS; step++) {
        uint32_t change = take_varint(go, &at);
        if (change == 0 && step > 0)
            break;
        value += -(change & 1) ^ (change >> 1);
        end += (uint64_t)take_varint(go, &at) * go->header.instruction_size;
        if (vaddr < end)
            return (int32_t)value;
    }
    return -1;
}

void kp_golang_add_symbols(const struct kp_golang *golang, struct kp_symtab *symtab)
{
    for (uint64_t i = 0; i < golang->header.function_count; i++) {
        struct function function = function_number(golang, i);
        uint64_t end = function_number(golang, i + 1).start;
        const char *name =
            text_at(golang, golang->header.names + field_of(golang, function, FIELD_NAME));
        if (name && end > function.start)
            KP_VEC_PUSH(&symtab->symbols,
                        (struct kp_symbol){.start = function.start,
                                           .size = (uint32_t)(end - function.start),
                                           .name = name});
    }
}

static struct kp_source_frame position_of(const struct kp_golang *go, struct function function,
                                          uint64_t vaddr)
{
    int32_t file = value_at(go, function, field_of(go, function, FIELD_FILE_TABLE), vaddr);
    int32_t line = value_at(go, function, field_of(go, function, FIELD_LINE_TABLE), vaddr);
    if (file < 0 || line < 0)
        return (struct kp_source_frame){0};
    uint64_t entry = (uint64_t)field_of(go, function, FIELD_UNIT) + (uint64_t)file;
    uint32_t name = word_at(&go->table, go->header.units + entry * 4);
    return (struct kp_source_frame){.file = text_at(go, go->header.files + name),
                                    .line = (uint32_t)line};
}

// The offset in `funcdata` of the inlined call around `vaddr`, or -1.
static int64_t inlined_call_at(const struct kp_golang *go, struct function function, uint64_t vaddr)
{
    bool is_old = go->header.magic == MAGIC_1_18;
    uint64_t tables = is_old ? 10 : 11, table_count = field_of(go, function, FIELD_TABLE_COUNT);
    uint32_t funcdata_count = field_of(go, function, tables - 1) >> 24;
    if (table_count <= PCDATA_INLINE_INDEX || funcdata_count <= FUNCDATA_INLINE_TREE)
        return -1;
    int64_t tree = field_of(go, function, tables + table_count + FUNCDATA_INLINE_TREE);
    int64_t index =
        value_at(go, function, field_of(go, function, tables + PCDATA_INLINE_INDEX), vaddr);
    // Of each call, only the name and the caller's address that follows it are needed.
    int64_t call = tree + (is_old ? index * 20 + 12 : index * 16 + 4);
    return index >= 0 && (uint64_t)call < go->funcdata.size ? call : -1;
}

static bool find_function(const struct kp_golang *go, uint64_t vaddr, struct function *function)
{
    uint64_t low = 0, high = go->header.function_count + 1;
    while (low < high) {
        uint64_t middle = low + (high - low) / 2;
        if (function_number(go, middle).start <= vaddr)
            low = middle + 1;
        else
            high = middle;
    }
    if (low == 0 || low > go->header.function_count)
        return false;
    *function = function_number(go, low - 1);
    return true;
}

bool kp_golang_frame_at(const struct kp_golang *golang, uint64_t vaddr,
                        struct kp_golang_frame *frame)
{
    struct function function;
    if (!find_function(golang, vaddr, &function))
        return false;
    uint32_t table = field_of(golang, function, FIELD_SP_TABLE);
    uint32_t flags = field_of(golang, function, golang->header.magic == MAGIC_1_18 ? 9 : 10) >> 8;
    // The first pair of the table gives the size 0, and a second follows only if that changes.
    uint64_t second = golang->header.tables + table;
    take_varint(golang, &second);
    take_varint(golang, &second);
    *frame = (struct kp_golang_frame){
        .function = text_at(golang, golang->header.names + field_of(golang, function, FIELD_NAME)),
        .size = value_at(golang, function, table, vaddr),
        .has_frame = take_varint(golang, &second) != 0,
        .is_top = flags & FLAG_TOP_FRAME,
        .writes_sp = flags & FLAG_WRITES_SP,
    };
    return frame->size >= 0 && frame->size < MAX_FRAME_BYTES;
}

size_t kp_golang_frames(const struct kp_golang *golang, uint64_t vaddr,
                        struct kp_source_frame frames[KP_MAX_INLINE_FRAMES])
{
    struct function function;
    frames[0] = (struct kp_source_frame){0};
    if (!find_function(golang, vaddr, &function))
        return 1;
    for (size_t count = 1;; count++) {
        struct kp_source_frame *frame = &frames[count - 1];
        *frame = position_of(golang, function, vaddr);
        int64_t call = inlined_call_at(golang, function, vaddr);
        if (call < 0 || count == KP_MAX_INLINE_FRAMES)
            return count;
        uint32_t name = word_at(&golang->funcdata, (uint64_t)call);
        frame->func = frame->symbol = text_at(golang, golang->header.names + name);
        frame->inlined = true;
        vaddr = function.start + word_at(&golang->funcdata, (uint64_t)call + 4);
    }
}
