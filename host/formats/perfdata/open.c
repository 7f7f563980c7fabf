#include "formats/perfdata/open.h"

#include "base/console.h"
#include "base/scan.h"
#include "formats/perfdata/events.h"
#include "formats/perfdata/features.h"
#include "formats/perfdata/learn.h"
#include "formats/perfdata/reader.h"
#include "formats/perfdata/tracing.h"
#include "symbol/kernel/recorded.h"
#include "symbol/kernel/region.h"

#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#define PIPE_HEADER_BYTES 16
#define EVENT_TYPE_BYTES 72
#define MAX_ATTR_BYTES 4096

static bool add_part(struct kp_perfdata *file, const char *path, struct kp_error *err)
{
    struct kp_input *input = kp_input_open(path, err);
    if (input)
        KP_VEC_PUSH(&file->parts, (struct kp_perfdata_part){.input = input, .end = UINT64_MAX});
    return input;
}

static bool refuse(const struct kp_input *input, const char *magic, struct kp_error *err)
{
    static const char *const KNOWN[][3] = {
        {"2ELIFREP", "it was recorded on a big-endian machine", "read it with perf"},
        {"PERFFILE", "it is in the format of perf 3.2 and older", "convert it with `perf inject`"},
        {"\x1f\x8b", "it is packed by gzip",
         "unpack a perf.data, or pipe `zcat FILE` to `-i -`; a .pb.gz is for pprof to read"},
        {"\x28\xb5\x2f\xfd", "it is packed by zstd", "unpack it, or pipe `zstdcat FILE` to `-i -`"},
        {"\3757zXZ", "it is packed by xz", "unpack it, or pipe `xzcat FILE` to `-i -`"},
        {"SQLite f", "it is a .db, which cannot come through a pipe", "give the file's path"},
        {"PAR1", "it is Parquet, which is written but not read",
         "query it with SQL, or save a .db too"},
        {"", "it is no recording",
         "give a perf.data, a .db or a .spe file, or load a package that reads this format"},
    };
    size_t kind = 0;
    while (strncmp(magic, KNOWN[kind][0], strlen(KNOWN[kind][0])) != 0)
        kind++;
    kp_perfdata_fail(input, 0, err, "%s", input->size ? KNOWN[kind][1] : "it is empty");
    return kp_error_advise(err, "%s", KNOWN[kind][2]);
}

static struct kp_bytes bytes_of(const struct kp_buffer *buffer)
{
    return (struct kp_bytes){buffer->bytes, buffer->size};
}

static bool is_inside(const struct kp_input *input, struct kp_perfdata_section section)
{
    return section.offset <= input->size && section.size <= input->size - section.offset;
}

static struct kp_perfdata_section take_section(struct kp_scan *scan)
{
    uint64_t offset = kp_scan_u64(scan);
    return (struct kp_perfdata_section){offset, kp_scan_u64(scan)};
}

static bool read_events(struct kp_perfdata *file, const struct kp_perfdata_header *header,
                        struct kp_error *err)
{
    struct kp_input *input = file->parts.items[0].input;
    size_t ids_field = sizeof(struct kp_perfdata_section);
    if (header->attr_size < PERF_ATTR_SIZE_VER0 + ids_field || header->attr_size > MAX_ATTR_BYTES)
        return kp_perfdata_fail(input, offsetof(struct kp_perfdata_header, attr_size), err,
                                "an event cannot take %" PRIu64 " bytes", header->attr_size);
    if (!is_inside(input, header->attrs))
        return kp_perfdata_fail(input, offsetof(struct kp_perfdata_header, attrs), err,
                                "the events lie outside the file");
    KP_AUTO_BUFFER struct kp_buffer entries = {0};
    KP_AUTO_BUFFER struct kp_buffer ids = {0};
    if (!kp_perfdata_read_section(input, header->attrs, &entries, err))
        return false;
    uint64_t all_ids = 0;
    for (struct kp_scan scan = kp_scan_of(bytes_of(&entries));
         kp_scan_left(&scan) >= header->attr_size;) {
        uint64_t offset = header->attrs.offset + (uint64_t)(scan.at - entries.bytes);
        struct kp_bytes attr = kp_scan_bytes(&scan, header->attr_size - ids_field);
        struct kp_perfdata_section section = take_section(&scan);
        if (!is_inside(input, section) || (all_ids += section.size) > input->size)
            return kp_perfdata_fail(input, offset, err, "an event's ids lie outside the file");
        if (!kp_perfdata_read_section(input, section, &ids, err))
            return false;
        if (!kp_perfdata_add_event(file, attr, bytes_of(&ids)))
            return kp_perfdata_fail(input, offset, err, "there are too many events or ids");
    }
    return true;
}

static bool read_features(struct kp_perfdata *file, const struct kp_perfdata_header *header,
                          struct kp_error *err)
{
    const struct kp_perfdata_part *part = &file->parts.items[0];
    KP_AUTO_BUFFER struct kp_buffer bytes = {0};
    struct kp_perfdata_section entry = {part->end, sizeof(entry)};
    uint64_t taken = 0;
    for (uint64_t feature = 0; feature < KP_FEATURE_COUNT; feature++) {
        if (!(header->features[feature / 64] >> feature % 64 & 1))
            continue;
        if (!kp_perfdata_read_section(part->input, entry, &bytes, err))
            return false;
        entry.offset += entry.size;
        struct kp_scan scan = kp_scan_of(bytes_of(&bytes));
        struct kp_perfdata_section section = take_section(&scan);
        if (scan.overrun || !is_inside(part->input, section) ||
            (taken += section.size) > part->input->size)
            kp_perfdata_note_cut(file, part);
        else if (kp_perfdata_read_section(part->input, section, &bytes, err))
            kp_perfdata_add_feature(file, feature, bytes_of(&bytes), section.offset);
        else
            return false;
    }
    return true;
}

static bool read_event_types(struct kp_perfdata *file, struct kp_perfdata_section section,
                             struct kp_error *err)
{
    KP_AUTO_BUFFER struct kp_buffer bytes = {0};
    section.size = KP_MIN(section.size, file->events.count * EVENT_TYPE_BYTES);
    if (!kp_perfdata_read_section(file->parts.items[0].input, section, &bytes, err))
        return false;
    for (struct kp_scan scan = kp_scan_of(bytes_of(&bytes)); kp_scan_left(&scan) > 0;)
        kp_perfdata_name_config(file, kp_scan_bytes(&scan, EVENT_TYPE_BYTES));
    return true;
}

static bool read_file_form(struct kp_perfdata *file, struct kp_error *err)
{
    struct kp_perfdata_part *part = &file->parts.items[0];
    struct kp_input *input = part->input;
    struct kp_perfdata_header header = {0};
    if (!kp_input_reach(input, UINT64_MAX, err) ||
        kp_input_read(input, 0, &header, sizeof(header), sizeof(header), err) < 0)
        return false;
    if (input->size >= PIPE_HEADER_BYTES && header.size < sizeof(header))
        return kp_perfdata_fail(input, offsetof(struct kp_perfdata_header, size), err,
                                "a header cannot take %" PRIu64 " bytes", header.size);
    if (header.data.offset > INT64_MAX / 2 || header.data.size > INT64_MAX / 2)
        return kp_perfdata_fail(input, offsetof(struct kp_perfdata_header, data), err,
                                "the data lies outside any file");
    if (input->size < KP_MAX(sizeof(header), header.data.offset)) {
        part->end = 0;
        kp_perfdata_note_cut(file, part);
        return true;
    }
    part->start = header.data.offset;
    part->is_unsized = header.data.size == 0;
    if (!part->is_unsized)
        part->end = part->start + header.data.size;
    if (part->is_unsized || part->end > input->size)
        kp_perfdata_note_cut(file, part);
    return read_events(file, &header, err) && (file->is_cut || read_features(file, &header, err)) &&
           read_event_types(file, header.event_types, err);
}

static bool read_header(struct kp_perfdata *file, struct kp_error *err)
{
    struct kp_perfdata_part *part = &file->parts.items[0];
    struct kp_perfdata_header header = {0};
    ssize_t size =
        kp_input_read(part->input, 0, &header, PIPE_HEADER_BYTES, PIPE_HEADER_BYTES, err);
    if (size < 0)
        return false;
    if (size == 0 ||
        memcmp(header.magic, KP_PERFDATA_MAGIC, KP_MIN((size_t)size, sizeof(header.magic))) != 0)
        return refuse(part->input, header.magic, err);
    if (size < PIPE_HEADER_BYTES || header.size != PIPE_HEADER_BYTES)
        return read_file_form(file, err);
    file->form = "pipe";
    part->start = PIPE_HEADER_BYTES;
    part->input->forgets = true;
    return true;
}

// `perf record --threads` writes data.0 and so on beside the header, and --kcore a kallsyms.
static bool add_directory(struct kp_perfdata *file, const char *directory, struct kp_error *err)
{
    file->form = "directory";
    KP_AUTO_FREE char *list = kp_format("%s/kcore_dir/kallsyms", directory);
    kp_kernel_add_list(file->kernel, list);
    for (;;) {
        KP_AUTO_FREE char *path = kp_format("%s/data.%zu", directory, file->parts.count - 1);
        if (access(path, F_OK) != 0)
            return true;
        if (!add_part(file, path, err))
            return false;
    }
}

static bool open_parts(struct kp_perfdata *file, const char *path, struct kp_error *err)
{
    struct stat status;
    bool is_directory =
        strcmp(path, "-") != 0 && stat(path, &status) == 0 && S_ISDIR(status.st_mode);
    KP_AUTO_FREE char *first = is_directory ? kp_format("%s/data", path) : kp_strdup(path);
    if (is_directory && access(first, F_OK) != 0) {
        kp_fail(err, KP_ERROR_FORMAT, "cannot read \"%s\": the directory has no file \"data\"",
                path);
        return kp_error_advise(err,
                               "give a perf.data, or the directory of `perf record --threads`");
    }
    if (!add_part(file, first, err) || !read_header(file, err))
        return false;
    if (!is_directory && file->features[KP_FEATURE_DIR_FORMAT].size == 0)
        return true;
    // Its header was given, and not the directory.
    const char *slash = strrchr(first, '/');
    KP_AUTO_FREE char *directory =
        slash ? kp_format("%.*s", (int)(slash - first), first) : kp_strdup(".");
    if (!add_directory(file, directory, err))
        return false;
    if (file->parts.count == 1 && file->features[KP_FEATURE_DIR_FORMAT].size > 0)
        kp_warn("\"%s\" is only the header of a recording in directory form\n"
                "  its samples are in data.0, data.1 and so on: copy the whole directory",
                first);
    return true;
}

static bool read_prologue(struct kp_perfdata *file, struct kp_error *err)
{
    struct kp_record_reader reader;
    kp_record_reader_open(&reader, file, &file->parts.items[0], 0);
    const struct kp_stored_record *record;
    enum kp_read read;
    do
        read = kp_record_reader_next(&reader, &record, err);
    while (read == KP_READ_RECORD && record->header.type != PERF_RECORD_SAMPLE &&
           record->header.type != KP_RECORD_AUXTRACE);
    file->has_samples = read == KP_READ_RECORD && record->header.type == PERF_RECORD_SAMPLE;
    kp_record_reader_close(&reader);
    kp_perfdata_settle_features(file);
    return read != KP_READ_FAILED;
}

struct kp_perfdata *kp_perfdata_open(const char *path, const char *symbols, struct kp_error *err)
{
    struct kp_perfdata *file = KP_NEW(struct kp_perfdata);
    file->references = 1;
    file->path = kp_strdup(path);
    file->form = "file";
    file->arch = KP_ARCH_HOST;
    file->modules = kp_modules_new_recorded();
    file->kernel = kp_modules_kernel(file->modules);
    if ((!symbols || kp_modules_search(file->modules, symbols, err)) &&
        open_parts(file, path, err) && read_prologue(file, err))
        return file;
    kp_perfdata_release(file);
    return NULL;
}

struct kp_perfdata *kp_perfdata_retain(struct kp_perfdata *file)
{
    file->references++;
    return file;
}

void kp_perfdata_release(struct kp_perfdata *file)
{
    if (!file || --file->references > 0)
        return;
    KP_VEC_EACH (part, &file->parts)
        kp_input_free(part->input);
    KP_VEC_EACH (event, &file->events) {
        free((*event)->name);
        free(*event);
    }
    for (size_t i = 0; i < KP_FEATURE_COUNT; i++)
        kp_buffer_free(&file->features[i]);
    for (struct kp_map_entry *entry = NULL; (entry = kp_map_next(&file->cgroups, entry));)
        free(entry->pointer);
    KP_VEC_FREE(&file->parts);
    KP_VEC_FREE(&file->events);
    kp_map_free(&file->events_by_id);
    kp_map_free(&file->cgroups);
    kp_perfdata_free_tracing(file);
    kp_buffer_free(&file->split);
    kp_buffer_free(&file->auxtrace_info);
    kp_buffer_free(&file->time_conv);
    kp_module_release(file->kernel);
    kp_modules_free(file->modules);
    free(file->path);
    free(file);
}
