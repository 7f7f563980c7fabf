// Addresses are symbolized in ascending order, in which neighbours share what they read, and the
// rows are then put in the order that was given.
#include "process/lookup_table.h"

#include "symbol/interner.h"
#include "symbol/spans.h"
#include "table/optional.h"

struct request {
    uint64_t address;
    size_t index;
};

enum {
    INDEX,
    IP,
    DEPTH,
    FUNC,
    MODULE,
    SOURCE_FILE,
    LINE,
    INLINED,
    COLUMNS
};

static const char *const NAMES[] = {"index",  "ip",   "depth", "func",
                                    "module", "file", "line",  "inlined"};

struct rows {
    struct kp_column *columns[COLUMNS];
    struct kp_interner interner;
    bool demangle;
};

static void add_frames(struct rows *rows, struct request request, struct kp_module_address at)
{
    struct kp_source_frame frames[KP_MAX_INLINE_FRAMES];
    size_t count = kp_module_frames(at.module, at.offset, frames);
    if (!frames[0].func && !frames[0].file)
        return;
    struct kp_interner *interner = &rows->interner;
    uint32_t module = kp_interner_id(interner, kp_module_name(at.module, at.offset));
    for (size_t depth = 0; depth < count; depth++) {
        const struct kp_source_frame *frame = &frames[depth];
        kp_column_push_int32(rows->columns[INDEX], (int32_t)request.index + 1);
        kp_column_push_uint64(rows->columns[IP], request.address);
        kp_column_push_int32(rows->columns[DEPTH], (int32_t)depth);
        kp_column_push_optional_id(
            rows->columns[FUNC],
            kp_interner_id(interner, rows->demangle ? frame->func : frame->symbol));
        kp_column_push_optional_id(rows->columns[MODULE], module);
        kp_column_push_optional_id(rows->columns[SOURCE_FILE],
                                   kp_interner_id(interner, frame->file));
        kp_column_push_optional_id(rows->columns[LINE], frame->line);
        kp_column_push_bool(rows->columns[INLINED], depth + 1 < count);
    }
}

static struct rows new_rows(bool demangle)
{
    struct kp_column *funcs = kp_column_new_text(NULL);
    return (struct rows){
        .columns = {[INDEX] = kp_column_new(KP_TYPE_INT32, NULL),
                    [IP] = kp_column_new(KP_TYPE_ADDRESS, NULL),
                    [DEPTH] = kp_column_new(KP_TYPE_INT32, NULL),
                    [FUNC] = funcs,
                    [MODULE] = kp_column_new_like(funcs),
                    [SOURCE_FILE] = kp_column_new_like(funcs),
                    [LINE] = kp_column_new(KP_TYPE_INT32, NULL),
                    [INLINED] = kp_column_new(KP_TYPE_BOOL, NULL)},
        .interner.strings = funcs->strings,
        .demangle = demangle,
    };
}

struct kp_table *kp_lookup_frames(struct kp_lookup *lookup, const uint64_t *addresses, size_t count,
                                  bool demangle)
{
    KP_AUTO_FREE struct request *requests = kp_alloc(count, sizeof(*requests));
    for (size_t i = 0; i < count; i++)
        requests[i] = (struct request){addresses[i], i};
    kp_sort_by_start(requests, count, sizeof(*requests));
    KP_AUTO_FREE struct kp_module_address *located = kp_alloc(count, sizeof(*located));
    for (size_t i = 0; i < count; i++)
        located[i].module =
            kp_module_retain(kp_lookup_module(lookup, requests[i].address, &located[i].offset));
    kp_modules_prepare(located, count, true);

    struct rows rows = new_rows(demangle);
    for (size_t i = 0; i < count; i++) {
        if (located[i].module)
            add_frames(&rows, requests[i], located[i]);
    }
    kp_map_free(&rows.interner.ids);
    for (size_t i = 0; i < count; i++)
        kp_module_release(located[i].module);
    KP_AUTO_TABLE struct kp_table *table = kp_table_new();
    for (size_t i = 0; i < COLUMNS; i++)
        kp_table_add(table, NAMES[i], rows.columns[i]);
    return kp_table_sort_by(table, NAMES[INDEX]);
}
