#include "formats/pprof.h"

#include "base/map.h"
#include "formats/deflate.h"
#include "formats/protobuf.h"
#include "formats/sites.h"
#include "table/group.h"

#include <math.h>

// The fields of each message.
// clang-format off
enum {
    PROFILE_SAMPLE_TYPE = 1, PROFILE_SAMPLE = 2, PROFILE_MAPPING = 3, PROFILE_LOCATION = 4,
    PROFILE_FUNCTION = 5, PROFILE_STRING = 6, PROFILE_TIME = 9, PROFILE_DURATION = 10,
    PROFILE_PERIOD_TYPE = 11, PROFILE_PERIOD = 12, PROFILE_COMMENT = 13,

    TYPE_NAME = 1, TYPE_UNIT = 2,
    SAMPLE_LOCATIONS = 1, SAMPLE_VALUES = 2, SAMPLE_LABEL = 3,
    LABEL_KEY = 1, LABEL_TEXT = 2, LABEL_NUMBER = 3,

    MAPPING_ID = 1, MAPPING_START = 2, MAPPING_END = 3, MAPPING_OFFSET = 4, MAPPING_PATH = 5,
    MAPPING_BUILD_ID = 6, MAPPING_HAS_FUNCTIONS = 7, MAPPING_HAS_INLINE_FRAMES = 10,

    LOCATION_ID = 1, LOCATION_MAPPING = 2, LOCATION_ADDRESS = 3, LOCATION_LINE = 4,
    LINE_FUNCTION = 1, LINE_NUMBER = 2,
    FUNCTION_ID = 1, FUNCTION_NAME = 2, FUNCTION_FILE = 4,
};
// clang-format on

enum {
    COMPRESSION_LEVEL = 1,
    // The samples are compressed in pieces of about this size, each a member of the gzip file.
    MEMBER_BYTES = 2 << 20,
    SAMPLE_BYTES = 32, // roughly, without its stack
};

// The indexes of a label's strings in the string table.
struct label {
    const struct kp_column *column;
    uint32_t key;
    uint32_t *by_string;
};

struct profile {
    struct kp_groups samples;   // of rows
    struct kp_table *values;    // by sample
    struct kp_buffer out;       // all but the samples
    struct kp_strings *strings; // ids are indexes in its string table
    struct kp_strings *functions;
    struct kp_map functions_by_names[2]; // by kp_site's `store`, and then its symbolizer's ids
    struct kp_sites sites;
    KP_VEC(struct label) labels;

    size_t member_samples;
    size_t member_count;
    struct kp_buffer *members;
    struct kp_task compressing; // all members but the first
};

static void put_string(struct profile *profile, unsigned field, const char *text)
{
    kp_proto_integer(&profile->out, field, kp_strings_intern_text(profile->strings, text));
}

static void put_type(struct profile *profile, unsigned field, const struct kp_field *value)
{
    size_t type = kp_proto_begin(&profile->out, field);
    put_string(profile, TYPE_NAME, value->name);
    put_string(profile, TYPE_UNIT, value->column->unit);
    kp_proto_end(&profile->out, type);
}

static uint64_t integer_at(const struct kp_column *column, size_t row)
{
    if (column->type == KP_TYPE_INT64)
        return column->uint64s[row];
    double value = kp_column_number(column, row);
    return fabs(value) < 0x1p63 ? (uint64_t)llround(value) : 0;
}

static void add_label(struct profile *profile, const struct kp_field *field)
{
    const struct kp_column *column = field->column;
    struct label label = {column, kp_strings_intern_text(profile->strings, field->name), NULL};
    if (column->type == KP_TYPE_TEXT)
        label.by_string = kp_alloc(kp_strings_count(column->strings), sizeof(*label.by_string));
    for (size_t row = 0; label.by_string && row < column->count; row++) {
        if (!label.by_string[column->ids[row]])
            label.by_string[column->ids[row]] =
                kp_strings_intern_text(profile->strings, kp_column_text(column, row).bytes);
    }
    KP_VEC_PUSH(&profile->labels, label);
}

// Splits groups by a number of each row. Few rows differ from the first of their group, so unlike
// kp_groups_split it hashes only those.
static void set_apart(struct kp_groups *groups, const uint32_t *codes)
{
    KP_CLEANUP(kp_map_free) struct kp_map others = {0};
    for (uint32_t row = 0; row < groups->rows; row++) {
        uint32_t group = groups->of_row[row];
        if (codes[row] == codes[groups->first_rows.items[group]])
            continue;
        struct kp_map_entry *other = kp_map_put(&others, (uint64_t)group << 32 | codes[row]);
        if (!other->number) {
            other->number = groups->first_rows.count;
            KP_VEC_PUSH(&groups->first_rows, row);
        }
        groups->of_row[row] = (uint32_t)other->number;
    }
}

// Samples stay in the order of the rows, in which neighbours share most frames and compress well.
static void add_up(struct profile *profile, size_t rows, const struct kp_pprof_options *options)
{
    struct kp_groups *samples = &profile->samples;
    KP_AUTO_GROUPS struct kp_groups by_labels;
    kp_groups_init(&by_labels, rows);
    KP_VEC_EACH (field, &options->labels->fields)
        kp_groups_split(&by_labels, field->column);
    kp_sites_group(&profile->sites, rows, samples);
    set_apart(samples, by_labels.of_row);

    struct kp_column *counts =
        options->counts ? kp_groups_sum(samples, options->counts, NULL) : kp_groups_size(samples);
    kp_column_set_unit(counts, "count");
    profile->values = kp_table_new();
    kp_table_add(profile->values, "samples", counts);
    KP_VEC_EACH (field, &options->weights->fields) {
        struct kp_column *sums = kp_groups_sum(samples, field->column, NULL);
        kp_column_set_unit(sums, field->column->unit);
        kp_table_add(profile->values, field->name, sums);
    }
}

static void encode_site(const void *unused, uint32_t site, struct kp_buffer *out)
{
    (void)unused;
    kp_proto_varint(out, site);
}

// The fields that follow its stack.
static void put_sample_details(const struct profile *profile, size_t sample, struct kp_buffer *out)
{
    size_t row = profile->samples.first_rows.items[sample];
    size_t list = kp_proto_begin(out, SAMPLE_VALUES);
    KP_VEC_EACH (value, &profile->values->fields)
        kp_proto_varint(out, integer_at(value->column, sample));
    kp_proto_end(out, list);

    KP_VEC_EACH (label, &profile->labels) {
        if (kp_column_is_missing(label->column, row))
            continue;
        size_t begun = kp_proto_begin(out, SAMPLE_LABEL);
        kp_proto_integer(out, LABEL_KEY, label->key);
        if (label->by_string)
            kp_proto_integer(out, LABEL_TEXT, label->by_string[label->column->ids[row]]);
        else
            kp_proto_integer(out, LABEL_NUMBER, integer_at(label->column, row));
        kp_proto_end(out, begun);
    }
}

// The first member also has all that is not a sample, so a small profile is one member.
__attribute__((flatten)) static void compress_member(const struct profile *profile, size_t member)
{
    size_t first = member * profile->member_samples;
    size_t end = KP_MIN(first + profile->member_samples, profile->samples.first_rows.count);
    const struct kp_sites *sites = &profile->sites;
    struct kp_buffer plain = {0};
    KP_AUTO_STACK_CURSOR struct kp_stack_cursor cursor = {0};
    kp_buffer_room(&plain, MEMBER_BYTES);
    if (member == 0)
        kp_buffer_put(&plain, profile->out.bytes, profile->out.size);
    for (size_t i = first; i < end; i++) {
        size_t row = profile->samples.first_rows.items[i];
        size_t sample = kp_proto_begin(&plain, PROFILE_SAMPLE);
        if (kp_sites_stack(sites, row)) {
            struct kp_string ids =
                kp_stack_cursor_move(&cursor, &sites->encoder, kp_sites_stack(sites, row));
            kp_proto_bytes(&plain, SAMPLE_LOCATIONS, ids.bytes, ids.size);
        } else {
            size_t list = kp_proto_begin(&plain, SAMPLE_LOCATIONS);
            kp_proto_varint(&plain, kp_sites_leaf(sites, row));
            kp_proto_end(&plain, list);
        }
        put_sample_details(profile, i, &plain);
        kp_proto_end(&plain, sample);
    }
    kp_append_deflated(&profile->members[member], plain.bytes, plain.size, KP_GZIP,
                       COMPRESSION_LEVEL);
    free(plain.bytes);
}

static void compress_later_member(void *profile, size_t index, size_t slot)
{
    (void)slot;
    compress_member(profile, index + 1);
}

static void compress_later_members(struct kp_task *task)
{
    struct profile *profile = KP_CONTAINER(task, struct profile, compressing);
    kp_parallel(profile->member_count - 1, compress_later_member, profile);
}

// Samples need no names, so they are compressed while the sites are symbolized.
static void start_compressing(struct profile *profile)
{
    size_t sample_bytes = SAMPLE_BYTES + kp_stack_encoder_mean_size(&profile->sites.encoder);
    profile->member_samples = MEMBER_BYTES / sample_bytes + 1;
    profile->member_count =
        (KP_MAX(profile->samples.first_rows.count, 1) - 1) / profile->member_samples + 1;
    profile->members = kp_alloc(profile->member_count, sizeof(*profile->members));
    profile->compressing.run = compress_later_members;
    kp_task_start(&profile->compressing);
}

static void finish_compressing(struct profile *profile, struct kp_buffer *out)
{
    compress_member(profile, 0);
    kp_task_wait(&profile->compressing);
    for (size_t i = 0; i < profile->member_count; i++) {
        kp_buffer_append(out, profile->members[i].bytes, profile->members[i].size);
        kp_buffer_free(&profile->members[i]);
    }
    free(profile->members);
}

static bool is_program(const struct kp_site_mapping *mapping)
{
    return mapping->path[0] == '/' && !strstr(strrchr(mapping->path, '/'), ".so");
}

static void put_mapping(struct profile *profile, const struct kp_site_mapping *mapping)
{
    struct kp_buffer *out = &profile->out;
    const char *build_id = mapping->module ? kp_module_build_id(mapping->module) : NULL;
    size_t begun = kp_proto_begin(out, PROFILE_MAPPING);
    kp_proto_integer(out, MAPPING_ID, (uint64_t)(mapping - profile->sites.mappings.items) + 1);
    kp_proto_integer(out, MAPPING_START, mapping->start);
    kp_proto_integer(out, MAPPING_END, mapping->end);
    kp_proto_integer(out, MAPPING_OFFSET, mapping->start - mapping->bias);
    put_string(profile, MAPPING_PATH, mapping->path);
    put_string(profile, MAPPING_BUILD_ID, build_id ? build_id : "");
    // Functions, files, lines and inlined frames: readers need not look for the binary.
    for (unsigned field = MAPPING_HAS_FUNCTIONS; field <= MAPPING_HAS_INLINE_FRAMES; field++)
        kp_proto_integer(out, field, true);
    kp_proto_end(out, begun);
}

// Writes it if it is new. Without a system name, pprof leaves a C++ name as it is.
static uint32_t number_function(struct profile *profile, const struct kp_site *site,
                                struct kp_named_frame frame)
{
    struct kp_map_entry *known = kp_map_put(&profile->functions_by_names[site->store],
                                            (uint64_t)frame.file << 32 | frame.func);
    if (known->number)
        return (uint32_t)known->number;
    const struct kp_strings *names = kp_symbolizer_strings(site->symbolizer);
    uint32_t key[] = {
        kp_strings_intern_text(profile->strings, kp_strings_get(names, frame.func).bytes),
        kp_strings_intern_text(profile->strings, kp_strings_get(names, frame.file).bytes),
    };
    bool is_new;
    uint32_t id = kp_key_number(profile->functions, key, sizeof(key), &is_new);
    if (is_new) {
        size_t begun = kp_proto_begin(&profile->out, PROFILE_FUNCTION);
        kp_proto_integer(&profile->out, FUNCTION_ID, id);
        kp_proto_integer(&profile->out, FUNCTION_NAME, key[0]);
        kp_proto_integer(&profile->out, FUNCTION_FILE, key[1]);
        kp_proto_end(&profile->out, begun);
    }
    known->number = id;
    return id;
}

static void put_location(struct profile *profile, const struct kp_site *site)
{
    struct kp_buffer *out = &profile->out;
    size_t count;
    const struct kp_named_frame *frames = kp_site_frames(site, &count);
    uint32_t functions[KP_MAX_INLINE_FRAMES];
    for (size_t i = 0; i < count; i++)
        functions[i] = number_function(profile, site, frames[i]);

    size_t location = kp_proto_begin(out, PROFILE_LOCATION);
    kp_proto_integer(out, LOCATION_ID, (uint64_t)(site - profile->sites.all.items) + 1);
    kp_proto_integer(out, LOCATION_MAPPING, site->mapping);
    kp_proto_integer(out, LOCATION_ADDRESS, site->address);
    for (size_t i = 0; i < count; i++) {
        size_t line = kp_proto_begin(out, LOCATION_LINE);
        kp_proto_integer(out, LINE_FUNCTION, functions[i]);
        kp_proto_integer(out, LINE_NUMBER, frames[i].line);
        kp_proto_end(out, line);
    }
    kp_proto_end(out, location);
}

static void put_header(struct profile *profile, const struct kp_pprof_options *options)
{
    const kp_fields *values = &profile->values->fields;
    KP_VEC_EACH (value, values) {
        put_type(profile, PROFILE_SAMPLE_TYPE, value);
        if (value + 1 == values->items + values->count)
            put_type(profile, PROFILE_PERIOD_TYPE, value);
    }
    const double numbers[] = {
        [PROFILE_TIME] = options->wall_ns,
        [PROFILE_DURATION] = options->duration_ns,
        [PROFILE_PERIOD] = options->period,
    };
    for (unsigned field = 0; field < KP_COUNT(numbers); field++) {
        if (numbers[field] >= 1 && numbers[field] < 0x1p63)
            kp_proto_integer(&profile->out, field, (uint64_t)llround(numbers[field]));
    }
    if (options->comment)
        put_string(profile, PROFILE_COMMENT, options->comment);
}

void kp_export_pprof(struct kp_buffer *out, const struct kp_table *table,
                     const struct kp_pprof_options *options)
{
    struct profile profile = {.strings = kp_strings_new(), .functions = kp_strings_new()};
    kp_sites_init(&profile.sites, table, KP_INNERMOST_FIRST);
    kp_sites_encode(&profile.sites, encode_site, NULL);
    add_up(&profile, table->rows, options);
    put_header(&profile, options);
    KP_VEC_EACH (field, &options->labels->fields)
        add_label(&profile, field);
    start_compressing(&profile);
    kp_sites_symbolize(&profile.sites);
    // pprof takes the first mapping for the program.
    for (int wants_programs = 1; wants_programs >= 0; wants_programs--) {
        KP_VEC_EACH (mapping, &profile.sites.mappings) {
            if (is_program(mapping) == wants_programs)
                put_mapping(&profile, mapping);
        }
    }
    KP_VEC_EACH (site, &profile.sites.all)
        put_location(&profile, site);
    for (uint32_t id = 0; id < kp_strings_count(profile.strings); id++) {
        struct kp_string string = kp_strings_get(profile.strings, id);
        kp_proto_text(&profile.out, PROFILE_STRING, string.bytes, string.size);
    }
    finish_compressing(&profile, out);

    KP_VEC_EACH (label, &profile.labels)
        free(label->by_string);
    KP_VEC_FREE(&profile.labels);
    kp_groups_free(&profile.samples);
    kp_table_release(profile.values);
    kp_map_free(&profile.functions_by_names[0]);
    kp_map_free(&profile.functions_by_names[1]);
    kp_sites_free(&profile.sites);
    kp_strings_release(profile.functions);
    kp_strings_release(profile.strings);
    kp_buffer_free(&profile.out);
}
