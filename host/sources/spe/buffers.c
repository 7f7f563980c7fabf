#include "sources/spe/buffers.h"

#include "base/clock.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    RING_BYTES = 256 << 10,
    AUX_BYTES = 4 << 20,
    ALL_AUX_BYTES = 256 << 20,
    // Without privilege, all of a user's buffers on one CPU may have to fit into 516 KiB.
    MODEST_RING_BYTES = 32 << 10,
    MODEST_AUX_BYTES = 256 << 10,

    USUAL_RECORD_BYTES = 64,
    // A buffer that is overwritten may hold records of any age. Their threads are kept within this.
    MOST_SWITCHES = 1 << 18,
};

// The record of a switch is written a moment before the event stops.
#define SWITCHING_NS KP_NS_PER_MS

static const struct perf_event_attr LAYOUT = {
    .sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME,
    .sample_id_all = true,
};

// What ends each record in that layout.
struct sample_id {
    int32_t pid;
    int32_t tid;
    uint64_t time_ns;
};

// The switches, the breaks and the bytes follow it.
struct chunk_header {
    struct kp_spe_piece piece; // without its pointers
    struct kp_spe_clock clock;
};

static size_t page_size(void)
{
    return (size_t)sysconf(_SC_PAGESIZE);
}

static size_t aux_size(const struct kp_spe_buffers *buffers)
{
    size_t wanted = buffers->wanted_bytes;
    if (!wanted)
        wanted = KP_MIN(geteuid() == 0 ? AUX_BYTES : MODEST_AUX_BYTES,
                        ALL_AUX_BYTES / (size_t)kp_cpuset_count(buffers->cpus));
    size_t size = 2 * page_size();
    while (size < wanted)
        size *= 2;
    return size;
}

static bool map_aux(struct kp_spe_buffers *buffers, struct kp_spe_buffer *buffer, int fd,
                    struct perf_event_mmap_page *page, struct kp_error *err)
{
    int protection = PROT_READ | (buffers->overwrites ? 0 : PROT_WRITE);
    page->aux_offset = page_size() + buffers->rings.size;
    for (buffer->size = aux_size(buffers);; buffer->size /= 2) {
        page->aux_size = buffer->size;
        void *bytes = mmap(NULL, buffer->size, protection, MAP_SHARED, fd, (off_t)page->aux_offset);
        if (bytes != MAP_FAILED) {
            buffer->bytes = bytes;
            return true;
        }
        if (buffers->wanted_bytes || buffer->size == 2 * page_size())
            break;
    }
    kp_fail_errno(err, errno, "cannot lock %zu KiB for each CPU's SPE buffer", buffer->size / 1024);
    return kp_error_advise(err, "raise `ulimit -l` or kernel.perf_event_mlock_kb, close other "
                                "sources, or ask for a smaller `ring`");
}

bool kp_spe_buffers_connect(void *context, int fd, int cpu, struct kp_error *err)
{
    struct kp_spe_buffers *buffers = context;
    struct kp_rings *rings = &buffers->rings;
    KP_VEC_EACH (mapped, &rings->cpus) {
        if (*mapped == cpu)
            return kp_rings_connect(rings, fd, cpu, err);
    }
    rings->size = KP_MAX(geteuid() == 0 ? RING_BYTES : MODEST_RING_BYTES, page_size());
    buffers->flushed = kp_spe_moment_now();
    struct kp_spe_buffer buffer = {0};
    KP_CPUSET_EACH (other, buffers->cpus)
        buffer.queue += other < cpu;
    if (!kp_rings_map_from(rings, fd, cpu, err) ||
        !map_aux(buffers, &buffer, fd, rings->pages.items[rings->pages.count - 1], err))
        return false;
    KP_VEC_PUSH(&buffers->items, buffer);
    return true;
}

void kp_spe_buffers_unmap(struct kp_spe_buffers *buffers)
{
    KP_VEC_EACH (buffer, &buffers->items) {
        munmap(buffer->bytes, buffer->size);
        kp_spe_notes_free(&buffer->notes);
    }
    KP_VEC_FREE(&buffers->items);
    kp_rings_unmap(&buffers->rings);
}

static void take_notes(struct kp_spe_buffers *buffers, const struct kp_chunk *chunk)
{
    struct kp_spe_buffer *buffer = &buffers->items.items[chunk->queue];
    uint64_t before = buffers->troubles.truncations + buffers->troubles.lost_switches;
    for (size_t offset = 0; offset < chunk->size;) {
        const struct perf_event_header *record = (const void *)(chunk->bytes + offset);
        offset += record->size;
        const struct sample_id *id = (const struct sample_id *)(chunk->bytes + offset) - 1;
        kp_spe_notes_add(&buffer->notes, record,
                         (struct kp_spe_switch){id->time_ns, id->pid, id->tid}, &buffers->troubles);
        // The kernel logs ITRACE_START each time that it puts an SPE event on a CPU.
        if (record->type == PERF_RECORD_SWITCH || record->type == PERF_RECORD_SWITCH_CPU_WIDE)
            buffer->is_running = !(record->misc & PERF_RECORD_MISC_SWITCH_OUT);
        else if (record->type == PERF_RECORD_ITRACE_START || record->type == PERF_RECORD_LOST)
            buffer->is_running = true;
        const struct kp_aux_range *range = kp_aux_range_of(record);
        if (range && range->offset + range->size <= buffer->head)
            buffer->copied_ns = id->time_ns;
    }
    buffer->is_fresh = buffers->has_run = true;
    buffers->needs_restart |=
        buffers->troubles.truncations + buffers->troubles.lost_switches > before;
    const struct kp_spe_notes *notes = &buffer->notes;
    if (notes->switches.count > MOST_SWITCHES)
        kp_spe_notes_forget(&buffer->notes, notes->switches.items[MOST_SWITCHES / 2].time_ns);
}

static char *append(char *to, const void *bytes, size_t size)
{
    return size ? mempcpy(to, bytes, size) : to;
}

static struct kp_chunk *copy_out(const struct kp_spe_buffer *buffer, struct chunk_header header)
{
    const struct kp_spe_notes *notes = &buffer->notes;
    size_t switches = notes->switches.count * KP_VEC_ITEM_SIZE(&notes->switches);
    size_t breaks = notes->breaks.count * KP_VEC_ITEM_SIZE(&notes->breaks);
    header.piece.switch_count = notes->switches.count;
    header.piece.break_count = notes->breaks.count;
    size_t size = header.piece.size, start = header.piece.offset & (buffer->size - 1);
    size_t before_wrap = KP_MIN(size, buffer->size - start);

    struct kp_chunk *chunk = kp_chunk_new(buffer->queue, sizeof(header) + switches + breaks + size);
    char *to = append(chunk->bytes, &header, sizeof(header));
    to = append(to, notes->switches.items, switches);
    to = append(to, notes->breaks.items, breaks);
    to = append(to, buffer->bytes + start, before_wrap);
    append(to, buffer->bytes, size - before_wrap);
    return chunk;
}

struct kp_spe_piece kp_spe_chunk_piece(const struct kp_chunk *chunk)
{
    const struct chunk_header *header = (const void *)chunk->bytes;
    struct kp_spe_piece piece = header->piece;
    piece.clock = &header->clock;
    piece.switches = (const struct kp_spe_switch *)(header + 1);
    piece.breaks = (const uint64_t *)(piece.switches + piece.switch_count);
    piece.bytes = (const uint8_t *)(piece.breaks + piece.break_count);
    return piece;
}

static void drain_aux(struct kp_spe_buffers *buffers, size_t index, struct kp_spe_moment now,
                      size_t room, struct kp_chunks *out)
{
    struct kp_spe_buffer *buffer = &buffers->items.items[index];
    struct perf_event_mmap_page *page = buffers->rings.pages.items[index];
    struct chunk_header header = {
        .piece = {.offset = page->aux_tail, .size = buffer->head - page->aux_tail, .owner = -1},
        .clock = kp_spe_clock_between(buffers->flushed, now),
    };
    header.piece.latest_ns = now.ns;
    if (buffers->overwrites) {
        header.piece.offset = buffer->head;
        header.piece.size = buffer->is_fresh ? buffer->size : 0;
        header.piece.starts_snapshot = true;
    }
    buffer->is_fresh = false;
    if (header.piece.size > 0 && out->bytes < room)
        kp_chunks_push(out, copy_out(buffer, header));
    else
        buffers->troubles.dropped += header.piece.size / USUAL_RECORD_BYTES;

    if (!buffers->overwrites) {
        __atomic_store_n(&page->aux_tail, buffer->head, __ATOMIC_SEQ_CST);
        // An event that finds no room as it starts is disabled without a word.
        uint64_t used = __atomic_load_n(&page->aux_head, __ATOMIC_SEQ_CST) - header.piece.offset;
        if (used + USUAL_RECORD_BYTES > buffer->size)
            buffers->needs_restart = true;
    }
    size_t passed = 0;
    KP_VEC_EACH (offset, &buffer->notes.breaks)
        passed += *offset <= buffer->head;
    if (passed > 0)
        KP_VEC_SPLICE(&buffer->notes.breaks, 0, passed, 0);
}

void kp_spe_buffers_drain(struct kp_spe_buffers *buffers, const struct kp_spe_moment *flushed,
                          size_t room, struct kp_chunks *out)
{
    // The heads come first, so that the rings then hold all there is to say of the bytes.
    for (size_t i = 0; i < buffers->items.count; i++)
        buffers->items.items[i].head =
            __atomic_load_n(&buffers->rings.pages.items[i]->aux_head, __ATOMIC_ACQUIRE);
    struct kp_spe_moment now = kp_spe_moment_now();
    struct kp_chunks records = {0};
    kp_rings_drain(&buffers->rings, &LAYOUT, SIZE_MAX, &records);
    for (const struct kp_chunk *chunk = records.first; chunk; chunk = chunk->next)
        take_notes(buffers, chunk);
    kp_chunks_free(&records);
    if (buffers->overwrites && !flushed)
        return;

    for (size_t i = 0; i < buffers->items.count; i++) {
        struct kp_spe_buffer *buffer = &buffers->items.items[i];
        drain_aux(buffers, i, now, room, out);
        kp_spe_notes_forget(&buffer->notes, flushed ? flushed->ns : buffer->copied_ns);
    }
    if (flushed)
        buffers->flushed = *flushed;
}

struct kp_cpuset kp_spe_buffers_claim_running(struct kp_spe_buffers *buffers, uint64_t time_ns)
{
    struct kp_cpuset cpus = {0};
    for (size_t i = 0; i < buffers->items.count; i++) {
        struct kp_spe_buffer *buffer = &buffers->items.items[i];
        if (buffer->is_running || buffer->notes.last_ns + SWITCHING_NS > time_ns)
            kp_cpuset_add(&cpus, buffers->rings.cpus.items[i]);
        buffer->is_running = false;
    }
    return cpus;
}
