#include "stack/code.h"

#include "base/buffer.h"
#include "base/map.h"
#include "stack/dictionary.h"
#include "stack/symbolizer.h"
#include "symbol/cfi/cfi.h"
#include "symbol/elf/instructions.h"
#include "symbol/elf/symtab.h"
#include "symbol/loader/modules.h"
#include "symbol/object/object.h"
#include "symbol/script_path.h"

#include <inttypes.h>

// A symbol that claims more is damaged.
#define LARGEST_FUNCTION (4u << 20)

// Some bytes of a module.
struct extent {
    struct kp_module *module;
    uint64_t offset;
    uint64_t size;
};

struct listing {
    KP_VEC(struct extent) rows;
    struct kp_modules *files; // where the code of stored modules is looked for
    struct kp_stacks *locations;
    struct kp_column *ips;
    struct kp_column *texts;
};

// Of size 0 if neither a symbol nor the unwind table knows it.
static struct extent function_around(struct kp_module *module, uint64_t offset)
{
    struct extent function = {.module = module};
    struct kp_symtab *symtab = module ? kp_module_symtab(module) : NULL;
    uint64_t vaddr;
    if (!symtab || !kp_module_vaddr(module, offset, &vaddr))
        return function;
    const struct kp_symbol *symbol = kp_symtab_at(symtab, vaddr, false);
    if (symbol && vaddr - symbol->start < symbol->size) {
        function.offset = offset - (vaddr - symbol->start);
        function.size = symbol->size;
    } else if (kp_cfi_function_start(module, offset, &function.offset)) {
        uint64_t start;
        function.size = offset - function.offset + 1;
        while (function.size <= LARGEST_FUNCTION &&
               kp_cfi_function_start(module, function.offset + function.size, &start) &&
               start == function.offset)
            function.size++;
    }
    function.size = function.size > LARGEST_FUNCTION ? 0 : function.size;
    return function;
}

// Appends the name of where a jump or call goes, as in " <main+0x2c>".
static void name_destination(struct kp_buffer *text, struct kp_module *module, uint64_t vaddr)
{
    const struct kp_symbol *symbol = kp_symtab_at(kp_module_symtab(module), vaddr, false);
    if (symbol && symbol->start == vaddr)
        kp_buffer_printf(text, " <%s>", symbol->demangled);
    else if (symbol)
        kp_buffer_printf(text, " <%s+0x%" PRIx64 ">", symbol->demangled, vaddr - symbol->start);
}

static void add_row(struct listing *listing, struct extent extent, uint64_t ip, uint32_t flags)
{
    struct kp_location location = {extent.module, ip - extent.offset, flags};
    KP_VEC_PUSH(&listing->rows, extent);
    kp_column_push_located(listing->ips, ip, kp_stacks_location(listing->locations, location));
}

// Adds nothing if the code can't be read.
static bool add_function(struct listing *listing, struct extent function, struct kp_error *err)
{
    struct kp_module *module = function.module;
    KP_AUTO_FREE char *code = kp_alloc(function.size + 1, 1);
    Elf *elf = function.size ? kp_module_elf(module) : NULL;
    GElf_Ehdr header;
    uint64_t start;
    if (!elf || !gelf_getehdr(elf, &header) || !kp_module_vaddr(module, function.offset, &start) ||
        !kp_module_read(module, function.offset, code, function.size))
        return true;
    kp_instructions instructions = {0};
    bool decoded =
        kp_instructions_decode(&instructions, header.e_machine, code, function.size, start, err);
    KP_VEC_EACH (instruction, &instructions) {
        KP_AUTO_BUFFER struct kp_buffer text = {0};
        kp_buffer_append_text(&text, instruction->text);
        if (instruction->destination)
            name_destination(&text, module, instruction->destination);
        uint64_t offset = function.offset + (instruction->address - start);
        add_row(listing, (struct extent){module, offset, instruction->size}, instruction->address,
                0);
        kp_column_push_text(listing->texts, text.bytes, text.size);
    }
    KP_VEC_FREE(&instructions);
    return decoded;
}

// From 1; 0 if no row holds that byte.
static size_t find_row(const struct listing *listing, const struct kp_module *module,
                       uint64_t offset)
{
    for (size_t row = 0; row < listing->rows.count; row++) {
        const struct extent *extent = &listing->rows.items[row];
        if (extent->module == module && offset - extent->offset < extent->size)
            return row + 1;
    }
    return 0;
}

// The row of an address, which is added if need be. 0 after a failure.
static size_t row_of(struct listing *listing, struct kp_location location, uint64_t ip,
                     struct kp_error *err)
{
    // What a return address stands for is the call before it.
    ip -= location.flags & KP_LOCATION_RETURN ? 1 : 0;
    uint64_t offset = ip - location.bias;
    // All addresses in a stub have the offset of its name, so each needs a row of its own.
    if (kp_stub_label(location.module)) {
        add_row(listing, (struct extent){location.module, offset, 1}, ip, 0);
        kp_column_push_missing(listing->texts);
        return listing->rows.count;
    }
    size_t row = find_row(listing, location.module, offset);
    if (row)
        return row;
    if (!add_function(listing, function_around(location.module, offset), err))
        return 0;
    if (!find_row(listing, location.module, offset)) {
        add_row(listing, (struct extent){location.module, offset, 1}, ip,
                location.flags & KP_LOCATION_KERNEL);
        kp_column_push_missing(listing->texts);
    }
    return find_row(listing, location.module, offset);
}

static bool locate_rows(struct listing *listing, const struct kp_column *code,
                        struct kp_column *positions, struct kp_error *err)
{
    KP_CLEANUP(kp_map_free) struct kp_map known = {0};
    for (size_t row = 0; row < code->count; row++) {
        struct kp_stack_node leaf = kp_column_leaf(code, row);
        struct kp_map_entry *entry =
            kp_map_put(&known, kp_hash_add(kp_hash_u64(leaf.location), leaf.ip));
        if (!entry->number) {
            struct kp_location location =
                kp_stacks_get_location(kp_stacks_of(code->dictionary), leaf.location);
            struct kp_module *file = kp_modules_file_of(listing->files, location.module);
            location.module = file ? file : location.module;
            entry->number = row_of(listing, location, leaf.ip, err);
        }
        if (!entry->number)
            return false;
        kp_column_push_int32(positions, (int32_t)entry->number);
    }
    return true;
}

struct kp_table *kp_code_table(const struct kp_table *table, const char *directory,
                               struct kp_column **positions, struct kp_error *err)
{
    const struct kp_column *code = kp_table_code_column(table);
    if (!code) {
        kp_fail(err, KP_ERROR_USAGE, "this table has no sampled \"ip\" or \"stack\" column");
        kp_error_advise(err, "use a source's rows, or keep \"ip\" when grouping them");
        return NULL;
    }
    struct listing listing = {.files = kp_modules_new_recorded(),
                              .locations = kp_stacks_new(),
                              .texts = kp_column_new_text(NULL)};
    listing.ips = kp_column_new_located(kp_stacks_dictionary(listing.locations), KP_ADDRESS_CODE);
    KP_AUTO_COLUMN struct kp_column *rows = kp_column_new(KP_TYPE_INT32, NULL);
    bool located = (!directory || kp_modules_search(listing.files, directory, err)) &&
                   locate_rows(&listing, code, rows, err);
    KP_AUTO_TABLE struct kp_table *result = kp_table_new();
    kp_table_add(result, "ip", listing.ips);
    kp_table_add(result, "instruction", listing.texts);
    kp_stacks_release(listing.locations);
    kp_modules_free(listing.files);
    KP_VEC_FREE(&listing.rows);
    if (!located)
        return NULL;
    *positions = kp_column_retain(rows);
    return kp_table_retain(result);
}
