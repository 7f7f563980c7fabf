#include "formats/sqlite/db_entries.h"

#include "symbol/stored.h"

#include <sqlite3.h>

enum {
    MAX_STACK_DEPTH = 32768,
    // Ids that lie further ahead than this, for each row, are mostly those of other sources.
    MOST_AHEAD_A_ROW = 64,
};

// The columns of the SELECTs of addresses and of stacks.
// clang-format off
enum { CODE_ID, CODE_PLACE, CODE_IP, CODE_VADDR, CODE_MODULE, CODE_HAS_SYMBOL, FRAME_FUNC, FRAME_FILE,
       FRAME_LINE, CODE_WIDTH };
enum { STACK_ID, STACK_CALLER, STACK_CODE, STACK_WIDTH };
// clang-format on

static const char *const SELECTS[KP_ENTRY_KINDS] = {
    [KP_ENTRY_TEXT] = "SELECT coalesce(bytes, text) FROM kperf_text WHERE id = ?",
    [KP_ENTRY_MODULE] = "SELECT path, build_id FROM kperf_module WHERE id = ?",
    // The first files lack the last columns of these two, which then read as NULL.
    [KP_ENTRY_PLACE] = "SELECT * FROM kperf_place WHERE id = ?",
    [KP_ENTRY_DATA] = "SELECT * FROM kperf_data WHERE id = ?",
    [KP_ENTRY_CODE] = ("SELECT c.id, place, ip, vaddr, module, has_symbol, f.func, file, line "
                       "FROM kperf_frame f CROSS JOIN kperf_code c ON c.id = f.code "
                       "WHERE f.code BETWEEN ?1 AND ?2 ORDER BY f.code, f.depth"),
    [KP_ENTRY_STACK] =
        "SELECT id, caller, code FROM kperf_stack WHERE id BETWEEN ?1 AND ?2 ORDER BY id",
};

void kp_db_note_damage(struct kp_db_entries *entries, const char *problem)
{
    if (!entries->failed)
        entries->failed = !kp_database_fail_damaged(entries->database, problem, &entries->error);
}

static void note_missing(struct kp_db_entries *entries)
{
    kp_db_note_damage(entries, "a row refers to one that is missing");
}

static struct kp_stacks *stacks_of(const struct kp_db_entries *entries)
{
    return kp_stacks_of(entries->builder->dictionary);
}

// NULL if `id` is not in the run.
static uint64_t *in_run(const struct kp_db_known *known, int64_t id)
{
    uint64_t index = (uint64_t)id - (uint64_t)known->first;
    return index < known->run.count ? &known->run.items[index] : NULL;
}

static inline uint64_t recall(const struct kp_db_known *known, int64_t id)
{
    const uint64_t *made = in_run(known, id);
    if (made && *made)
        return *made;
    const struct kp_map_entry *other = kp_map_find(&known->others, (uint64_t)id);
    return other ? other->number : 0;
}

static uint64_t remember(struct kp_db_known *known, int64_t id, uint64_t made)
{
    uint64_t *place = in_run(known, id);
    return *(place ? place : &kp_map_put(&known->others, (uint64_t)id)->number) = made;
}

static sqlite3_stmt *select_for(struct kp_db_entries *entries, enum kp_db_entry kind, int64_t id)
{
    sqlite3_stmt *select = entries->selects[kind];
    sqlite3_reset(select);
    for (int i = sqlite3_bind_parameter_count(select); i > 0; i--)
        sqlite3_bind_int64(select, i, id);
    return select;
}

// The SELECT of `kind` on its row for `id`; NULL if that is 0, or after a failure.
static sqlite3_stmt *look_up(struct kp_db_entries *entries, enum kp_db_entry kind, int64_t id)
{
    if (id == 0 || entries->failed)
        return NULL;
    sqlite3_stmt *select = select_for(entries, kind, id);
    int status = sqlite3_step(select);
    if (status == SQLITE_DONE)
        note_missing(entries);
    else if (status != SQLITE_ROW)
        entries->failed = !kp_database_fail(entries->database, &entries->error);
    return entries->failed ? NULL : select;
}

static void require_integer(struct kp_db_entries *entries, int type)
{
    if (type != SQLITE_INTEGER && type != SQLITE_NULL)
        kp_db_note_damage(entries, "a value of the wrong type");
}

// For both, NULL is 0.

static int64_t integer_at(struct kp_db_entries *entries, sqlite3_stmt *statement, int index)
{
    require_integer(entries, sqlite3_column_type(statement, index));
    return sqlite3_column_int64(statement, index);
}

static inline int64_t integer_in(struct kp_db_entries *entries, struct kp_db_cell cell)
{
    require_integer(entries, cell.type);
    return cell.integer;
}

uint32_t kp_db_text(struct kp_db_entries *entries, int64_t id)
{
    // A known one has a bit above its id, which may be 0.
    uint64_t known = recall(&entries->known[KP_ENTRY_TEXT], id);
    sqlite3_stmt *select = known ? NULL : look_up(entries, KP_ENTRY_TEXT, id);
    if (!select)
        return (uint32_t)known;
    const char *bytes = sqlite3_column_blob(select, 0);
    size_t size = (size_t)sqlite3_column_bytes(select, 0);
    if (!kp_database_charge(entries->database, size))
        entries->failed = !kp_database_fail(entries->database, &entries->error);
    uint32_t text = kp_strings_intern(entries->builder->strings, bytes, size);
    remember(&entries->known[KP_ENTRY_TEXT], id, UINT64_C(1) << 32 | text);
    return text;
}

static uint32_t text_at(struct kp_db_entries *entries, sqlite3_stmt *statement, int index)
{
    return kp_db_text(entries, integer_at(entries, statement, index));
}

// These two are valid until the next string is loaded. The second gives NULL for an empty one.

static const char *bytes_of(const struct kp_db_entries *entries, uint32_t text)
{
    return kp_strings_get(entries->builder->strings, text).bytes;
}

static const char *name_of(const struct kp_db_entries *entries, uint32_t text)
{
    return text ? bytes_of(entries, text) : NULL;
}

static struct kp_module *load_module(struct kp_db_entries *entries, int64_t id)
{
    struct kp_map *modules = &entries->known[KP_ENTRY_MODULE].others;
    struct kp_module *module = kp_map_get(modules, (uint64_t)id);
    sqlite3_stmt *select = module ? NULL : look_up(entries, KP_ENTRY_MODULE, id);
    if (select) {
        uint32_t path = text_at(entries, select, 0), build_id = text_at(entries, select, 1);
        module = kp_stored_new(bytes_of(entries, path), name_of(entries, build_id));
        kp_map_put(modules, (uint64_t)id)->pointer = module;
    }
    return module;
}

static uint32_t load_location(struct kp_db_entries *entries, int64_t id)
{
    uint64_t known = recall(&entries->known[KP_ENTRY_PLACE], id);
    sqlite3_stmt *select = known ? NULL : look_up(entries, KP_ENTRY_PLACE, id);
    if (!select)
        return (uint32_t)known;
    enum kp_code_kind kind = kp_code_kind_of_language((const char *)sqlite3_column_text(select, 6));
    struct kp_location location = {
        .module = load_module(entries, integer_at(entries, select, 1)),
        .bias = (uint64_t)integer_at(entries, select, 2),
        .flags = kp_location_flags_of(integer_at(entries, select, 3) ? KP_CODE_KERNEL : kind) |
                 (integer_at(entries, select, 4) ? KP_LOCATION_RETURN : 0) |
                 (integer_at(entries, select, 5) ? KP_LOCATION_TRUNCATED : 0),
    };
    return (uint32_t)remember(&entries->known[KP_ENTRY_PLACE], id,
                              kp_stacks_location(stacks_of(entries), location));
}

// From the `count` rows of its frames.
static void add_code(struct kp_db_entries *entries, const struct kp_db_cell *row, size_t count)
{
    uint32_t funcs[KP_MAX_INLINE_FRAMES], files[KP_MAX_INLINE_FRAMES];
    struct kp_source_frame frames[KP_MAX_INLINE_FRAMES];
    struct kp_db_code code = {.ip = (uint64_t)integer_in(entries, row[CODE_IP]),
                              .place = integer_in(entries, row[CODE_PLACE])};
    code.location = load_location(entries, code.place);
    uint32_t module_name = kp_db_text(entries, integer_in(entries, row[CODE_MODULE]));
    count = KP_MIN(count, KP_MAX_INLINE_FRAMES);
    for (size_t i = 0; i < count; i++) {
        const struct kp_db_cell *frame = row + i * CODE_WIDTH;
        funcs[i] = kp_db_text(entries, integer_in(entries, frame[FRAME_FUNC]));
        files[i] = kp_db_text(entries, integer_in(entries, frame[FRAME_FILE]));
        frames[i] =
            (struct kp_source_frame){.line = (uint32_t)integer_in(entries, frame[FRAME_LINE])};
    }
    for (size_t i = 0; i < count; i++) {
        frames[i].func = bytes_of(entries, funcs[i]);
        frames[i].file = name_of(entries, files[i]);
    }
    struct kp_location location = kp_stacks_get_location(stacks_of(entries), code.location);
    struct kp_stored_code stored = {
        .offset = code.ip - location.bias,
        .follows_call = location.flags & KP_LOCATION_RETURN,
        .module_name = name_of(entries, module_name),
        .has_symbol = integer_in(entries, row[CODE_HAS_SYMBOL]),
        .has_vaddr = row[CODE_VADDR].type != SQLITE_NULL,
        .vaddr = (uint64_t)integer_in(entries, row[CODE_VADDR]),
        .frames = frames,
        .frame_count = count,
    };
    if (location.module)
        kp_stored_add_code(location.module, &stored);
    remember(&entries->known[KP_ENTRY_CODE], row[CODE_ID].integer, entries->codes.count);
    KP_VEC_PUSH(&entries->codes, code);
}

static bool add_codes(void *context, const struct kp_db_piece *piece)
{
    struct kp_db_entries *entries = context;
    const struct kp_db_cell *cells = piece->cells.items;
    for (size_t first = 0, end = 0; first < piece->rows && !entries->failed; first = end) {
        int64_t id = integer_in(entries, cells[first * CODE_WIDTH + CODE_ID]);
        while (end < piece->rows && cells[end * CODE_WIDTH + CODE_ID].integer == id)
            end++;
        add_code(entries, &cells[first * CODE_WIDTH], end - first);
    }
    return !entries->failed;
}

// Sets `piece` to the rows of one id. False after a failure, as when there are none.
static bool fetch(struct kp_db_entries *entries, enum kp_db_entry kind, int64_t id,
                  struct kp_db_piece *piece)
{
    if (!entries->failed)
        entries->failed = !kp_db_fetch(entries->database, select_for(entries, kind, id),
                                       KP_MAX_INLINE_FRAMES, piece, &entries->error);
    if (!entries->failed && piece->rows == 0)
        note_missing(entries);
    return !entries->failed;
}

// Valid until the next call.
static inline struct kp_db_code *load_code(struct kp_db_entries *entries, int64_t id)
{
    uint64_t index = recall(&entries->known[KP_ENTRY_CODE], id);
    if (!index && id) {
        struct kp_db_piece piece = {0};
        if (fetch(entries, KP_ENTRY_CODE, id, &piece) && add_codes(entries, &piece))
            index = entries->codes.count - 1;
        KP_VEC_FREE(&piece.cells);
    }
    struct kp_db_code *code = &entries->codes.items[index];
    if (!code->location)
        code->location = load_location(entries, code->place);
    return code;
}

struct kp_db_code kp_db_code(struct kp_db_entries *entries, int64_t id)
{
    return *load_code(entries, id);
}

static inline uint32_t load_frame(struct kp_db_entries *entries, int64_t id)
{
    struct kp_db_code *code = load_code(entries, id);
    if (!code->frame)
        code->frame = kp_stacks_add_frame(stacks_of(entries), code->location, code->ip);
    return code->frame;
}

uint32_t kp_db_frame(struct kp_db_entries *entries, int64_t id)
{
    uint32_t frame = load_frame(entries, id), stack;
    kp_stacks_extend(stacks_of(entries), 0, &frame, 1, &stack);
    return stack;
}

static inline uint32_t frame_in(struct kp_db_entries *entries, const struct kp_db_cell *row)
{
    return load_frame(entries, integer_in(entries, row[STACK_CODE]));
}

// A stack that is known has its depth above its id in the store, and so has `caller`.
static inline uint64_t add_stack(struct kp_db_entries *entries, int64_t id, uint64_t caller,
                                 uint32_t frame)
{
    uint64_t depth = (caller >> 32) + 1;
    if (depth > MAX_STACK_DEPTH)
        kp_db_note_damage(entries, "a stack has over 32768 frames");
    uint32_t stack;
    kp_stacks_extend(stacks_of(entries), (uint32_t)caller, &frame, 1, &stack);
    return remember(&entries->known[KP_ENTRY_STACK], id, depth << 32 | stack);
}

static inline int64_t caller_in(struct kp_db_entries *entries, const struct kp_db_cell *row)
{
    int64_t caller = integer_in(entries, row[STACK_CALLER]);
    if (caller >= integer_in(entries, row[STACK_ID]))
        kp_db_note_damage(entries, "a stack is its own caller");
    return caller;
}

static uint64_t look_up_stack(struct kp_db_entries *entries, int64_t id)
{
    struct node {
        int64_t id;
        uint32_t frame;
    };
    KP_VEC(struct node) unknown = {0};
    struct kp_db_piece piece = {0};
    uint64_t stack = 0;
    while (id && !(stack = recall(&entries->known[KP_ENTRY_STACK], id)) &&
           fetch(entries, KP_ENTRY_STACK, id, &piece)) {
        const struct kp_db_cell *row = piece.cells.items;
        KP_VEC_PUSH(&unknown, (struct node){id, frame_in(entries, row)});
        id = caller_in(entries, row);
    }
    while (unknown.count) {
        struct node node = unknown.items[--unknown.count];
        stack = add_stack(entries, node.id, stack, node.frame);
    }
    KP_VEC_FREE(&unknown);
    KP_VEC_FREE(&piece.cells);
    return stack;
}

static inline uint64_t load_stack(struct kp_db_entries *entries, int64_t id)
{
    uint64_t stack = recall(&entries->known[KP_ENTRY_STACK], id);
    return stack || !id ? stack : look_up_stack(entries, id);
}

uint32_t kp_db_stack(struct kp_db_entries *entries, int64_t id)
{
    return (uint32_t)load_stack(entries, id);
}

static bool add_stacks(void *context, const struct kp_db_piece *piece)
{
    struct kp_db_entries *entries = context;
    kp_db_entries_prepare(entries, KP_ENTRY_CODE, piece, STACK_CODE);
    for (size_t i = 0; i < piece->rows && !entries->failed; i++) {
        const struct kp_db_cell *row = &piece->cells.items[i * STACK_WIDTH];
        uint64_t caller = load_stack(entries, caller_in(entries, row));
        add_stack(entries, row[STACK_ID].integer, caller, frame_in(entries, row));
    }
    return !entries->failed;
}

const struct kp_db_data *kp_db_data(struct kp_db_entries *entries, int64_t id, uint64_t address)
{
    uint64_t index = recall(&entries->known[KP_ENTRY_DATA], id);
    sqlite3_stmt *select = index ? NULL : look_up(entries, KP_ENTRY_DATA, id);
    if (select) {
        index = remember(&entries->known[KP_ENTRY_DATA], id, entries->data.count);
        KP_VEC_PUSH(&entries->data,
                    (struct kp_db_data){
                        .location = load_location(entries, integer_at(entries, select, 1)),
                        .module_name = text_at(entries, select, 2),
                        .symbol = text_at(entries, select, 3),
                        .start = (uint64_t)integer_at(entries, select, 4),
                        .type = text_at(entries, select, 6),
                        .field = text_at(entries, select, 7),
                        .has_offset = sqlite3_column_type(select, 8) != SQLITE_NULL,
                        .offset = integer_at(entries, select, 8),
                        .untyped = text_at(entries, select, 9),
                    });
    }
    const struct kp_db_data *data = &entries->data.items[index];
    struct kp_location location = kp_stacks_get_location(stacks_of(entries), data->location);
    if (location.module)
        kp_stored_add_data(location.module, address - location.bias,
                           bytes_of(entries, data->module_name), name_of(entries, data->symbol),
                           address - data->start);
    return data;
}

static int64_t end_of_run(const struct kp_db_known *known)
{
    return known->first + (int64_t)known->run.count;
}

// Lengthens the run to `last`. False if that is too far for so many rows.
static bool read_ahead(struct kp_db_entries *entries, enum kp_db_entry kind, int64_t last,
                       size_t rows)
{
    struct kp_db_known *known = &entries->known[kind];
    int64_t first = end_of_run(known);
    // The writer leaves no gaps, and each row takes some bytes.
    if (last < first || (uint64_t)last > entries->database->file_bytes || entries->failed)
        return true;
    size_t count = (size_t)(last - first) + 1;
    if (count > rows * MOST_AHEAD_A_ROW)
        return false;
    KP_VEC_RESERVE(&known->run, known->run.count + count);
    memset(known->run.items + known->run.count, 0, count * sizeof(*known->run.items));
    known->run.count += count;
    if (!kp_db_scan(entries->database, SELECTS[kind], first, last,
                    kind == KP_ENTRY_CODE ? add_codes : add_stacks, entries, &entries->error))
        entries->failed = true;
    return true;
}

void kp_db_entries_prepare(struct kp_db_entries *entries, enum kp_db_entry kind,
                           const struct kp_db_piece *piece, size_t column)
{
    int64_t last = 0;
    for (size_t row = 0; row < piece->rows; row++)
        last = KP_MAX(last, piece->cells.items[row * piece->width + column].integer);
    // The next rows may go on from there. A run that is under way is worth more than that chance.
    if (!read_ahead(entries, kind, last, piece->rows) && entries->known[kind].run.count == 0)
        entries->known[kind].first = last + 1;
}

void kp_db_entries_prepare_all(struct kp_db_entries *entries, enum kp_db_entry kind, size_t rows)
{
    if (entries->failed)
        return;
    KP_AUTO_STATEMENT sqlite3_stmt *select =
        kp_database_prepare(entries->database,
                            kind == KP_ENTRY_CODE ? "SELECT max(id) FROM kperf_code"
                                                  : "SELECT max(id) FROM kperf_stack",
                            &entries->error);
    // Any damage shows when the rows are looked up.
    if (select && sqlite3_step(select) == SQLITE_ROW)
        read_ahead(entries, kind, sqlite3_column_int64(select, 0), rows);
}

static void forget(struct kp_db_known *known)
{
    known->first = KP_MAX(end_of_run(known), 1);
    KP_VEC_FREE(&known->run);
    kp_map_free(&known->others);
}

void kp_db_entries_renew(struct kp_db_entries *entries)
{
    for (int kind = 0; kind < KP_ENTRY_KINDS; kind++) {
        if (kind != KP_ENTRY_MODULE && kind != KP_ENTRY_CODE)
            forget(&entries->known[kind]);
    }
    KP_VEC_EACH (code, &entries->codes)
        code->location = code->frame = 0;
    entries->data.count = 0;
    KP_VEC_PUSH(&entries->data, (struct kp_db_data){0});
}

bool kp_db_entries_init(struct kp_db_entries *entries, struct kp_database *database,
                        struct kp_builder *builder, struct kp_error *err)
{
    *entries = (struct kp_db_entries){.database = database, .builder = builder};
    entries->known[KP_ENTRY_CODE].first = 1;
    KP_VEC_PUSH(&entries->codes, (struct kp_db_code){0});
    kp_db_entries_renew(entries);
    for (int kind = 0; kind < KP_ENTRY_KINDS; kind++) {
        if (!(entries->selects[kind] = kp_database_prepare(database, SELECTS[kind], err)))
            return false;
    }
    return true;
}

void kp_db_entries_free(struct kp_db_entries *entries)
{
    struct kp_map *modules = &entries->known[KP_ENTRY_MODULE].others;
    for (struct kp_map_entry *entry = NULL; (entry = kp_map_next(modules, entry));)
        kp_module_release(entry->pointer);
    for (int kind = 0; kind < KP_ENTRY_KINDS; kind++) {
        forget(&entries->known[kind]);
        sqlite3_finalize(entries->selects[kind]);
    }
    KP_VEC_FREE(&entries->codes);
    KP_VEC_FREE(&entries->data);
}
