#include "formats/pprof.h"

#include "formats/protobuf.h"
#include "formats/sites.h"

#include <libdeflate.h>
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
    COMPRESSION_LEVEL = 3
};

struct profile {
    struct kp_buffer out;
    struct kp_strings *strings; // ids are indexes in its string table
    struct kp_strings *functions;
    struct kp_sites sites;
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

static void put_sample(struct profile *profile, const struct kp_pprof_options *options, size_t row)
{
    struct kp_buffer *out = &profile->out;
    size_t sample = kp_proto_begin(out, PROFILE_SAMPLE);
    size_t list = kp_proto_begin(out, SAMPLE_LOCATIONS);
    kp_sites_follow(&profile->sites, row);
    KP_VEC_EACH (site, &profile->sites.path)
        kp_proto_varint(out, *site);
    kp_proto_end(out, list);

    list = kp_proto_begin(out, SAMPLE_VALUES);
    KP_VEC_EACH (value, &options->values->fields)
        kp_proto_varint(out, integer_at(value->column, row));
    kp_proto_end(out, list);

    KP_VEC_EACH (field, &options->labels->fields) {
        if (kp_column_is_missing(field->column, row))
            continue;
        size_t label = kp_proto_begin(out, SAMPLE_LABEL);
        put_string(profile, LABEL_KEY, field->name);
        if (field->column->type == KP_TYPE_TEXT)
            put_string(profile, LABEL_TEXT, kp_column_text(field->column, row).bytes);
        else
            kp_proto_integer(out, LABEL_NUMBER, integer_at(field->column, row));
        kp_proto_end(out, label);
    }
    kp_proto_end(out, sample);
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
static uint32_t number_function(struct profile *profile, struct kp_symbolizer *symbolizer,
                                struct kp_named_frame frame)
{
    const struct kp_strings *names = kp_symbolizer_strings(symbolizer);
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
    return id;
}

static void put_location(struct profile *profile, const struct kp_site *site)
{
    struct kp_buffer *out = &profile->out;
    size_t count;
    const struct kp_named_frame *frames =
        kp_symbolizer_frames(site->symbolizer, site->node.location, site->node.ip, &count);
    uint32_t functions[KP_MAX_INLINE_FRAMES];
    for (size_t i = 0; i < count; i++)
        functions[i] = number_function(profile, site->symbolizer, frames[i]);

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
    KP_VEC_EACH (value, &options->values->fields) {
        put_type(profile, PROFILE_SAMPLE_TYPE, value);
        if (value + 1 == options->values->fields.items + options->values->fields.count)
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

static void append_gzipped(struct kp_buffer *out, const struct kp_buffer *plain)
{
    struct libdeflate_compressor *compressor = libdeflate_alloc_compressor(COMPRESSION_LEVEL);
    if (!compressor)
        kp_out_of_memory();
    size_t room = libdeflate_gzip_compress_bound(compressor, plain->size);
    KP_AUTO_FREE char *packed = kp_realloc(NULL, room, 1);
    kp_buffer_append(out, packed,
                     libdeflate_gzip_compress(compressor, plain->bytes, plain->size, packed, room));
    libdeflate_free_compressor(compressor);
}

void kp_export_pprof(struct kp_buffer *out, const struct kp_table *table,
                     const struct kp_pprof_options *options)
{
    struct profile profile = {.strings = kp_strings_new(), .functions = kp_strings_new()};
    kp_sites_init(&profile.sites, table);
    put_header(&profile, options);
    for (size_t row = 0; row < table->rows; row++)
        put_sample(&profile, options, row);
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
    append_gzipped(out, &profile.out);

    kp_sites_free(&profile.sites);
    kp_strings_release(profile.functions);
    kp_strings_release(profile.strings);
    kp_buffer_free(&profile.out);
}
