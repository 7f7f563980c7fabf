// Words are dealt into buckets by the leading bits of their distance from the least one, and then
// each bucket likewise. So bits that all of them share cost nothing, and skewed values cost another
// round only where they are dense. After one round a bucket mostly fits in the cache.
#include "table/radix.h"

#include "base/memory.h"
#include "base/workers.h"
#include "table/order.h"
#include "table/parts.h"

#define DIGIT_BITS 11
#define DIGITS (1 << DIGIT_BITS)

// Up to this many are sorted by insertion.
#define FEW_WORDS 24

static void insert_each(const uint64_t *from, uint64_t *to, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        uint64_t word = from[i];
        size_t at = i;
        for (; at > 0 && to[at - 1] > word; at--)
            to[at] = to[at - 1];
        to[at] = word;
    }
}

struct extent {
    uint64_t low, high;
    bool is_sorted;
};

static struct extent extent_of(const uint64_t *words, size_t count)
{
    struct extent extent = {words[0], words[0], true};
    for (size_t i = 1; i < count; i++) {
        extent.low = KP_MIN(extent.low, words[i]);
        extent.high = KP_MAX(extent.high, words[i]);
        extent.is_sorted &= words[i - 1] <= words[i];
    }
    return extent;
}

// A word's digit is (word - low) >> shift.
struct digits {
    uint64_t low;
    unsigned shift;
    size_t count;
};

// About as many as there are words.
static struct digits digits_for(struct extent extent, size_t words, unsigned ignored)
{
    uint64_t low = extent.low >> ignored << ignored;
    unsigned bits = kp_bit_width(extent.high - low),
             wanted = KP_MIN(kp_bit_width(words), DIGIT_BITS);
    unsigned shift = bits > ignored + wanted ? bits - wanted : ignored;
    return (struct digits){low, shift, ((extent.high - low) >> shift) + 1};
}

static void count_digits(const uint64_t *words, size_t count, struct digits digits, uint32_t *sizes)
{
    memset(sizes, 0, digits.count * sizeof(*sizes));
    for (size_t i = 0; i < count; i++)
        sizes[(words[i] - digits.low) >> digits.shift]++;
}

// Of `count` words that are in `from`, and may use `other`. `to` is one of the two.
struct range {
    uint64_t *from, *other, *to;
    size_t count;
    size_t limit;
};

struct round {
    struct range range;
    unsigned ignored;
    struct digits digits;
    struct extent extents[KP_MAX_PARTS];
    uint32_t (*next)[DIGITS]; // by part: where its next word with each digit goes
    const uint32_t *ends;     // of the buckets, once they are filled
};

static void survey_part(void *context, struct kp_part part)
{
    struct round *round = context;
    size_t first = part.first - (part.first > 0);
    round->extents[part.index] = extent_of(round->range.from + first, part.end - first);
}

static void count_part(void *context, struct kp_part part)
{
    const struct round *round = context;
    count_digits(round->range.from + part.first, part.end - part.first, round->digits,
                 round->next[part.index]);
}

static void deal_part(void *context, struct kp_part part)
{
    const struct round *round = context;
    const struct digits digits = round->digits;
    const uint64_t *from = round->range.from;
    uint64_t *other = round->range.other;
    uint32_t *next = round->next[part.index];
    for (size_t i = part.first; i < part.end; i++)
        other[next[(from[i] - digits.low) >> digits.shift]++] = from[i];
}

static void sort_range(struct range range, unsigned ignored);

static void sort_bucket(void *context, size_t digit, size_t slot)
{
    (void)slot;
    const struct round *round = context;
    const struct range *all = &round->range;
    size_t start = digit ? round->ends[digit - 1] : 0;
    sort_range((struct range){all->other + start, all->from + start, all->to + start,
                              round->ends[digit] - start, all->limit - KP_MIN(all->limit, start)},
               round->ignored);
}

// Most are tiny, and one run of insertions over many of those mispredicts less than one for each.
static void sort_small_buckets(struct round *round)
{
    const struct range *all = &round->range;
    size_t done = 0, start = 0;
    for (size_t digit = 0; digit < round->digits.count; start = round->ends[digit++]) {
        if (round->ends[digit] - start <= FEW_WORDS)
            continue;
        insert_each(all->other + done, all->to + done, start - done);
        sort_bucket(round, digit, 0);
        done = round->ends[digit];
    }
    insert_each(all->other + done, all->to + done, all->count - done);
}

static void run_parts(struct round *round, size_t parts, kp_part_job *job)
{
    if (parts > 1)
        kp_parts_run(round->range.count, parts, job, round);
    else
        job(round, (struct kp_part){0, 0, round->range.count});
}

static struct extent survey(struct round *round, size_t parts)
{
    run_parts(round, parts, survey_part);
    struct extent all = round->extents[0];
    for (const struct extent *part = round->extents + 1; part < round->extents + parts; part++)
        all = (struct extent){KP_MIN(all.low, part->low), KP_MAX(all.high, part->high),
                              all.is_sorted && part->is_sorted};
    return all;
}

static void sort_range(struct range range, unsigned ignored)
{
    if (range.count <= FEW_WORDS) {
        insert_each(range.from, range.to, range.count);
        return;
    }
    struct round round = {.range = range, .ignored = ignored};
    size_t parts = kp_parts_for_threads(range.count, 0);
    struct extent extent = range.limit ? survey(&round, parts) : (struct extent){.is_sorted = true};
    if (extent.is_sorted) {
        if (range.to != range.from)
            memcpy(range.to, range.from, range.count * sizeof(*range.to));
        return;
    }
    uint32_t of_one_part[1][DIGITS];
    KP_AUTO_FREE void *of_several = parts > 1 ? kp_alloc(parts, sizeof(*round.next)) : NULL;
    round.next = of_several ? of_several : of_one_part;
    round.digits = digits_for(extent, range.count, ignored);
    run_parts(&round, parts, count_part);
    uint32_t start = 0;
    for (size_t digit = 0; digit < round.digits.count; digit++) {
        for (size_t part = 0; part < parts; part++) {
            uint32_t size = round.next[part][digit];
            round.next[part][digit] = start;
            start += size;
        }
    }
    run_parts(&round, parts, deal_part);
    round.ends = round.next[parts - 1];
    if (parts > 1)
        kp_parallel(round.digits.count, sort_bucket, &round);
    else
        sort_small_buckets(&round);
}

void kp_radix_sort(uint64_t *words, uint64_t *spare, size_t count, unsigned ignored, size_t limit)
{
    sort_range((struct range){words, spare, words, count, limit}, ignored);
}

uint64_t kp_radix_select(uint64_t *words, size_t count, size_t position)
{
    for (;;) {
        struct extent extent = extent_of(words, count);
        if (extent.is_sorted || position == 0 || position == count - 1)
            return extent.is_sorted ? words[position] : position == 0 ? extent.low : extent.high;
        struct digits digits = digits_for(extent, count, 0);
        uint32_t sizes[DIGITS];
        count_digits(words, count, digits, sizes);
        size_t digit = 0, kept = 0;
        for (; position >= sizes[digit]; digit++)
            position -= sizes[digit];
        for (size_t i = 0; i < count; i++) {
            uint64_t word = words[i];
            words[kept] = word;
            kept += (word - digits.low) >> digits.shift == digit;
        }
        count = kept;
    }
}
