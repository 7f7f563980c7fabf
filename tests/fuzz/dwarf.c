// An ELF file's debugging information: the lines, inlined calls, variables and types at its entry
// point, and the types that it names.
#include "fuzz.h"
#include "symbol/dwarf/source.h"
#include "symbol/dwarf/types.h"
#include "symbol/dwarf/variables.h"
#include "symbol/types/layout.h"

#include <fcntl.h>

enum {
    CODE_BYTES = 48
};

static bool read_type(kp_type_id type, const char *name, void *types)
{
    fuzz_read_text(name);
    fuzz_read_text(kp_types_spell(types, type));
    REQUIRE(kp_layout_alignment(types, type) > 0);
    for (int64_t offset = 0; offset < CODE_BYTES; offset += 8) {
        KP_AUTO_BUFFER struct kp_buffer path = {0};
        struct kp_reach reach = {offset, (uint64_t)offset % 16, 8};
        kp_type_id item = type, pointer;
        kp_layout_enter_items(types, &item, &reach);
        kp_layout_find(types, item, reach, &path, &pointer);
        kp_layout_holds(types, type, offset, pointer);
    }
    return true;
}

static void read_types(struct kp_source_index *index, uint64_t vaddr)
{
    struct kp_types *types = kp_dwarf_types_new(index);
    KP_CLEANUP(kp_subprogram_free) struct kp_subprogram function = {0};
    if (kp_dwarf_function(types, vaddr, &function))
        kp_dwarf_prologue_end(types, &function);
    KP_VEC_EACH (variable, &function.variables)
        read_type(variable->type, variable->name, types);
    KP_VEC_EACH (home, &function.homes)
        REQUIRE(home->variable < function.variables.count);
    struct kp_global global;
    if (kp_dwarf_global(types, UINT64_MAX, &global))
        read_type(global.type, global.name, types);
    for (enum kp_ctype_kind kind = 0; kind < KP_CTYPE_KINDS; kind++)
        types->reader->each(types, kind, "", read_type, types);
    kp_dwarf_types_free(types);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct kp_debug_files files = {.debug = kp_binary_from_bytes(data, size)};
    if (!files.debug)
        return 0;
    uint64_t entry = files.debug->header.e_entry;
    struct kp_source_index *index = kp_source_index_new(files, "input", AT_FDCWD, true);
    if (!kp_source_index_load(index)) {
        kp_source_index_free(index);
        return 0;
    }
    if (size % 2)
        kp_source_index_prepare(index, &entry, 1);
    for (uint64_t i = 0; i < CODE_BYTES; i++) {
        struct kp_source_frame frames[KP_MAX_INLINE_FRAMES];
        size_t count = kp_source_index_frames(index, entry + i, true, frames);
        REQUIRE(count <= KP_MAX_INLINE_FRAMES);
        for (size_t frame = 0; frame < count; frame++) {
            fuzz_read_text(frames[frame].func);
            fuzz_read_text(frames[frame].file);
        }
    }
    read_types(index, entry);
    kp_source_index_free(index);
    return 0;
}
