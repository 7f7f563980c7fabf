// An entry of the symbol cache: its file, and the index that its records make whatever their
// checksums say. The input is the file.
#include "fuzz.h"
#include "symbol/dwarf/saved.h"
#include "symbol/dwarf/source.h"

enum {
    ADDRESSES_A_UNIT = 48,
    MOST_UNITS = 16
};

static void look_up(struct kp_source_index *index, uint64_t start)
{
    uint64_t vaddrs[ADDRESSES_A_UNIT];
    for (size_t i = 0; i < ADDRESSES_A_UNIT; i++)
        vaddrs[i] = start + i;
    kp_source_index_prepare(index, vaddrs, ADDRESSES_A_UNIT / 2);
    for (size_t i = 0; i < ADDRESSES_A_UNIT; i++) {
        struct kp_source_frame frames[KP_MAX_INLINE_FRAMES];
        size_t count = kp_source_index_frames(index, vaddrs[i], true, frames);
        REQUIRE(count <= KP_MAX_INLINE_FRAMES);
        for (size_t frame = 0; frame < count; frame++) {
            fuzz_read_text(frames[frame].func);
            fuzz_read_text(frames[frame].file);
        }
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct kp_source_index *index = KP_NEW(struct kp_source_index);
    index->label = "input";
    struct kp_cache_entry *entry = &index->saved;
    if (kp_cache_parse(entry, kp_memdup(data, size), size) &&
        kp_saved_index_restore(index, entry->records.items, entry->records.count)) {
        for (size_t i = 0; i < KP_MIN(index->unit_spans.all.count, MOST_UNITS); i++)
            look_up(index, index->unit_spans.all.items[i].start);
        kp_name_table_add(&index->names, "main");
    }
    kp_source_index_free(index);
    return 0;
}
