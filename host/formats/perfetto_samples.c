// Stack samples, as Perfetto's own profiler writes them.
#include "formats/perfetto.h"
#include "formats/protobuf.h"
#include "formats/sites.h"
#include "symbol/elf/binary.h"
#include "symbol/notes.h"

// The fields of each message.
// clang-format off
enum {
    DEFAULTS_OF_SAMPLES = 12, SAMPLES_TIMEBASE = 1, TIMEBASE_NAME = 10,

    INTERNED_FUNCTION = 5, INTERNED_FRAME = 6, INTERNED_STACK = 7, INTERNED_BUILD_ID = 16,
    INTERNED_PATH_PART = 17, INTERNED_MAPPING = 19,
    ID = 1, STRING_BYTES = 2,
    MAPPING_BUILD_ID = 2, MAPPING_START_OFFSET = 3, MAPPING_START = 4, MAPPING_END = 5,
    MAPPING_LOAD_BIAS = 6, MAPPING_PATH_PART = 7, MAPPING_EXACT_OFFSET = 8,
    FRAME_FUNCTION = 2, FRAME_MAPPING = 3, FRAME_ADDRESS = 4,
    STACK_FRAME = 2,

    SAMPLE_CPU = 1, SAMPLE_PID = 2, SAMPLE_TID = 3, SAMPLE_STACK = 4, SAMPLE_MODE = 5,
    SAMPLE_TOTAL = 6,
};

enum { STATE_CLEARED = 1, NEEDS_STATE = 2 };
enum { MODE_KERNEL = 1, MODE_USER = 2 };
// clang-format on

enum {
    PACKET_BYTES = 40 // roughly, without frames
};

struct profile {
    struct kp_perfetto *trace;
    struct kp_buffer *out;
    struct kp_sites sites;
    struct kp_strings *strings;
    struct kp_map functions[2];    // by kp_site's `store`, and then its symbolizer's id
    KP_VEC(uint32_t) first_frames; // by site id; a site has a frame for each inlined function
    struct kp_perfetto_rows rows;
    size_t row_count;
    struct kp_column *periods; // may be NULL

    // What needs no names is worked out while the sites are symbolized.
    struct kp_task numbering;
    struct kp_groups stacks; // a stack's id is its group plus 1
    uint64_t *totals;        // for each row, of its CPU's events so far
    bool *in_kernel;         // for each row
};

// What samples refer to comes before them, in packets of its own.
struct interned {
    size_t packet;
    size_t message;
};

static struct interned begin_interned(struct profile *profile)
{
    struct interned interned = {.packet = kp_perfetto_begin_packet(profile->trace, -1)};
    kp_proto_integer(profile->out, KP_PACKET_FLAGS, NEEDS_STATE);
    interned.message = kp_proto_begin(profile->out, KP_PACKET_INTERNED);
    return interned;
}

static void end_interned(struct profile *profile, struct interned interned)
{
    kp_proto_end(profile->out, interned.message);
    kp_proto_end(profile->out, interned.packet);
}

// Writes it if it is new. Older readers keep all kinds of string under one set of ids.
static uint32_t intern(struct profile *profile, unsigned kind, const char *bytes, size_t size)
{
    KP_AUTO_BUFFER struct kp_buffer key = {0};
    kp_proto_bytes(&key, kind, bytes, size);
    bool is_new;
    uint32_t id = kp_key_number(profile->strings, key.bytes, key.size, &is_new);
    if (is_new) {
        size_t string = kp_proto_begin(profile->out, kind);
        kp_proto_integer(profile->out, ID, id);
        if (kind == INTERNED_BUILD_ID)
            kp_proto_bytes(profile->out, STRING_BYTES, bytes, size);
        else
            kp_proto_text(profile->out, STRING_BYTES, bytes, size);
        kp_proto_end(profile->out, string);
    }
    return id;
}

static uint32_t intern_build_id(struct profile *profile, struct kp_module *module)
{
    const char *digits = module ? kp_module_build_id(module) : NULL;
    uint8_t id[KP_BUILD_ID_TEXT / 2];
    size_t size = kp_build_id_parse(digits ? digits : "", id, sizeof(id));
    return intern(profile, INTERNED_BUILD_ID, (const char *)id, size);
}

static void put_mapping(struct profile *profile, const struct kp_site_mapping *mapping)
{
    struct interned interned = begin_interned(profile);
    KP_AUTO_BUFFER struct kp_buffer fields = {0};
    kp_proto_integer(&fields, ID, (uint64_t)(mapping - profile->sites.mappings.items) + 1);
    kp_proto_integer(&fields, MAPPING_BUILD_ID, intern_build_id(profile, mapping->module));
    kp_proto_integer(&fields, MAPPING_START, mapping->start);
    kp_proto_integer(&fields, MAPPING_END, mapping->end);
    kp_proto_integer(&fields, MAPPING_EXACT_OFFSET, mapping->start - mapping->bias);
    kp_proto_integer(&fields, MAPPING_START_OFFSET, 0);
    kp_proto_integer(&fields, MAPPING_LOAD_BIAS, 0);
    for (const char *part = mapping->path; *(part += strspn(part, "/"));) {
        size_t size = strcspn(part, "/");
        kp_proto_integer(&fields, MAPPING_PATH_PART,
                         intern(profile, INTERNED_PATH_PART, part, size));
        part += size;
    }
    kp_proto_bytes(profile->out, INTERNED_MAPPING, fields.bytes, fields.size);
    end_interned(profile, interned);
}

// Gives the id after those of its frames, which go from the outermost.
static uint32_t put_frames(struct profile *profile, const struct kp_site *site, uint32_t id)
{
    const struct kp_site_mapping *mapping = &profile->sites.mappings.items[site->mapping - 1];
    struct interned interned = begin_interned(profile);
    size_t count;
    const struct kp_named_frame *frames = kp_site_frames(site, &count);
    while (count) {
        uint32_t func = frames[--count].func;
        struct kp_map_entry *function = kp_map_put(&profile->functions[site->store], func);
        if (!function->number) {
            struct kp_string name = kp_strings_get(kp_symbolizer_strings(site->symbolizer), func);
            function->number = intern(profile, INTERNED_FUNCTION, name.bytes, name.size);
        }
        size_t frame = kp_proto_begin(profile->out, INTERNED_FRAME);
        kp_proto_integer(profile->out, ID, id++);
        kp_proto_integer(profile->out, FRAME_FUNCTION, function->number);
        kp_proto_integer(profile->out, FRAME_MAPPING, site->mapping);
        kp_proto_integer(profile->out, FRAME_ADDRESS, site->address - mapping->bias);
        kp_proto_end(profile->out, frame);
    }
    end_interned(profile, interned);
    return id;
}

static void encode_site(const void *context, uint32_t site, struct kp_buffer *out)
{
    const uint32_t *first = &((const struct profile *)context)->first_frames.items[site - 1];
    for (uint32_t frame = first[0]; frame < first[1]; frame++)
        kp_proto_integer(out, STACK_FRAME, frame);
}

__attribute__((flatten)) static void format_stacks(void *context, struct kp_piece piece)
{
    const struct profile *profile = context;
    const struct kp_sites *sites = &profile->sites;
    struct kp_buffer local = *piece.out, *out = &local;
    KP_AUTO_STACK_CURSOR struct kp_stack_cursor cursor = {0};
    for (size_t i = piece.first; i < piece.end; i++) {
        size_t row = profile->stacks.first_rows.items[i];
        size_t packet = kp_perfetto_begin_packet_in(out, profile->trace->sequence, -1);
        kp_proto_integer(out, KP_PACKET_FLAGS, NEEDS_STATE);
        size_t interned = kp_proto_begin(out, KP_PACKET_INTERNED);
        size_t stack = kp_proto_begin(out, INTERNED_STACK);
        kp_proto_integer(out, ID, i + 1);
        if (kp_sites_stack(sites, row)) {
            struct kp_string frames =
                kp_stack_cursor_move(&cursor, &sites->encoder, kp_sites_stack(sites, row));
            kp_buffer_put(out, frames.bytes, frames.size);
        } else {
            encode_site(profile, kp_sites_leaf(sites, row), out);
        }
        kp_proto_end(out, stack);
        kp_proto_end(out, interned);
        kp_proto_end(out, packet);
    }
    *piece.out = local;
}

static void put_defaults(struct profile *profile, const char *event)
{
    struct kp_buffer *out = profile->out;
    size_t packet = kp_perfetto_begin_packet(profile->trace, -1);
    kp_proto_integer(out, KP_PACKET_FLAGS, STATE_CLEARED);
    size_t defaults = kp_proto_begin(out, KP_PACKET_DEFAULTS);
    size_t of_samples = kp_proto_begin(out, DEFAULTS_OF_SAMPLES);
    size_t timebase = kp_proto_begin(out, SAMPLES_TIMEBASE);
    kp_proto_text(out, TIMEBASE_NAME, event, strlen(event));
    kp_proto_end(out, timebase);
    kp_proto_end(out, of_samples);
    kp_proto_end(out, defaults);
    kp_proto_end(out, packet);
}

static void add_up_periods(struct profile *profile)
{
    KP_CLEANUP(kp_map_free) struct kp_map by_cpu = {0};
    profile->totals = kp_alloc_dense(profile->row_count + 1, sizeof(*profile->totals));
    for (size_t row = 0; row < profile->row_count; row++) {
        if (kp_perfetto_number(profile->rows.time, row) < 0)
            continue;
        int64_t cpu = kp_perfetto_number(profile->rows.cpu, row);
        int64_t period = kp_perfetto_number(profile->periods, row);
        profile->totals[row] = kp_map_put(&by_cpu, (uint64_t)KP_MAX(cpu, 0))->number +=
            (uint64_t)KP_MAX(period, 1);
    }
}

static void number_rows(struct kp_task *task)
{
    struct profile *profile = KP_CONTAINER(task, struct profile, numbering);
    kp_sites_group(&profile->sites, profile->row_count, &profile->stacks);
    add_up_periods(profile);
    profile->in_kernel = kp_alloc(profile->row_count, sizeof(*profile->in_kernel));
    for (size_t row = 0; row < profile->row_count; row++)
        profile->in_kernel[row] =
            profile->sites.all.items[kp_sites_leaf(&profile->sites, row) - 1].kernel;
}

__attribute__((flatten)) static void format_samples(void *context, struct kp_piece piece)
{
    const struct profile *profile = context;
    const struct kp_perfetto_rows *rows = &profile->rows;
    struct kp_buffer local = *piece.out, *out = &local;
    for (size_t row = piece.first; row < piece.end; row++) {
        int64_t time_ns = kp_perfetto_number(rows->time, row);
        int64_t cpu = kp_perfetto_number(rows->cpu, row);
        int64_t tid = kp_perfetto_number(rows->tid, row), pid = kp_perfetto_number(rows->pid, row);
        if (time_ns < 0)
            continue;
        bool in_kernel = profile->in_kernel[row];
        size_t packet = kp_perfetto_begin_packet_in(out, profile->trace->sequence, time_ns);
        kp_proto_integer(out, KP_PACKET_FLAGS, NEEDS_STATE);
        size_t sample = kp_proto_begin(out, KP_PACKET_SAMPLE);
        kp_proto_integer(out, SAMPLE_CPU, (uint64_t)KP_MAX(cpu, 0));
        kp_proto_integer(out, SAMPLE_PID, (uint64_t)(pid < 0 ? KP_MAX(tid, 0) : pid));
        kp_proto_integer(out, SAMPLE_TID, (uint64_t)(tid < 0 ? KP_MAX(pid, 0) : tid));
        kp_proto_integer(out, SAMPLE_STACK, profile->stacks.of_row[row] + 1);
        kp_proto_integer(out, SAMPLE_MODE, in_kernel ? MODE_KERNEL : MODE_USER);
        kp_proto_integer(out, SAMPLE_TOTAL, profile->totals[row]);
        kp_proto_end(out, sample);
        kp_proto_end(out, packet);
    }
    *piece.out = local;
}

void kp_perfetto_samples(struct kp_perfetto *trace, const char *event, const struct kp_table *table)
{
    const struct kp_column *weights = kp_table_column(table, "period");
    struct profile profile = {
        .trace = trace,
        .out = &trace->output->pending,
        .strings = kp_strings_new(),
        .rows = kp_perfetto_start(trace, table),
        .row_count = table->rows,
        .periods = kp_table_totals(table, weights ? weights : kp_table_counts(table)),
        .numbering.run = number_rows,
    };
    kp_sites_init(&profile.sites, table, KP_OUTERMOST_FIRST);
    kp_task_start(&profile.numbering);
    kp_sites_symbolize(&profile.sites);
    put_defaults(&profile, event);
    KP_VEC_EACH (mapping, &profile.sites.mappings)
        put_mapping(&profile, mapping);
    uint32_t next_frame = 1;
    KP_VEC_PUSH(&profile.first_frames, next_frame);
    KP_VEC_EACH (site, &profile.sites.all)
        KP_VEC_PUSH(&profile.first_frames, next_frame = put_frames(&profile, site, next_frame));

    kp_sites_encode(&profile.sites, encode_site, &profile);
    kp_task_wait(&profile.numbering);
    size_t stack_bytes = PACKET_BYTES + kp_stack_encoder_mean_size(&profile.sites.encoder);
    kp_pieces_write(trace->output, profile.stacks.first_rows.count, kp_piece_items(stack_bytes),
                    format_stacks, &profile);
    kp_pieces_write(trace->output, table->rows, kp_piece_items(PACKET_BYTES), format_samples,
                    &profile);

    kp_sites_free(&profile.sites);
    kp_strings_release(profile.strings);
    kp_map_free(&profile.functions[0]);
    kp_map_free(&profile.functions[1]);
    KP_VEC_FREE(&profile.first_frames);
    kp_column_release(profile.periods);
    kp_groups_free(&profile.stacks);
    free(profile.totals);
    free(profile.in_kernel);
}
