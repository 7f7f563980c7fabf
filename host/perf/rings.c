#include "perf/rings.h"

#include "base/sysfs.h"
#include "perf/open.h"
#include "perf/parse.h"
#include "perf/ring_reader.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

static size_t page_size(void)
{
    return (size_t)sysconf(_SC_PAGESIZE);
}

static size_t whole_pages(size_t bytes)
{
    size_t size = page_size();
    while (size < bytes)
        size *= 2;
    return size;
}

// `owner` is -1 for the idle event itself.
static bool map_one(struct kp_rings *rings, int owner, int cpu, bool eager, struct kp_error *err)
{
    struct perf_event_attr attr = {
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_DUMMY,
        .disabled = true,
        .exclude_kernel = true,
        .use_clockid = true,
        .clockid = KP_RING_CLOCK,
        .watermark = true,
        .wakeup_watermark = eager ? 1 : (uint32_t)(rings->size / 4),
    };
    struct kp_perf_site site = {.tid = 0, .cpu = cpu, .cgroup_fd = -1};
    int fd = kp_perf_open(&attr, site, -1);
    if (fd < 0) {
        kp_perf_explain(err, errno, "make a buffer for samples", NULL, &attr, site);
        err->errnum = 0;
        return false;
    }
    KP_VEC_PUSH(&rings->fds, fd);
    KP_VEC_PUSH(&rings->cpus, cpu);

    void *page = mmap(NULL, page_size() + rings->size, PROT_READ | PROT_WRITE, MAP_SHARED,
                      owner < 0 ? fd : owner, 0);
    if (page == MAP_FAILED) {
        kp_fail_errno(err, errno, "cannot lock %zu KiB for each CPU's buffer", rings->size / 1024);
        return kp_error_advise(err, "raise `ulimit -l` or kernel.perf_event_mlock_kb, close other "
                                    "sources, or ask for a smaller `ring`");
    }
    KP_VEC_PUSH(&rings->pages, page);
    if (!rings->scratch)
        rings->scratch = kp_realloc(NULL, UINT16_MAX, 1);
    return true;
}

static bool redirect(int fd, int to, struct kp_error *err)
{
    return ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, to) == 0 || errno == ENODEV || errno == ESRCH ||
           kp_fail_errno(err, errno, "cannot connect an event to its buffer");
}

bool kp_rings_map_from(struct kp_rings *rings, int owner, int cpu, struct kp_error *err)
{
    return map_one(rings, owner, cpu, false, err) &&
           redirect(rings->fds.items[rings->fds.count - 1], owner, err);
}

bool kp_rings_connect(const struct kp_rings *rings, int fd, int cpu, struct kp_error *err)
{
    size_t index = 0;
    while (rings->cpus.items[index] != cpu)
        index++;
    return redirect(fd, rings->fds.items[index], err);
}

static bool map_all(struct kp_rings *rings, const struct kp_cpuset *cpus, bool eager,
                    struct kp_error *err)
{
    KP_CPUSET_EACH (cpu, cpus) {
        if (!map_one(rings, -1, cpu, eager, err)) {
            kp_rings_unmap(rings);
            return false;
        }
    }
    return true;
}

bool kp_rings_map(struct kp_rings *rings, const struct kp_cpuset *cpus, struct kp_ring_sizes sizes,
                  struct kp_error *err)
{
    struct kp_error attempt;
    for (size_t size = whole_pages(sizes.wanted);; size /= 2) {
        rings->size = size;
        if (map_all(rings, cpus, sizes.eager, &attempt))
            return true;
        bool too_large = attempt.errnum == EPERM || attempt.errnum == ENOMEM;
        if (!too_large || size <= whole_pages(sizes.least))
            break;
    }
    *err = attempt;
    return false;
}

void kp_rings_unmap(struct kp_rings *rings)
{
    KP_VEC_EACH (page, &rings->pages)
        munmap(*page, page_size() + rings->size);
    KP_VEC_EACH (fd, &rings->fds)
        kp_fd_close(fd);
    KP_VEC_FREE(&rings->pages);
    KP_VEC_FREE(&rings->fds);
    KP_VEC_FREE(&rings->cpus);
    KP_VEC_FREE(&rings->gaps);
    free(rings->scratch);
    rings->scratch = NULL;
}

static struct kp_ring_gap gap_in(struct kp_rings *rings, const struct perf_event_header *record,
                                 const struct perf_event_attr *attr)
{
    struct kp_sample sample;
    if (record->type != PERF_RECORD_SAMPLE || !(attr->sample_type & PERF_SAMPLE_STACK_USER) ||
        !kp_parse_sample(attr, record, &sample) || sample.dump_capacity == 0)
        return (struct kp_ring_gap){0};
    size_t used = kp_dump_needed(&rings->trimmer, &sample);
    size_t kept = KP_MAX((used + 7) / 8 * 8, 8);
    size_t dump = (size_t)((const char *)sample.dump.data - (const char *)record);
    return (struct kp_ring_gap){dump, kept, used, sample.dump_capacity - kept};
}

// Returns the size of the copy.
static size_t copy_record(char *to, const struct perf_event_header *record, struct kp_ring_gap gap)
{
    size_t before = gap.size ? gap.dump + gap.kept : record->size;
    size_t size = record->size - gap.size;
    memcpy(to, record, before);
    if (gap.size) {
        memcpy(to + before, (const char *)record + before + gap.size, size - before);
        memcpy(to + gap.dump - sizeof(uint64_t), &(uint64_t){gap.kept}, sizeof(uint64_t));
        memcpy(to + before, &(uint64_t){gap.used}, sizeof(uint64_t));
        ((struct perf_event_header *)to)->size = (uint16_t)size;
    }
    return size;
}

// Samples with stack dumps are all about one size and each on pages of its own, so the hardware
// does not see them coming. This fetches the ends of the one that probably comes next.
static void expect_record(const struct kp_ring_reader *reader, size_t size)
{
    enum {
        LINE = 64,
        FIELDS = 6 * LINE
    };
    for (size_t at = 0; at < FIELDS; at += LINE)
        __builtin_prefetch(kp_ring_reader_peek(reader, at));
    __builtin_prefetch(kp_ring_reader_peek(reader, size - 1));
    __builtin_prefetch(kp_ring_reader_peek(reader, size - 1 + LINE));
}

static void drain_one(struct kp_rings *rings, uint32_t queue, const struct perf_event_attr *attr,
                      size_t room, struct kp_chunks *out)
{
    struct kp_ring_reader reader =
        kp_ring_reader_begin(rings->pages.items[queue], rings->scratch, UINT16_MAX);
    if (reader.head - reader.position + KP_MIN(rings->size / 2, UINT16_MAX) > rings->size)
        rings->crowded = true;

    // The first pass finds how much there is, up to the last record that there is room for.
    rings->gaps.count = 0;
    size_t size = 0;
    bool has_room = true;
    struct kp_ring_reader first = reader;
    for (const struct perf_event_header *record; (record = kp_ring_reader_next(&first));) {
        if (attr->sample_stack_user)
            expect_record(&first, record->size);
        struct kp_ring_gap gap = gap_in(rings, record, attr);
        size_t copy_size = record->size - gap.size;
        has_room = has_room && size + copy_size <= room;
        if (has_room) {
            KP_VEC_PUSH(&rings->gaps, gap);
            size += copy_size;
        } else if (record->type == PERF_RECORD_SAMPLE) {
            rings->dropped++;
        }
        if (record->type == PERF_RECORD_LOST)
            rings->reported_lost += kp_parse_lost(record);
    }

    if (size > 0) {
        struct kp_chunk *chunk = kp_chunk_new(queue, size);
        chunk->has_dumps = attr->sample_stack_user > 0;
        char *to = chunk->bytes;
        KP_VEC_EACH (gap, &rings->gaps)
            to += copy_record(to, kp_ring_reader_next(&reader), *gap);
        kp_chunks_push(out, chunk);
    }
    kp_ring_reader_end(&reader);
}

void kp_rings_drain(struct kp_rings *rings, const struct perf_event_attr *attr, size_t room,
                    struct kp_chunks *out)
{
    for (uint32_t queue = 0; queue < rings->pages.count; queue++)
        drain_one(rings, queue, attr, room - KP_MIN(out->bytes, room), out);
}
