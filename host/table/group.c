// Rows are grouped in one pass. Each part of them numbers its own groups a block at a time, and
// adds the block to its reductions at once, so that no row's group need be kept. The first part's
// numbers then become the common ones, and the other parts' groups are merged into those.
//
// That suits neither very many hashed groups, nor many groups in each of the many parts that a
// rounding reduction needs. The pass then gives up early, and the rows' groups are listed first.
#include "table/group.h"
#include "table/numbering.h"
#include "table/packed.h"
#include "table/partition.h"

#include <stdatomic.h>

// Up to this many hashed groups are few. So are more that mostly repeat, up to the second number
// for all parts.
#define FEW_GROUPS (1 << 17)
#define MOST_REPEATING_GROUPS (1 << 21)

// Where there are more parts than threads, merging their groups must stay a small share of the
// work.
#define LEAST_ROWS_A_GROUP 16

// More states than fit in this are fetched a block ahead of their use.
#define CACHED_BYTES (1 << 20)

// What one part has found.
struct tally {
    struct kp_numbering numbering;
    char **states; // of each reduction
    size_t state_count, state_capacity;
    uint32_t *common; // the number of each of its groups, once they are merged
};

struct pass {
    const kp_key_list *keys;
    const struct kp_reduction *reductions;
    size_t reduction_count;
    struct kp_groups *groups;
    struct kp_column **results;

    size_t parts;
    bool rounds;
    struct tally tallies[KP_MAX_PARTS];
    atomic_bool gives_up;
    atomic_size_t crowded_key; // or SIZE_MAX
};

// Gives each new group its states.
static void add_states(const struct pass *pass, struct tally *tally)
{
    size_t known = tally->state_count, count = tally->numbering.first_rows.count;
    bool grows = count > tally->state_capacity;
    if (grows)
        tally->state_capacity = KP_MIN(KP_ROOM_GROWTH * count, pass->groups->rows);
    for (size_t i = 0; count > known && i < pass->reduction_count; i++) {
        size_t size = pass->reductions[i].reducer->state_size;
        if (grows)
            tally->states[i] = kp_move_dense(tally->states[i], known,
                                             tally->state_capacity + KP_PADDING_STATES, size);
        memset(tally->states[i] + known * size, 0, (count - known) * size);
    }
    tally->state_count = count;
}

static void add_block(const struct pass *pass, const struct tally *tally, struct kp_part block,
                      const uint32_t *groups)
{
    for (size_t i = 0; i < pass->reduction_count; i++) {
        const struct kp_reduction *reduction = &pass->reductions[i];
        size_t size = reduction->reducer->state_size;
        for (size_t at = 0;
             tally->state_count * size > CACHED_BYTES && at < block.end - block.first; at++)
            __builtin_prefetch(tally->states[i] + groups[at] * size, 1);
        reduction->reducer->add(reduction, block, groups, tally->states[i]);
    }
}

static void check_crowding(struct pass *pass, const struct kp_numbering *numbering,
                           struct kp_part part, size_t rows_seen)
{
    size_t repeating = KP_MIN(MOST_REPEATING_GROUPS / pass->parts, rows_seen / 4 * 3);
    size_t key = kp_numbering_crowded_key(numbering, KP_MAX(FEW_GROUPS, repeating));
    if (key != SIZE_MAX)
        pass->crowded_key = key;
    if (key != SIZE_MAX ||
        (pass->rounds && pass->parts > 2 &&
         numbering->first_rows.count > (part.end - part.first) / LEAST_ROWS_A_GROUP))
        pass->gives_up = true;
}

static void tally_part(void *context, struct kp_part part)
{
    struct pass *pass = context;
    struct tally tally = {.states = kp_alloc(pass->reduction_count, sizeof(char *))};
    kp_numbering_init(&tally.numbering, pass->keys, part.end - part.first);
    uint32_t *of_row = pass->keys->count ? pass->groups->of_row : NULL;
    for (size_t first = part.first; first < part.end && !pass->gives_up; first += KP_BLOCK_ROWS) {
        uint32_t unlisted[KP_BLOCK_ROWS], *groups = of_row ? of_row + first : unlisted;
        struct kp_part block = {part.index, first, first + kp_block_size(part, first)};
        kp_numbering_add(&tally.numbering, (struct kp_row_block){NULL, first, block.end - first},
                         groups);
        add_states(pass, &tally);
        add_block(pass, &tally, block, groups);
        check_crowding(pass, &tally.numbering, part, block.end - part.first);
    }
    if (part.index > 0)
        kp_numbering_end(&tally.numbering);
    pass->tallies[part.index] = tally;
}

struct merging {
    const struct pass *pass;
    const struct tally *all, *later;
};

static void merge_states(void *context, struct kp_part groups)
{
    const struct merging *merging = context;
    const uint32_t *common = merging->later->common;
    for (size_t i = 0; i < merging->pass->reduction_count; i++) {
        const struct kp_reduction *reduction = &merging->pass->reductions[i];
        const size_t size = reduction->reducer->state_size;
        char *states = merging->all->states[i], *later = merging->later->states[i];
        for (size_t group = groups.first; group < groups.end; group++)
            reduction->reducer->merge(reduction, states + common[group] * size,
                                      later + group * size);
    }
}

// A group's first row stands for it.
static void merge_tally(const struct pass *pass, struct tally *all, struct tally *later)
{
    const kp_row_list *firsts = &later->numbering.first_rows;
    later->common = kp_realloc_dense(NULL, firsts->count, sizeof(*later->common));
    bool is_last = later == &pass->tallies[pass->parts - 1];
    kp_numbering_merge(&all->numbering, firsts, is_last, later->common);
    add_states(pass, all);
    kp_parts_run(firsts->count, kp_parts_for_threads(firsts->count, 0), merge_states,
                 &(struct merging){pass, all, later});
}

static void renumber_part(void *context, struct kp_part part)
{
    const struct pass *pass = context;
    const uint32_t *common = pass->tallies[part.index].common;
    uint32_t *of_row = pass->groups->of_row;
    for (size_t row = part.first; common && row < part.end; row++)
        of_row[row] = common[of_row[row]];
}

static void merge_tallies(struct pass *pass)
{
    struct tally *all = pass->tallies;
    struct kp_groups *groups = pass->groups;
    for (size_t part = 1; part < pass->parts; part++)
        merge_tally(pass, all, &pass->tallies[part]);
    kp_numbering_end(&all->numbering);
    groups->first_rows = all->numbering.first_rows;
    all->numbering.first_rows = (kp_row_list){0};
    if (groups->of_row && groups->first_rows.count > 1)
        kp_parts_run(groups->rows, pass->parts, renumber_part, pass);
    for (size_t i = 0; i < pass->reduction_count; i++) {
        const struct kp_reduction *reduction = &pass->reductions[i];
        pass->results[i] = reduction->reducer->finish(reduction, all->states[i], all->state_count);
        all->states[i] = NULL;
    }
}

static void free_tally(struct tally *tally, size_t reduction_count)
{
    kp_numbering_end(&tally->numbering);
    KP_VEC_FREE(&tally->numbering.first_rows);
    for (size_t i = 0; i < reduction_count; i++)
        free(tally->states[i]);
    free(tally->states);
    free(tally->common);
}

// Each part needs an array at least this long.
static size_t widest_steps(const kp_key_list *keys)
{
    size_t steps = 0;
    KP_VEC_EACH (key, keys)
        steps = KP_MAX(steps, key->steps);
    return steps;
}

// False if it gave up. With a rounding reduction, that does not depend on the number of threads.
static bool run_pass(struct pass *pass)
{
    size_t rows = pass->groups->rows, steps = widest_steps(pass->keys);
    for (size_t i = 0; i < pass->reduction_count; i++)
        pass->rounds |= pass->reductions[i].rounds;
    pass->parts =
        pass->rounds ? kp_parts_count(rows, steps) : kp_parts_for_threads(rows, steps / 4);
    pass->crowded_key = SIZE_MAX;
    kp_parts_run(rows, pass->parts, tally_part, pass);
    if (!pass->gives_up)
        merge_tallies(pass);
    for (size_t part = 0; part < pass->parts; part++)
        free_tally(&pass->tallies[part], pass->reduction_count);
    return !pass->gives_up;
}

// Sets `of_row` and `first_rows`. `crowded` is the position of a key that is known to be so, or
// SIZE_MAX. Such a key, with those before it, is replaced by the slots that partitioning gives.
static void list_groups(struct kp_groups *groups, kp_key_list keys, size_t crowded)
{
    size_t rows = groups->rows;
    KP_AUTO_FREE uint32_t *slots = NULL;
    if (crowded < keys.count) {
        slots = kp_alloc_dense(rows, sizeof(*slots));
        struct kp_groups outer = {.rows = rows, .of_row = slots};
        if (crowded > 0)
            list_groups(&outer, (kp_key_list){keys.items, .count = crowded}, SIZE_MAX);
        KP_VEC_FREE(&outer.first_rows);
        size_t count = kp_partition_into_slots(&keys.items[crowded], crowded > 0, slots, rows);
        keys = (kp_key_list){keys.items + crowded, .count = keys.count - crowded};
        keys.items[0] = kp_key_of_numbers(slots, NULL, count);
    }
    struct pass pass = {&keys, .groups = groups};
    if (!run_pass(&pass))
        list_groups(groups, keys, pass.crowded_key);
}

// `groups` has no `first_rows` yet. It uses the keys up.
static void group(struct kp_groups *groups, kp_key_list *keys, struct kp_grouping_job job,
                  struct kp_column **results)
{
    struct pass pass = {keys,   job.reductions, job.reduction_count,
                        groups, results,        .crowded_key = SIZE_MAX};
    if (groups->rows == 0 || !run_pass(&pass)) {
        if (!groups->of_row)
            groups->of_row = kp_alloc_dense(groups->rows, sizeof(*groups->of_row));
        if (groups->rows > 0)
            list_groups(groups, *keys, pass.crowded_key);
        else if (job.key_count == 0)
            KP_VEC_PUSH(&groups->first_rows, KP_NO_ROW);
        for (size_t i = 0; i < job.reduction_count; i++)
            results[i] = kp_groups_reduce(groups, job.reductions[i]);
    }
    KP_VEC_FREE(keys);
}

static bool share_codes(const struct kp_column *a, const struct kp_column *b)
{
    return a->packing.values && b->packing.values && a->packing.source == b->packing.source &&
           a->packing.values->count == b->packing.values->count;
}

// Columns that share their codes make one key: the groups of the few values that the codes stand
// for. Those are kept in `of_values`, at the position of the first of the columns.
static void add_keys(kp_key_list *keys, struct kp_grouping_job job, struct kp_groups *of_values)
{
    KP_AUTO_FREE struct kp_column **values = kp_alloc(job.key_count, sizeof(struct kp_column *));
    KP_AUTO_FREE bool *is_done = kp_alloc(job.key_count, sizeof(*is_done));
    for (size_t i = 0; i < job.key_count; i++) {
        if (is_done[i])
            continue;
        size_t sharers = 0;
        for (size_t other = i; other < job.key_count; other++) {
            if (share_codes(job.keys[i], job.keys[other])) {
                values[sharers++] = job.keys[other]->packing.values;
                is_done[other] = true;
            }
        }
        if (sharers == 0) {
            kp_keys_add(keys, kp_column_unpack(job.keys[i]), job.rows);
            continue;
        }
        struct kp_groups *coded = &of_values[i];
        kp_groups_find(
            coded, (struct kp_grouping_job){values[0]->count, values, sharers, .lists_rows = true},
            NULL);
        if (coded->first_rows.count > 1)
            KP_VEC_PUSH(keys, kp_key_of_numbers(job.keys[i]->packing.source->ids, coded->of_row,
                                                coded->first_rows.count));
    }
}

void kp_groups_find(struct kp_groups *groups, struct kp_grouping_job job,
                    struct kp_column **results)
{
    *groups = (struct kp_groups){
        .rows = job.rows,
        .of_row = job.lists_rows ? kp_alloc_dense(job.rows, sizeof(*groups->of_row)) : NULL};
    KP_AUTO_FREE struct kp_groups *of_values = kp_alloc(job.key_count, sizeof(*of_values));
    kp_key_list keys = {0};
    if (job.within && job.within->first_rows.count > 1)
        KP_VEC_PUSH(&keys,
                    kp_key_of_numbers(job.within->of_row, NULL, job.within->first_rows.count));
    add_keys(&keys, job, of_values);
    group(groups, &keys, job, results);
    for (size_t i = 0; i < job.key_count; i++)
        kp_groups_free(&of_values[i]);
}

void kp_groups_init(struct kp_groups *groups, size_t rows)
{
    *groups = (struct kp_groups){.rows = rows, .of_row = kp_alloc_dense(rows, sizeof(uint32_t))};
    KP_VEC_PUSH(&groups->first_rows, rows ? 0 : KP_NO_ROW);
}

void kp_groups_split_located(struct kp_groups *groups, struct kp_column *key)
{
    KP_AUTO_GROUPS struct kp_groups outer = *groups;
    kp_groups_find(groups,
                   (struct kp_grouping_job){outer.rows, &key, 1, &outer, .lists_rows = true}, NULL);
}

void kp_groups_split(struct kp_groups *groups, const struct kp_column *key)
{
    struct kp_column values = *key;
    values.locations = NULL;
    kp_groups_split_located(groups, &values);
}

void kp_groups_free(struct kp_groups *groups)
{
    free(groups->of_row);
    KP_VEC_FREE(&groups->first_rows);
}
