// The columns that follow from a code address or a stack.
#include "base/capability.h"
#include "base/console.h"
#include "base/map.h"
#include "stack/advice.h"
#include "stack/data_names.h"
#include "stack/data_types.h"
#include "stack/leaves.h"
#include "table/optional.h"
#include "table/packed.h"

enum derived {
    FUNC,
    MODULE,
    INLINE_FUNC,
    SOURCE_FILE,
    LINE,
    SCRIPT_FUNC,
    SCRIPT_FILE,
    SCRIPT_LINE
};

#define CODE_NAMES "func", "module", "inline_func", "file", "line"

static const char *const ADDRESS_NAMES[] = {CODE_NAMES, NULL};
static const char *const NAMES[] = {CODE_NAMES, "script_func", "script_file", "script_line", NULL};

// Fewer rows without a name than these are not worth a warning.
enum {
    NOTABLE_ROWS = 10,
    NOTABLE_PERCENT = 5
};

bool kp_is_derived_from_code(const char *name)
{
    const char *const *known = NAMES;
    while (*known && strcmp(*known, name) != 0)
        known++;
    return *known;
}

const char *const *kp_derived_names(const struct kp_column *source)
{
    if (source->type == KP_TYPE_STACK)
        return NAMES;
    return source->address == KP_ADDRESS_DATA ? kp_data_column_names : ADDRESS_NAMES;
}

struct kp_stack_node kp_column_leaf(const struct kp_column *column, size_t row)
{
    if (column->locations)
        return (struct kp_stack_node){.ip = column->uint64s[row],
                                      .location = column->locations[row]};
    return kp_stacks_node(kp_stacks_of(column->dictionary), column->ids[row]);
}

const struct kp_column *kp_table_code_column(const struct kp_table *table)
{
    const struct kp_field *field = kp_table_code_field(table);
    return field ? kp_column_unpack(field->column) : NULL;
}

const struct kp_column *kp_table_stack_column(const struct kp_table *table)
{
    const struct kp_field *field = kp_table_stack_field(table);
    return field ? kp_column_unpack(field->column) : NULL;
}

// Set in a key of `by_module` for JIT code that has had several names.
#define IS_REUSED (UINT64_C(1) << 32)

static bool is_reused(const struct kp_column *column, struct kp_stack_node leaf)
{
    struct kp_module *module =
        kp_stacks_get_location(kp_stacks_of(column->dictionary), leaf.location).module;
    return module && kp_module_is_jit(module) &&
           kp_module_function(module, kp_module_jit_offset(module, leaf.ip, UINT64_MAX));
}

// How many of the table's rows each has.
static struct kp_column *sizes_of(const struct kp_leaves *leaves)
{
    struct kp_column *sizes = kp_groups_size(&leaves->groups);
    if (leaves->codes)
        memset(sizes->values, 0, sizes->count * sizeof(*sizes->uint64s));
    for (size_t row = 0; leaves->codes && row < leaves->codes->count; row++)
        sizes->uint64s[leaves->groups.of_row[leaves->codes->ids[row]]]++;
    return sizes;
}

// Also counts them in `by_module` unless it is NULL, under the id of the module's name.
static size_t count_unnamed(const struct kp_leaves *leaves, struct kp_map *by_module)
{
    KP_AUTO_COLUMN struct kp_column *sizes = sizes_of(leaves);
    size_t count = 0;
    for (size_t group = 0; group < sizes->count; group++) {
        struct kp_frame_names names = leaves->names[group];
        if (names.has_symbol || kp_leaf_is_missing(leaves, group))
            continue;
        count += sizes->uint64s[group];
        if (by_module) {
            uint64_t mark = is_reused(leaves->column, leaves->nodes[group]) ? IS_REUSED : 0;
            kp_map_put(by_module, names.module | mark)->number += sizes->uint64s[group];
        }
    }
    return count;
}

size_t kp_column_count_unnamed(const struct kp_column *column)
{
    KP_AUTO_LEAVES struct kp_leaves leaves = kp_leaves_of(column, false);
    return count_unnamed(&leaves, NULL);
}

static const char *remedy_for(const struct kp_stacks *stacks, const char *module, bool was_reused)
{
    if (was_reused)
        return "the runtime reused their addresses, and its map does not tell when; "
               "a jitdump does (node --perf-prof)";
    if (strcmp(module, "[kernel]") == 0)
        return "run as root or with CAP_SYSLOG, to read the kernel's symbols; "
               "for a recording, give a directory with its vmlinux or kallsyms as `symbols`";
    if (strcmp(module, "[jit]") == 0)
        return kp_advice_for_jit(stacks);
    if (strcmp(module, "[unknown]") == 0)
        return "nothing is known to have been mapped there; see `lost` in :stats()";
    if (!kp_has_capability(CAP_DAC_READ_SEARCH) && kp_has_capability(CAP_PERFMON))
        return "install its debug symbols; another user's files may need CAP_SYS_PTRACE and "
               "CAP_DAC_READ_SEARCH";
    return "install its debug symbols, set DEBUGINFOD_URLS, or build it without stripping";
}

static void warn_unnamed(const struct kp_leaves *leaves)
{
    static struct kp_map blamed;

    const struct kp_column *column = leaves->column;
    KP_CLEANUP(kp_map_free) struct kp_map by_module = {0};
    size_t count = count_unnamed(leaves, &by_module);
    size_t rows = (leaves->codes ? leaves->codes : column)->count;
    if (count < NOTABLE_ROWS || count * 100 < rows * NOTABLE_PERCENT)
        return;
    struct kp_map_entry worst = {0};
    for (struct kp_map_entry *entry = NULL; (entry = kp_map_next(&by_module, entry));)
        worst = entry->number > worst.number ? *entry : worst;
    struct kp_string module =
        kp_strings_get(kp_symbolizer_strings(kp_symbolizer_of(column)), (uint32_t)worst.key);
    if (kp_map_put(&blamed, kp_hash_bytes(module.bytes, module.size))->number++ == 0)
        kp_warn("%zu of %zu rows have no function name, most of them in %.*s\n  %s", count, rows,
                (int)strcspn(module.bytes, "\n"), module.bytes,
                remedy_for(kp_stacks_of(column->dictionary), module.bytes, worst.key & IS_REUSED));
}

void kp_column_warn_unnamed(const struct kp_column *column)
{
    KP_AUTO_LEAVES struct kp_leaves leaves = kp_leaves_of(column, false);
    warn_unnamed(&leaves);
}

// For each stack of the store, the one that ends in its innermost frame of a runtime, or 0.
// NULL if there is no such frame. The caller frees it.
static uint32_t *find_script_frames(const struct kp_stacks *stacks)
{
    if (!kp_stacks_has_scripts(stacks))
        return NULL;
    uint32_t frame_count = kp_stacks_frame_count(stacks), count = kp_stacks_count(stacks);
    KP_AUTO_FREE bool *is_script = kp_alloc(frame_count, sizeof(*is_script));
    for (uint32_t frame = 1; frame < frame_count; frame++)
        is_script[frame] = kp_location_is_script(
            kp_stacks_get_location(stacks, kp_stacks_frame(stacks, frame).location));
    uint32_t *found = kp_alloc_dense(count, sizeof(*found));
    struct kp_stack_links links = kp_stacks_links(stacks);
    for (uint32_t id = 1; id < count; id++) {
        struct kp_stack_link link = kp_link_at(&links, id);
        found[id] = is_script[link.frame] ? id : found[link.caller];
    }
    return found;
}

// The id of a string or a line; 0 if it is unknown.
static uint32_t derive(const struct kp_leaves *leaves, size_t group, enum derived what)
{
    if (what == FUNC || what == MODULE)
        return what == FUNC ? leaves->names[group].func : leaves->names[group].module;
    if (kp_leaf_is_missing(leaves, group))
        return 0;
    size_t count;
    const struct kp_named_frame *innermost =
        kp_symbolizer_frames_at(kp_symbolizer_of(leaves->column), leaves->numbers[group], &count);
    return what == INLINE_FUNC ? innermost->func : what == LINE ? innermost->line : innermost->file;
}

struct kp_column *kp_column_script_stacks(const struct kp_column *source)
{
    KP_AUTO_FREE uint32_t *scripts = find_script_frames(kp_stacks_of(source->dictionary));
    struct kp_column *column = kp_column_new_stack(source->dictionary);
    kp_column_reserve(column, source->count);
    for (size_t row = 0; row < source->count; row++)
        kp_column_push_optional_id(
            column, scripts && !kp_column_is_missing(source, row) ? scripts[source->ids[row]] : 0);
    return column;
}

static struct kp_column *column_of(const struct kp_leaves *leaves, enum derived what)
{
    KP_AUTO_COLUMN struct kp_column *values =
        what == LINE ? kp_column_new(KP_TYPE_INT32, NULL)
                     : kp_column_new_text(kp_symbolizer_strings(kp_symbolizer_of(leaves->column)));
    for (size_t group = 0; group < leaves->groups.first_rows.count; group++)
        kp_column_push_optional_id(values, derive(leaves, group, what));
    return kp_column_gather(values, leaves->groups.of_row, leaves->groups.rows);
}

static struct kp_column *derive_of_leaves(const struct kp_column *source, enum derived what,
                                          const struct kp_column *codes, bool may_warn)
{
    KP_AUTO_LEAVES struct kp_leaves leaves = kp_leaves_of(source, what != FUNC && what != MODULE);
    leaves.codes = codes;
    if (may_warn)
        warn_unnamed(&leaves);
    return column_of(&leaves, what);
}

static bool has_column(const struct kp_table *table, enum derived what)
{
    return kp_fields_find(&table->fields, NULL, NAMES[what]) ||
           kp_fields_find(&table->derived, NULL, NAMES[what]);
}

static void put_column(struct kp_table *table, const struct kp_field *source, enum derived what,
                       struct kp_column *column)
{
    struct kp_field model = {.name = (char *)NAMES[what], .is_key = source->is_key};
    kp_fields_put(&table->derived, &model, column);
}

static bool derive_func_and_module(struct kp_table *table)
{
    const struct kp_field *source = kp_table_code_field(table);
    if (source->column->packing.values || has_column(table, MODULE))
        return false;
    KP_AUTO_LEAVES struct kp_leaves leaves = kp_leaves_of(kp_column_unpack(source->column), false);
    warn_unnamed(&leaves);
    put_column(table, source, FUNC, column_of(&leaves, FUNC));
    put_column(table, source, MODULE, column_of(&leaves, MODULE));
    return true;
}

static bool derive_script_func_and_file(struct kp_table *table)
{
    const struct kp_field *source = kp_table_stack_field(table);
    if (source->column->packing.values || has_column(table, SCRIPT_FILE) ||
        !kp_stacks_has_scripts(kp_stacks_of(source->column->dictionary)))
        return false;
    KP_AUTO_COLUMN struct kp_column *scripts =
        kp_column_script_stacks(kp_column_unpack(source->column));
    KP_AUTO_LEAVES struct kp_leaves leaves = kp_leaves_of(scripts, true);
    put_column(table, source, SCRIPT_FUNC, column_of(&leaves, FUNC));
    put_column(table, source, SCRIPT_FILE, column_of(&leaves, SOURCE_FILE));
    return true;
}

// Whoever asks for a function mostly wants its module or file next, which by then costs next to
// nothing.
bool kp_derive_jointly(struct kp_table *table, const char *name)
{
    if (strcmp(name, NAMES[FUNC]) == 0)
        return derive_func_and_module(table);
    if (strcmp(name, NAMES[SCRIPT_FUNC]) == 0)
        return derive_script_func_and_file(table);
    return kp_derive_data_types(table, name);
}

struct kp_column *kp_derive_column(const struct kp_column *source, const char *name,
                                   const struct kp_column *codes)
{
    if (source->address == KP_ADDRESS_DATA)
        return kp_derive_data_column(source, name);
    enum derived what = FUNC;
    while (strcmp(NAMES[what], name) != 0)
        what++;
    if (what < SCRIPT_FUNC)
        return derive_of_leaves(source, what, codes, what == FUNC || what == INLINE_FUNC);
    if (!kp_stacks_has_scripts(kp_stacks_of(source->dictionary)))
        kp_advise_on_interpreters(source);
    KP_AUTO_COLUMN struct kp_column *scripts = kp_column_script_stacks(source);
    return derive_of_leaves(scripts,
                            what == SCRIPT_FUNC   ? FUNC
                            : what == SCRIPT_FILE ? SOURCE_FILE
                                                  : LINE,
                            NULL, false);
}
