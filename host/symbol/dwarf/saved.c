// The key has the build id, and a hash that tells the very files apart: a build id is shared by a
// file and its stripped copy, and anyone can put one in a file of their own. Files are searched for
// in every run, so one that is installed later makes another key. Split units are not saved, since
// their .dwo files are not in the key.
#include "symbol/dwarf/saved.h"

#include <inttypes.h>

// Raise it with any change to the records, or to how units are read or names demangled.
#define FORMAT 1

// Less DWARF than this is read about as fast as its index.
#define LEAST_DWARF_BYTES (256 << 10)

// The last is followed by the other units. One that was not indexed is empty.
enum {
    UNIT_SPANS,
    NAMES,
    FIRST_UNIT
};

char *kp_saved_index_key(const struct kp_debug_files *files)
{
    struct kp_extent extent;
    if (!files->debug->build_id[0] || !kp_binary_locate(files->debug, ".debug_info", &extent) ||
        extent.size < LEAST_DWARF_BYTES || !kp_cache_is_on())
        return NULL;
    uint64_t format = kp_hash_add(kp_hash_bytes(KP_VERSION, strlen(KP_VERSION)), FORMAT);
    return kp_format("%s-%016" PRIx64, files->debug->build_id,
                     kp_hash_add(format, kp_debug_files_version(files)));
}

bool kp_saved_index_restore(struct kp_source_index *index, const struct kp_bytes *records,
                            size_t count)
{
    if (count < FIRST_UNIT || !kp_name_table_restore(&index->names, records[NAMES]))
        return false;
    const struct kp_span *spans = (const struct kp_span *)records[UNIT_SPANS].data;
    for (size_t i = 0; i < records[UNIT_SPANS].size / sizeof(*spans); i++)
        KP_VEC_PUSH(&index->unit_spans.all, spans[i]);
    for (size_t i = FIRST_UNIT; i < count; i++) {
        struct kp_unit unit = {0};
        if (records[i].size && !kp_unit_index_open(&unit.index, records[i]))
            return false;
        KP_VEC_PUSH(&index->units, unit);
    }
    return true;
}

bool kp_saved_index_read(struct kp_source_index *index)
{
    return kp_cache_read(&index->saved, index->key) &&
           kp_saved_index_restore(index, index->saved.records.items, index->saved.records.count);
}

// The index as it was at one moment. What it borrows never changes until the index is freed.
struct kp_saving {
    struct kp_task task;
    struct kp_cache_place place;
    const char *key;
    struct kp_name_table names; // only the list, which is its own
    size_t count;
    struct kp_bytes records[];
};

static void write_entry(struct kp_task *task)
{
    struct kp_saving *saving = KP_CONTAINER(task, struct kp_saving, task);
    KP_AUTO_FREE char *names = kp_name_table_save(&saving->names, &saving->records[NAMES].size);
    saving->records[NAMES].data = names;
    kp_cache_write(saving->place, saving->key, saving->records, saving->count);
}

void kp_saved_index_write(struct kp_source_index *index)
{
    kp_saved_index_wait(index);
    size_t count = FIRST_UNIT + index->units.count;
    struct kp_saving *saving = kp_alloc(1, sizeof(*saving) + count * sizeof(struct kp_bytes));
    saving->task.run = write_entry;
    saving->place = kp_cache_place();
    saving->key = index->key;
    saving->count = count;
    KP_VEC_RESERVE(&saving->names.names, index->names.names.count);
    KP_VEC_EACH (name, &index->names.names)
        KP_VEC_PUSH(&saving->names.names, *name);
    saving->records[UNIT_SPANS] =
        (struct kp_bytes){(const void *)index->unit_spans.all.items,
                          index->unit_spans.all.count * sizeof(struct kp_span)};
    for (size_t i = 0; i < index->units.count; i++) {
        if (!index->units.items[i].is_split)
            saving->records[FIRST_UNIT + i] = index->units.items[i].index.bytes;
    }
    index->has_unsaved_units = false;
    index->saving = saving;
    kp_task_start(&saving->task);
}

void kp_saved_index_wait(struct kp_source_index *index)
{
    if (!index->saving)
        return;
    kp_task_wait(&index->saving->task);
    kp_name_table_free(&index->saving->names);
    free(index->saving);
    index->saving = NULL;
}
