#include "stack/sharing/sharing.h"

#include "base/map.h"
#include "stack/sharing/accesses.h"
#include "stack/sharing/tables.h"

enum {
    // With no other thread in sight, fewer than these are a thread that moved, or a handover.
    LEAST_LONE_TRANSFERS = 4,
    // A line has both kinds of sharing if the lesser has this much of the evidence.
    MIXED_PERCENT = 25,
};

struct evidence {
    double same, other; // accesses, shared out by whether the rivals were at the same offset
};

// What lies in the window.
struct presence {
    uint32_t accesses, writes;
};

struct thread {
    struct presence presence;
    uint64_t seen, wrote, read; // the latest line of each, from 1
};

// An access of the line at hand.
struct access {
    int64_t time;
    uint32_t thread, place; // a place is a thread at an offset
    uint16_t offset;
    uint8_t flags;
};

struct finder {
    struct kp_line_accesses in;
    const struct kp_sharing_options *options;
    struct kp_shared_lines out;
    KP_VEC(struct access) accesses;
    KP_VEC(struct thread) threads;
    KP_VEC(struct presence) places;
    struct presence *offsets, all;
    // These give numbers from 1. The last two start afresh with each line.
    struct kp_map thread_by_tid, line_by_pid, place_by_key, use_by_key;
};

static void empty_map(struct kp_map *map)
{
    if (map->capacity > 64)
        kp_map_free(map);
    else if (map->count)
        memset(map->entries, 0, map->capacity * sizeof *map->entries);
    map->count = 0;
}

static void add_sums(struct kp_line_sums *sums, uint8_t flags, int64_t latency)
{
    sums->stores += (flags & KP_ACCESS_STORE) != 0;
    sums->loads += !(flags & KP_ACCESS_STORE);
    sums->transfers += (flags & KP_ACCESS_TRANSFER) != 0;
    sums->cycles += latency;
}

// Whether this is the first time that `*latest` is marked for the line `serial`.
static bool mark(uint64_t *latest, size_t serial)
{
    bool is_first = *latest != serial;
    *latest = serial;
    return is_first;
}

static uint32_t add_thread(struct finder *finder, struct kp_shared_line *line, size_t serial,
                           uint32_t row)
{
    struct kp_map_entry *entry =
        kp_map_put(&finder->thread_by_tid, (uint64_t)kp_number_or_zero(finder->in.tids, row));
    if (!entry->number) {
        KP_VEC_PUSH(&finder->threads, (struct thread){0});
        entry->number = finder->threads.count;
    }
    struct thread *thread = &finder->threads.items[entry->number - 1];
    if (mark(&thread->seen, serial)) {
        line->threads++;
        line->pid = kp_number_or_zero(finder->in.pids, row);
        line->processes +=
            mark(&kp_map_put(&finder->line_by_pid, (uint64_t)line->pid)->number, serial);
    }
    if (finder->in.flags[row] & KP_ACCESS_STORE)
        line->writers += mark(&thread->wrote, serial);
    else
        line->readers += mark(&thread->read, serial);
    return (uint32_t)entry->number - 1;
}

static uint64_t instruction_of(const struct kp_column *ips, uint32_t row)
{
    return !ips                  ? 0
           : ips->packing.values ? (uint64_t)ips->packing.source->int32s[row]
                                 : ips->uint64s[row];
}

static void add_access(struct finder *finder, struct kp_shared_line *line, size_t serial,
                       uint32_t row)
{
    const struct kp_line_accesses *in = &finder->in;
    struct access access = {
        .time = kp_number_or_zero(in->times, row),
        .thread = add_thread(finder, line, serial, row),
        .offset = (uint16_t)(in->addresses->uint64s[row] % finder->options->line_size),
        .flags = in->flags[row]};
    uint64_t key = (uint64_t)access.thread << 16 | access.offset;
    struct kp_map_entry *entry = kp_map_put(&finder->place_by_key, key);
    if (!entry->number) {
        KP_VEC_PUSH(&finder->places, (struct presence){0});
        entry->number = finder->places.count;
    }
    access.place = (uint32_t)entry->number - 1;
    KP_VEC_PUSH(&finder->accesses, access);

    entry = kp_map_put(&finder->use_by_key,
                       kp_hash_add(kp_hash_u64(key), instruction_of(in->ips, row)));
    if (!entry->number) {
        KP_VEC_PUSH(&finder->out.uses, (struct kp_line_use){.row = row, .offset = access.offset});
        entry->number = finder->out.uses.count;
    }
    int64_t latency = kp_number_or_zero(in->latencies, row);
    add_sums(&finder->out.uses.items[entry->number - 1].sums, access.flags, latency);
    add_sums(&line->sums, access.flags, latency);
}

// `change` is 1 as an access enters the window, and -1 as it leaves.
static void count(struct finder *finder, const struct access *access, int change)
{
    struct presence *all[] = {&finder->all, &finder->offsets[access->offset],
                              &finder->threads.items[access->thread].presence,
                              &finder->places.items[access->place]};
    for (size_t i = 0; i < KP_COUNT(all); i++) {
        all[i]->accesses += (uint32_t)change;
        all[i]->writes += access->flags & KP_ACCESS_STORE ? (uint32_t)change : 0;
    }
}

static struct presence less(struct presence all, struct presence own)
{
    return (struct presence){all.accesses - own.accesses, all.writes - own.writes};
}

static void weigh(struct evidence *evidence, uint32_t same, uint32_t all)
{
    evidence->same += (double)same / all;
    evidence->other += (double)(all - same) / all;
}

static double total(struct evidence evidence)
{
    return evidence.same + evidence.other;
}

struct findings {
    struct evidence transfers; // against other threads' writes
    struct evidence accesses;  // the same, for all of them
    struct evidence unwritten; // transfers with no such write, against other threads' reads
    bool has_company, has_sourced_load;
};

static struct findings slide_window(struct finder *finder)
{
    struct findings found = {0};
    const struct access *oldest = finder->accesses.items, *next = oldest;
    const struct access *end = oldest + finder->accesses.count;
    for (const struct access *access = oldest; access < end; access++) {
        for (; next < end && next->time - access->time <= finder->options->window_ns; next++)
            count(finder, next, 1);
        for (; access->time - oldest->time > finder->options->window_ns; oldest++)
            count(finder, oldest, -1);
        struct presence rivals = less(finder->all, finder->threads.items[access->thread].presence);
        struct presence here =
            less(finder->offsets[access->offset], finder->places.items[access->place]);
        bool is_transfer = access->flags & KP_ACCESS_TRANSFER;
        if (rivals.writes)
            weigh(&found.accesses, here.writes, rivals.writes);
        if (is_transfer && rivals.writes)
            weigh(&found.transfers, here.writes, rivals.writes);
        else if (is_transfer && rivals.accesses)
            weigh(&found.unwritten, here.accesses, rivals.accesses);
        found.has_company |= rivals.accesses > 0;
        found.has_sourced_load |=
            (access->flags & KP_ACCESS_SOURCED) && (access->flags & KP_ACCESS_LOAD);
    }
    for (; oldest < end; oldest++)
        count(finder, oldest, -1);
    return found;
}

static void give_verdict(struct kp_shared_line *line, struct evidence evidence)
{
    line->false_percent = 100 * evidence.other / total(evidence);
    bool is_false = line->false_percent > 50;
    bool is_mixed = KP_MIN(line->false_percent, 100 - line->false_percent) >= MIXED_PERCENT;
    line->sharing = is_false ? "false" : "true";
    line->verdict = is_mixed   ? "true and false sharing"
                    : is_false ? "false sharing"
                               : "true sharing";
}

// Returns whether the line is to be listed.
static bool judge(struct kp_shared_line *line, struct findings found, bool readonly)
{
    double explained = total(found.transfers), unwritten = total(found.unwritten);
    // A few stray writes do not account for a multitude of transfers.
    if (explained > 0 && 100 * explained >= (double)line->sums.transfers) {
        give_verdict(line, found.transfers);
    } else if (unwritten > 0 && 100 * found.unwritten.same < MIXED_PERCENT * unwritten) {
        give_verdict(line, found.unwritten);
        line->verdict = "likely false sharing";
    } else if (unwritten > 0 || line->sums.transfers >= LEAST_LONE_TRANSFERS) {
        line->verdict = "writer not sampled";
    } else if (total(found.accesses) > 0 && found.has_sourced_load) {
        line->verdict = "no transfers seen";
    } else if (total(found.accesses) > 0) {
        give_verdict(line, found.accesses);
    } else if (readonly && found.has_company) {
        line->verdict = "read only";
    }
    return line->verdict;
}

static int compare_uses(const void *a, const void *b)
{
    const struct kp_line_use *first = a, *second = b;
    return first->offset != second->offset ? KP_COMPARE(first->offset, second->offset)
                                           : KP_COMPARE(first->row, second->row);
}

static void add_line(struct finder *finder, size_t serial, const uint32_t *rows, size_t row_count)
{
    uint64_t address = finder->in.addresses->uint64s[rows[0]];
    struct kp_shared_line line = {.address = address - address % finder->options->line_size,
                                  .first_use = (uint32_t)finder->out.uses.count};
    finder->accesses.count = finder->places.count = 0;
    empty_map(&finder->place_by_key);
    empty_map(&finder->use_by_key);
    for (size_t i = 0; i < row_count; i++)
        add_access(finder, &line, serial, rows[i]);
    line.use_count = (uint32_t)finder->out.uses.count - line.first_use;
    if (!judge(&line, slide_window(finder), finder->options->readonly)) {
        finder->out.uses.count = line.first_use;
        return;
    }
    qsort(&finder->out.uses.items[line.first_use], line.use_count, sizeof(struct kp_line_use),
          compare_uses);
    KP_VEC_PUSH(&finder->out.lines, line);
}

static int compare_lines(const void *a, const void *b)
{
    const struct kp_shared_line *first = a, *second = b;
    if (first->sums.transfers != second->sums.transfers)
        return KP_COMPARE(second->sums.transfers, first->sums.transfers);
    if (first->sums.cycles != second->sums.cycles)
        return KP_COMPARE(second->sums.cycles, first->sums.cycles);
    return first->address != second->address ? KP_COMPARE(first->address, second->address)
                                             : KP_COMPARE(first->first_use, second->first_use);
}

bool kp_sharing_find(struct kp_sharing *sharing, struct kp_table *rows,
                     const struct kp_sharing_options *options, struct kp_error *err)
{
    KP_AUTO_FREE struct presence *offsets = kp_alloc(options->line_size, sizeof *offsets);
    struct finder finder = {.options = options, .offsets = offsets};
    bool is_read = kp_line_accesses_read(&finder.in, rows, options, err);
    for (size_t i = 0, first = 0; i < finder.in.line_ends.count; i++) {
        add_line(&finder, i + 1, finder.in.rows + first, finder.in.line_ends.items[i] - first);
        first = finder.in.line_ends.items[i];
    }
    sharing->knows_sources = finder.out.knows_sources = finder.in.knows_sources;
    kp_line_accesses_free(&finder.in);
    KP_VEC_FREE(&finder.accesses);
    KP_VEC_FREE(&finder.threads);
    KP_VEC_FREE(&finder.places);
    kp_map_free(&finder.thread_by_tid);
    kp_map_free(&finder.line_by_pid);
    kp_map_free(&finder.place_by_key);
    kp_map_free(&finder.use_by_key);
    KP_VEC_SORT(&finder.out.lines, compare_lines);
    if (is_read) {
        sharing->uses = kp_shared_uses_table(&finder.out, rows);
        sharing->lines = kp_shared_lines_table(&finder.out, sharing->uses);
    }
    KP_VEC_FREE(&finder.out.lines);
    KP_VEC_FREE(&finder.out.uses);
    return is_read;
}
