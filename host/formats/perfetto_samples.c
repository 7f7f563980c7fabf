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

struct profile {
    struct kp_perfetto *trace;
    struct kp_buffer *out;
    struct kp_sites sites;
    struct kp_strings *strings;
    struct kp_strings *stacks;     // each is the `path` of some row
    KP_VEC(uint32_t) first_frames; // by site id; a site has a frame for each inlined function
};

// What samples refer to comes before them, in packets of its own.
struct interned {
    size_t packet;
    size_t message;
};

static size_t begin_packet(struct profile *profile, int64_t time_ns)
{
    size_t packet = kp_perfetto_begin_packet(profile->trace, time_ns);
    kp_proto_integer(profile->out, KP_PACKET_FLAGS, NEEDS_STATE);
    return packet;
}

static struct interned begin_interned(struct profile *profile)
{
    struct interned interned = {.packet = begin_packet(profile, -1)};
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
    const struct kp_named_frame *frames =
        kp_symbolizer_frames(site->symbolizer, site->node.location, site->node.ip, &count);
    while (count) {
        struct kp_string name =
            kp_strings_get(kp_symbolizer_strings(site->symbolizer), frames[--count].func);
        uint32_t function = intern(profile, INTERNED_FUNCTION, name.bytes, name.size);
        size_t frame = kp_proto_begin(profile->out, INTERNED_FRAME);
        kp_proto_integer(profile->out, ID, id++);
        kp_proto_integer(profile->out, FRAME_FUNCTION, function);
        kp_proto_integer(profile->out, FRAME_MAPPING, site->mapping);
        kp_proto_integer(profile->out, FRAME_ADDRESS, site->address - mapping->bias);
        kp_proto_end(profile->out, frame);
    }
    end_interned(profile, interned);
    return id;
}

// Gives whether its innermost frame is the kernel's.
static bool put_stack(struct profile *profile, uint32_t id)
{
    struct kp_string path = kp_strings_get(profile->stacks, id);
    struct interned interned = begin_interned(profile);
    size_t stack = kp_proto_begin(profile->out, INTERNED_STACK);
    kp_proto_integer(profile->out, ID, id);
    uint32_t site = 1;
    for (size_t end = path.size; end; end -= sizeof(site)) {
        memcpy(&site, path.bytes + end - sizeof(site), sizeof(site));
        const uint32_t *first = &profile->first_frames.items[site - 1];
        for (uint32_t frame = first[0]; frame < first[1]; frame++)
            kp_proto_integer(profile->out, STACK_FRAME, frame);
    }
    kp_proto_end(profile->out, stack);
    end_interned(profile, interned);
    return profile->sites.all.items[site - 1].kernel;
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

// Gives the id of each row's stack. The caller frees it.
static uint32_t *number_stacks(struct profile *profile, size_t rows)
{
    struct kp_sites *sites = &profile->sites;
    uint32_t *ids = kp_alloc(rows + 1, sizeof(*ids));
    KP_CLEANUP(kp_map_free) struct kp_map known = {0};
    for (size_t row = 0; row < rows; row++) {
        uint32_t own = sites->stack ? sites->stack->ids[row] : 0;
        struct kp_map_entry *entry = kp_map_put(&known, own);
        if (!own || !entry->number) {
            kp_sites_follow(sites, row);
            entry->number = kp_strings_intern(profile->stacks, (const char *)sites->path.items,
                                              sites->path.count * sizeof(*sites->path.items));
        }
        ids[row] = (uint32_t)entry->number;
    }
    return ids;
}

void kp_perfetto_samples(struct kp_perfetto *trace, const char *event, const struct kp_table *table)
{
    struct kp_buffer *out = &trace->output->pending;
    struct profile profile = {trace, out, .strings = kp_strings_new(), .stacks = kp_strings_new()};
    struct kp_perfetto_rows rows = kp_perfetto_start(trace, table);
    kp_sites_init(&profile.sites, table);
    KP_AUTO_FREE uint32_t *stacks = number_stacks(&profile, table->rows);

    put_defaults(&profile, event);
    KP_VEC_EACH (mapping, &profile.sites.mappings)
        put_mapping(&profile, mapping);
    uint32_t next_frame = 1;
    KP_VEC_PUSH(&profile.first_frames, next_frame);
    KP_VEC_EACH (site, &profile.sites.all)
        KP_VEC_PUSH(&profile.first_frames, next_frame = put_frames(&profile, site, next_frame));
    KP_AUTO_FREE bool *in_kernel = kp_alloc(kp_strings_count(profile.stacks), sizeof(*in_kernel));
    for (uint32_t id = 1; id < kp_strings_count(profile.stacks); id++)
        in_kernel[id] = put_stack(&profile, id);

    const struct kp_column *weights = kp_table_column(table, "period");
    KP_AUTO_COLUMN struct kp_column *periods =
        kp_table_totals(table, weights ? weights : kp_table_counts(table));
    KP_CLEANUP(kp_map_free) struct kp_map totals = {0}; // of the event, by CPU
    for (size_t row = 0; row < table->rows; row++) {
        int64_t time_ns = kp_perfetto_number(rows.time, row);
        int64_t cpu = kp_perfetto_number(rows.cpu, row), period = kp_perfetto_number(periods, row);
        int64_t tid = kp_perfetto_number(rows.tid, row), pid = kp_perfetto_number(rows.pid, row);
        if (time_ns < 0)
            continue;
        uint64_t *total = &kp_map_put(&totals, (uint64_t)KP_MAX(cpu, 0))->number;
        *total += (uint64_t)KP_MAX(period, 1);
        size_t packet = begin_packet(&profile, time_ns);
        size_t sample = kp_proto_begin(out, KP_PACKET_SAMPLE);
        kp_proto_integer(out, SAMPLE_CPU, (uint64_t)KP_MAX(cpu, 0));
        kp_proto_integer(out, SAMPLE_PID, (uint64_t)(pid < 0 ? KP_MAX(tid, 0) : pid));
        kp_proto_integer(out, SAMPLE_TID, (uint64_t)(tid < 0 ? KP_MAX(pid, 0) : tid));
        kp_proto_integer(out, SAMPLE_STACK, stacks[row]);
        kp_proto_integer(out, SAMPLE_MODE, in_kernel[stacks[row]] ? MODE_KERNEL : MODE_USER);
        kp_proto_integer(out, SAMPLE_TOTAL, *total);
        kp_proto_end(out, sample);
        kp_proto_end(out, packet);
    }
    kp_sites_free(&profile.sites);
    kp_strings_release(profile.strings);
    kp_strings_release(profile.stacks);
    KP_VEC_FREE(&profile.first_frames);
}
