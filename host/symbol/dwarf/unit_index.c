#include "symbol/dwarf/unit_index.h"

bool kp_unit_index_open(struct kp_unit_index *unit, struct kp_bytes bytes)
{
    *unit = (struct kp_unit_index){.bytes = bytes};
    if (bytes.size < sizeof(unit->counts))
        return false;
    struct kp_scan scan = kp_scan_of(bytes);
    memcpy(&unit->counts, kp_scan_items(&scan, 1, sizeof(unit->counts)), sizeof(unit->counts));
#define TAKE(array) \
    (unit->array = (void *)kp_scan_items(&scan, unit->counts.array, sizeof(*unit->array)))
    TAKE(rows);
    TAKE(spans);
    TAKE(scopes);
    TAKE(files);
    TAKE(names);
#undef TAKE
    return !scan.overrun;
}

// Frees `items`, and returns where their copy ends.
static char *move(char *to, void *items, size_t size)
{
    if (size)
        memcpy(to, items, size);
    free(items);
    return to + size;
}

#define SIZE_OF(vec) ((vec).count * KP_VEC_ITEM_SIZE(&(vec)))

void kp_unit_index_pack(struct kp_unit_index *unit, struct kp_unit_draft *draft, size_t names)
{
    const __typeof__(unit->counts) counts = {draft->rows.count, draft->spans.all.count,
                                             draft->scopes.count, draft->files.count, names};
    size_t size = sizeof(counts) + SIZE_OF(draft->rows) + SIZE_OF(draft->spans.all) +
                  SIZE_OF(draft->scopes) + SIZE_OF(draft->files) + names * sizeof(*unit->names);
    char *bytes = kp_realloc(NULL, size, 1), *at = mempcpy(bytes, &counts, sizeof(counts));
    at = move(at, draft->rows.items, SIZE_OF(draft->rows));
    at = move(at, draft->spans.all.items, SIZE_OF(draft->spans.all));
    at = move(at, draft->scopes.items, SIZE_OF(draft->scopes));
    move(at, draft->files.items, SIZE_OF(draft->files));
    *draft = (struct kp_unit_draft){0};
    kp_unit_index_open(unit, (struct kp_bytes){bytes, size});
    unit->owns_bytes = true;
}

void kp_unit_index_free(struct kp_unit_index *unit)
{
    if (unit->owns_bytes)
        free((void *)unit->bytes.data);
    *unit = (struct kp_unit_index){0};
}

const struct kp_line_row *kp_unit_row_at(const struct kp_unit_index *unit, uint64_t vaddr)
{
    size_t count = kp_count_up_to(unit->rows, unit->counts.rows, sizeof(*unit->rows), vaddr);
    const struct kp_line_row *row = count ? &unit->rows[count - 1] : NULL;
    return row && (row->file != KP_NO_NAME || row->line) ? row : NULL;
}

const struct kp_unit_scope *kp_unit_scope_at(const struct kp_unit_index *unit, uint64_t vaddr)
{
    const struct kp_spans spans = {{.items = unit->spans, .count = unit->counts.spans}};
    uint32_t number = kp_spans_find(&spans, vaddr);
    return number < unit->counts.scopes ? &unit->scopes[number] : NULL;
}
