// The layout is: header, ids, attrs, records, sections. Sections must follow the records at once,
// so each commit's records overwrite the sections of the one before. Those few bytes are held
// back until all the rest is written, and the header disowns the old sections first.
#include "formats/perfdata/writer.h"

#include "base/map.h"
#include "base/sysfs.h"

#include <errno.h>
#include <unistd.h>

// perf refuses an attr that is larger than its own, so this is the least that has all we use.
#define ATTR_BYTES PERF_ATTR_SIZE_VER5
#define ENTRY_BYTES (ATTR_BYTES + sizeof(struct kp_perfdata_section))
#define FLUSH_BYTES (1 << 20)
#define TEXT_ALIGNMENT 64
#define FIRST_ID 1

struct event {
    char *name;
    struct perf_event_attr attr;
};

struct kp_writer {
    int fd;
    char *path;
    int errnum; // of the first write that failed
    size_t most_events;
    KP_VEC(struct event) events;
    struct kp_buffer features[KP_FEATURE_COUNT];
    struct kp_map build_ids; // by path

    struct kp_perfdata_header header; // as last committed
    uint64_t committed_end;           // of its sections
    struct kp_buffer held;            // what is to replace those
    uint64_t flushed;                 // where `pending` belongs
    struct kp_buffer pending;
};

void kp_append_padded(struct kp_buffer *buffer, const void *bytes, size_t size, size_t alignment)
{
    static const char ZEROS[TEXT_ALIGNMENT];
    kp_buffer_append(buffer, bytes, size);
    kp_buffer_append(buffer, ZEROS, -size % alignment);
}

void kp_append_sized_text(struct kp_buffer *buffer, const char *text)
{
    size_t size = strlen(text) + 1;
    KP_APPEND(buffer, uint32_t, (uint32_t)(size + -size % TEXT_ALIGNMENT));
    kp_append_padded(buffer, text, size, TEXT_ALIGNMENT);
}

struct kp_writer *kp_writer_new(int fd, const char *path, size_t most_events)
{
    struct kp_writer *writer = KP_NEW(struct kp_writer);
    writer->fd = fd;
    writer->path = kp_strdup(path);
    writer->most_events = KP_MAX(most_events, 1);
    struct kp_perfdata_header *header = &writer->header;
    memcpy(header->magic, KP_PERFDATA_MAGIC, sizeof(header->magic));
    header->size = sizeof(*header);
    header->attr_size = ENTRY_BYTES;
    header->attrs.offset = sizeof(*header) + writer->most_events * sizeof(uint64_t);
    header->data.offset = header->attrs.offset + writer->most_events * ENTRY_BYTES;
    writer->flushed = header->data.offset;
    return writer;
}

void kp_writer_free(struct kp_writer *writer)
{
    KP_VEC_EACH (event, &writer->events)
        free(event->name);
    KP_VEC_FREE(&writer->events);
    for (size_t i = 0; i < KP_FEATURE_COUNT; i++)
        kp_buffer_free(&writer->features[i]);
    kp_map_free(&writer->build_ids);
    kp_buffer_free(&writer->held);
    kp_buffer_free(&writer->pending);
    kp_fd_close(&writer->fd);
    free(writer->path);
    free(writer);
}

static struct perf_event_attr completed(struct perf_event_attr attr)
{
    attr.size = ATTR_BYTES;
    attr.sample_type |= KP_WRITER_SAMPLE_TYPE;
    attr.sample_id_all = attr.build_id = true;
    return attr;
}

uint64_t kp_writer_event(struct kp_writer *writer, const char *name,
                         const struct perf_event_attr *attr, struct kp_error *err)
{
    struct perf_event_attr whole = completed(*attr);
    KP_VEC_EACH (event, &writer->events) {
        if (strcmp(event->name, name) == 0 && memcmp(&event->attr, &whole, ATTR_BYTES) == 0)
            return FIRST_ID + (uint64_t)(event - writer->events.items);
    }
    return kp_writer_add_event(writer, name, attr, err);
}

uint64_t kp_writer_add_event(struct kp_writer *writer, const char *name,
                             const struct perf_event_attr *attr, struct kp_error *err)
{
    if (writer->events.count == writer->most_events) {
        kp_fail(err, KP_ERROR_UNSUPPORTED, "cannot save \"%s\": it has room for %zu events",
                writer->path, writer->most_events);
        kp_error_advise(err, "use a .db, which has no such limit");
        return 0;
    }
    KP_VEC_PUSH(&writer->events, (struct event){kp_strdup(name), completed(*attr)});
    return FIRST_ID + writer->events.count - 1;
}

static void write_at(struct kp_writer *writer, uint64_t offset, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size && !writer->errnum;) {
        ssize_t written =
            pwrite(writer->fd, (const char *)bytes + done, size - done, (off_t)(offset + done));
        if (written >= 0)
            done += (size_t)written;
        else if (errno != EINTR)
            writer->errnum = errno;
    }
}

static void flush(struct kp_writer *writer)
{
    struct kp_buffer *pending = &writer->pending;
    uint64_t overlap = writer->committed_end - KP_MIN(writer->flushed, writer->committed_end);
    size_t held = KP_MIN(overlap, pending->size);
    kp_buffer_append(&writer->held, pending->bytes, held);
    write_at(writer, writer->flushed + held, pending->bytes + held, pending->size - held);
    writer->flushed += pending->size;
    pending->size = 0;
}

void kp_writer_bytes(struct kp_writer *writer, const void *bytes, size_t size)
{
    kp_buffer_append(&writer->pending, bytes, size);
    if (writer->pending.size >= FLUSH_BYTES)
        flush(writer);
}

void kp_writer_record(struct kp_writer *writer, uint32_t type, uint16_t misc, struct kp_bytes body,
                      const struct kp_stamp *stamp)
{
    uint64_t sample_id[4] = {0};
    if (stamp) {
        sample_id[0] = kp_stamp_task(stamp);
        sample_id[1] = stamp->time_ns;
        sample_id[2] = (uint32_t)stamp->cpu;
        sample_id[3] = FIRST_ID;
    }
    size_t id_size = stamp ? sizeof(sample_id) : 0;
    size_t size = sizeof(struct perf_event_header) + body.size + -body.size % 8 + id_size;
    KP_APPEND(&writer->pending, struct perf_event_header, type, misc, (uint16_t)size);
    kp_append_padded(&writer->pending, body.data, body.size, sizeof(uint64_t));
    kp_writer_bytes(writer, sample_id, id_size);
}

uint64_t kp_writer_offset(const struct kp_writer *writer)
{
    return writer->flushed + writer->pending.size;
}

void kp_writer_feature(struct kp_writer *writer, enum kp_feature feature, struct kp_bytes bytes)
{
    writer->features[feature].size = 0;
    kp_buffer_append(&writer->features[feature], bytes.data, bytes.size);
}

void kp_writer_feature_text(struct kp_writer *writer, enum kp_feature feature, const char *text)
{
    writer->features[feature].size = 0;
    kp_append_sized_text(&writer->features[feature], text);
}

void kp_writer_span(struct kp_writer *writer, uint64_t first_ns, uint64_t last_ns)
{
    const struct kp_buffer *stored = &writer->features[KP_FEATURE_SAMPLE_TIME];
    uint64_t span[2] = {first_ns, last_ns};
    if (stored->size == sizeof(span))
        memcpy(span, stored->bytes, sizeof(span));
    span[0] = KP_MIN(span[0], first_ns);
    span[1] = KP_MAX(span[1], last_ns);
    kp_writer_feature(writer, KP_FEATURE_SAMPLE_TIME, (struct kp_bytes){span, sizeof(span)});
}

void kp_writer_build_id(struct kp_writer *writer, const char *path, const uint8_t *id, size_t size,
                        bool in_kernel)
{
    size_t path_size = strlen(path) + 1;
    if (kp_map_put(&writer->build_ids, kp_hash_bytes(path, path_size))->number++ > 0)
        return;
    uint8_t field[24] = {[KP_PERFDATA_BUILD_ID_BYTES] = (uint8_t)size};
    memcpy(field, id, size);
    uint16_t mode = in_kernel ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER;
    size_t record_size = sizeof(struct perf_event_header) + sizeof(int32_t) + sizeof(field) +
                         path_size + -path_size % TEXT_ALIGNMENT;
    struct kp_buffer *section = &writer->features[KP_FEATURE_BUILD_ID];
    KP_APPEND(section, struct perf_event_header, KP_RECORD_BUILD_ID, mode | KP_MISC_BUILD_ID_SIZE,
              (uint16_t)record_size);
    KP_APPEND(section, int32_t, -1); // the host, and no guest
    kp_buffer_append(section, field, sizeof(field));
    kp_append_padded(section, path, path_size, TEXT_ALIGNMENT);
}

// perf reads no file without an event, so one stands in until the first is added.
static size_t write_events(struct kp_writer *writer)
{
    struct event stand_in = {"dummy", completed((struct perf_event_attr){
                                          .type = PERF_TYPE_SOFTWARE,
                                          .config = PERF_COUNT_SW_DUMMY,
                                          .sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_PERIOD})};
    size_t count = KP_MAX(writer->events.count, 1);
    KP_AUTO_BUFFER struct kp_buffer ids = {0};
    KP_AUTO_BUFFER struct kp_buffer entries = {0};
    struct kp_buffer *names = &writer->features[KP_FEATURE_EVENT_DESC];
    names->size = 0;
    KP_APPEND(names, uint32_t[2], (uint32_t)count, ATTR_BYTES);
    for (size_t i = 0; i < count; i++) {
        const struct event *event = writer->events.count ? &writer->events.items[i] : &stand_in;
        kp_buffer_append(&entries, &event->attr, ATTR_BYTES);
        KP_APPEND(&entries, struct kp_perfdata_section, sizeof(writer->header) + ids.size,
                  sizeof(uint64_t));
        KP_APPEND(&ids, uint64_t, FIRST_ID + i);
        kp_buffer_append(names, &event->attr, ATTR_BYTES);
        KP_APPEND(names, uint32_t, 1);
        kp_append_sized_text(names, event->name);
        KP_APPEND(names, uint64_t, FIRST_ID + i);
    }
    write_at(writer, sizeof(writer->header), ids.bytes, ids.size);
    write_at(writer, writer->header.attrs.offset, entries.bytes, entries.size);
    return entries.size;
}

static void append_sections(struct kp_writer *writer, struct kp_perfdata_header *header)
{
    uint64_t offset = kp_writer_offset(writer);
    for (size_t i = 0; i < KP_FEATURE_COUNT; i++)
        offset += writer->features[i].size ? sizeof(struct kp_perfdata_section) : 0;
    for (size_t i = 0; i < KP_FEATURE_COUNT; i++) {
        size_t size = writer->features[i].size;
        if (size == 0)
            continue;
        header->features[i / 64] |= UINT64_C(1) << i % 64;
        KP_APPEND(&writer->pending, struct kp_perfdata_section, offset, size);
        offset += size;
    }
    for (size_t i = 0; i < KP_FEATURE_COUNT; i++)
        kp_buffer_append(&writer->pending, writer->features[i].bytes, writer->features[i].size);
}

bool kp_writer_commit(struct kp_writer *writer, struct kp_error *err)
{
    kp_writer_record(writer, KP_RECORD_FINISHED_ROUND, 0, (struct kp_bytes){0}, NULL);
    struct kp_perfdata_header old = writer->header, *header = &writer->header;
    memset(old.features, 0, sizeof(old.features));
    *header = old;
    header->attrs.size = write_events(writer);
    header->data.size = kp_writer_offset(writer) - header->data.offset;
    append_sections(writer, header);
    flush(writer);

    write_at(writer, 0, &old, sizeof(old));
    write_at(writer, old.data.offset + old.data.size, writer->held.bytes, writer->held.size);
    write_at(writer, 0, header, sizeof(*header));
    writer->held.size = 0;
    writer->committed_end = writer->flushed;
    writer->flushed = header->data.offset + header->data.size;
    if (!writer->errnum)
        return true;
    kp_fail_errno(err, writer->errnum, "cannot save \"%s\"", writer->path);
    return kp_error_advise(err, "make room or save it elsewhere");
}
