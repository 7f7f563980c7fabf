#include "stack/sharing/accesses.h"

#include "base/map.h"
#include "stack/store.h"
#include "symbol/names.h"
#include "table/encoder.h"
#include "table/packed.h"

// An address space is a pid, the hash of a shared object, or this.
#define EVERY_PROCESS UINT64_MAX

void kp_line_accesses_free(struct kp_line_accesses *accesses)
{
    free(accesses->flags);
    free(accesses->rows);
    KP_VEC_FREE(&accesses->line_ends);
}

static const struct kp_column *numbers(struct kp_table *table, const char *name)
{
    const struct kp_column *column = kp_table_column(table, name);
    return column && (kp_type_is_number(column->type) || column->type == KP_TYPE_ADDRESS) ? column
                                                                                          : NULL;
}

static uint8_t flags_of_op(const char *op)
{
    return strcmp(op, "load") == 0    ? KP_ACCESS_LOAD
           : strcmp(op, "store") == 0 ? KP_ACCESS_STORE
                                      : 0;
}

// SPE calls an atomic update a load.
static uint8_t flags_of_detail(const char *detail)
{
    return strstr(detail, "atomic") ? KP_ACCESS_STORE : 0;
}

static uint8_t flags_of_source(const char *source)
{
    bool is_transfer = strcmp(source, "peer") == 0 || strcmp(source, "remote_cache") == 0;
    return KP_ACCESS_SOURCED | (is_transfer ? KP_ACCESS_TRANSFER : 0);
}

// Looks at each distinct string once, and leaves a coded column packed.
static void add_flags(uint8_t *flags, struct kp_table *table, const char *name,
                      uint8_t (*flags_of)(const char *text))
{
    struct kp_column *column = kp_table_find_packed(table, name);
    if (!column || column->type != KP_TYPE_TEXT)
        return;
    const int32_t *codes = column->packing.values ? column->packing.source->int32s : NULL;
    const struct kp_column *values = kp_column_unpack(codes ? column->packing.values : column);
    uint32_t count = kp_strings_count(values->strings);
    KP_AUTO_FREE uint8_t *by_id = kp_alloc(count, 1);
    for (uint32_t id = 0; id < count; id++)
        by_id[id] = flags_of(kp_strings_get(values->strings, id).bytes);
    for (size_t row = 0; row < table->rows; row++) {
        size_t at = codes ? (size_t)codes[row] : row;
        flags[row] |= kp_column_is_missing(values, at) ? 0 : by_id[values->ids[at]];
    }
}

static bool read_flags(struct kp_line_accesses *accesses, struct kp_table *table,
                       const struct kp_sharing_options *options)
{
    uint8_t *flags = accesses->flags = kp_alloc(table->rows + 1, 1);
    add_flags(flags, table, "op", flags_of_op);
    add_flags(flags, table, "op_detail", flags_of_detail);
    add_flags(flags, table, "source", flags_of_source);
    const struct kp_column *hitm = kp_table_column(table, "hitm");
    bool has_any = false, has_placed = false;
    for (size_t row = 0; row < table->rows; row++) {
        if (hitm && hitm->type == KP_TYPE_BOOL && hitm->bools[row])
            flags[row] |= KP_ACCESS_SOURCED | KP_ACCESS_TRANSFER;
        bool is_access = flags[row] & (KP_ACCESS_LOAD | KP_ACCESS_STORE);
        bool is_placed = is_access && accesses->addresses && accesses->addresses->uint64s[row];
        has_any |= is_access;
        has_placed |= is_placed;
        accesses->knows_sources |= is_access && (flags[row] & KP_ACCESS_SOURCED);
        bool is_quick = !(flags[row] & KP_ACCESS_STORE) &&
                        kp_number_or_zero(accesses->latencies, row) < options->min_latency;
        if (!is_placed || is_quick || kp_column_is_missing(accesses->tids, row))
            flags[row] = 0;
    }
    return has_placed || !has_any;
}

// What a location's addresses are counted in.
struct space {
    bool is_known;
    uint64_t object; // 0 if it is the process's own
    uint64_t bias;
};

static uint64_t hash_of_path(struct kp_module *module)
{
    const char *path = kp_module_path(module);
    return kp_hash_bytes(path, strlen(path));
}

// Records do not always say whether a mapping is shared. A file is taken for shared, unless it is a
// program or a library, whose data each process has a copy of.
static struct space space_of(struct kp_location location, const struct kp_map *programs)
{
    // Many objects go by each of these names, but a child has its parent's at the same address.
    static const char *const NAMELESS[] = {"/dev/zero", "/anon_hugepage", "/SYSV00000000",
                                           "/memfd:"};
    struct space space = {.is_known = true};
    const char *path = location.module ? kp_module_path(location.module) : "";
    if (path[0] != '/' || path[1] == '/' || kp_map_find(programs, hash_of_path(location.module)))
        return space;
    const char *extension = strstr(strrchr(path, '/'), ".so");
    if ((extension && (!extension[3] || extension[3] == '.')) ||
        kp_module_build_id(location.module))
        return space;
    space.object = hash_of_path(location.module);
    for (size_t i = 0; i < KP_COUNT(NAMELESS); i++) {
        if (strncmp(path, NAMELESS[i], strlen(NAMELESS[i])) == 0)
            space.object = kp_hash_add(space.object, location.bias);
    }
    space.object |= UINT64_C(1) << 62;
    space.bias = location.bias;
    return space;
}

struct spaces {
    KP_VEC(struct space) by_location;
    struct kp_map programs; // by the hashes of their paths
};

static void find_programs(struct spaces *spaces, const struct kp_column *ips)
{
    for (size_t row = 0; ips && ips->locations && row < ips->count; row++) {
        if (row && ips->locations[row] == ips->locations[row - 1])
            continue;
        struct kp_module *module =
            kp_stacks_get_location(kp_stacks_of(ips->dictionary), ips->locations[row]).module;
        if (module)
            kp_map_put(&spaces->programs, hash_of_path(module));
    }
}

static void key_of(const struct kp_line_accesses *accesses, struct spaces *spaces, size_t row,
                   const struct kp_sharing_options *options, uint64_t key[2])
{
    const struct kp_column *addresses = accesses->addresses;
    uint64_t address = addresses->uint64s[row];
    uint32_t id = addresses->locations ? addresses->locations[row] : 0;
    while (spaces->by_location.count <= id)
        KP_VEC_PUSH(&spaces->by_location, (struct space){0});
    struct space *space = &spaces->by_location.items[id];
    if (id && !space->is_known)
        *space = space_of(kp_stacks_get_location(kp_stacks_of(addresses->dictionary), id),
                          &spaces->programs);
    // A thread of no known process is taken for one of its own.
    bool has_pid = accesses->pids && !kp_column_is_missing(accesses->pids, row);
    key[0] = options->physical || address > INT64_MAX ? EVERY_PROCESS
             : space->object
                 ? space->object
                 : (uint64_t)kp_number_or_zero(has_pid ? accesses->pids : accesses->tids, row);
    key[1] = (address - space->bias) / options->line_size;
}

// Numbers the lines, and gives how many there are. A row that is no access gets any.
static size_t number_lines(const struct kp_line_accesses *accesses, size_t count, uint32_t *lines,
                           const struct kp_sharing_options *options)
{
    struct spaces spaces = {0};
    struct kp_encoder encoder = {.key_words = 2};
    const struct kp_column *ips = accesses->ips;
    find_programs(&spaces,
                  ips && ips->packing.values ? kp_column_unpack(ips->packing.values) : ips);
    for (size_t first = 0; first < count; first += KP_ENCODER_BATCH) {
        uint64_t keys[KP_ENCODER_BATCH][2] = {0};
        size_t batch = KP_MIN(count - first, KP_ENCODER_BATCH);
        for (size_t i = 0; i < batch; i++) {
            if (accesses->flags[first + i])
                key_of(accesses, &spaces, first + i, options, keys[i]);
        }
        kp_encoder_encode(&encoder, keys, batch, lines + first);
    }
    size_t line_count = kp_encoder_count(&encoder);
    kp_encoder_free(&encoder);
    KP_VEC_FREE(&spaces.by_location);
    kp_map_free(&spaces.programs);
    return line_count;
}

// A counting sort, which keeps each line's rows in order of time.
static void sort_rows(struct kp_line_accesses *accesses, size_t count,
                      const struct kp_sharing_options *options)
{
    struct tally {
        uint32_t rows; // and then where its next one goes
        int32_t tid;
        bool is_candidate;
    };
    KP_AUTO_FREE uint32_t *lines = kp_alloc_dense(count + 1, sizeof *lines);
    size_t line_count = number_lines(accesses, count, lines, options);
    KP_AUTO_FREE struct tally *tallies = kp_alloc_dense(line_count + 1, sizeof *tallies);
    for (size_t row = 0; row < count; row++) {
        if (!accesses->flags[row])
            continue;
        struct tally *tally = &tallies[lines[row]];
        int32_t tid = (int32_t)kp_number_or_zero(accesses->tids, row);
        tally->is_candidate |=
            (tally->rows++ && tally->tid != tid) || (accesses->flags[row] & KP_ACCESS_TRANSFER);
        tally->tid = tid;
    }
    uint32_t total = 0;
    for (size_t line = 0; line < line_count; line++) {
        if (!tallies[line].is_candidate)
            continue;
        total += tallies[line].rows;
        tallies[line].rows = total - tallies[line].rows;
        KP_VEC_PUSH(&accesses->line_ends, total);
    }
    accesses->rows = kp_alloc_dense(total + 1, sizeof *accesses->rows);
    for (size_t row = 0; row < count; row++) {
        if (accesses->flags[row] && tallies[lines[row]].is_candidate)
            accesses->rows[tallies[lines[row]].rows++] = (uint32_t)row;
    }
}

bool kp_line_accesses_read(struct kp_line_accesses *accesses, struct kp_table *table,
                           const struct kp_sharing_options *options, struct kp_error *err)
{
    const struct kp_column *addresses = numbers(table, options->physical ? "phys_addr" : "addr");
    const struct kp_field *code = kp_table_address_field(table, KP_ADDRESS_CODE);
    *accesses = (struct kp_line_accesses){
        .addresses = addresses && addresses->type == KP_TYPE_ADDRESS ? addresses : NULL,
        .tids = numbers(table, "tid"),
        .pids = numbers(table, "pid"),
        .times = numbers(table, "time"),
        .latencies = numbers(table, "latency"),
        .ips = code ? code->column : NULL,
    };
    if (code && !code->column->packing.values)
        kp_column_unpack(code->column);
    if (!accesses->tids) {
        kp_fail(err, KP_ERROR_USAGE, "these rows have no thread ids");
        return kp_error_advise(err, "give SPE records or memory samples, with their `tid`");
    }
    if (!read_flags(accesses, table, options)) {
        kp_fail(err, KP_ERROR_USAGE, "these rows have no %s addresses",
                options->physical ? "physical" : "data");
        return kp_error_advise(err, options->physical ? "record them with physical = true, as root"
                                                      : "give SPE records or memory samples");
    }
    sort_rows(accesses, table->rows, options);
    return true;
}
