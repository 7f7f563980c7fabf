#include "spe/layout.h"

#include "base/macros.h"

#include <string.h>

#ifdef __x86_64__
#include <immintrin.h>
#endif

// The compiler makes SSE2 or NEON of it.
typedef uint64_t vector __attribute__((vector_size(16)));

// Fixes the bytes of a field's payload from the `first` on.
static void fix_payload(struct kp_spe_layout *layout, const uint8_t *bytes, enum kp_spe_field field,
                        size_t first)
{
    struct kp_spe_slot slot = layout->fields[field];
    for (size_t i = first; i < sizeof(slot.mask) && slot.mask >> 8 * i; i++) {
        layout->fixed[slot.offset + i] = 0xff;
        layout->bits[slot.offset + i] = bytes[slot.offset + i];
    }
}

static inline vector vector_at(const uint8_t *bytes)
{
    vector value;
    memcpy(&value, bytes, sizeof(value));
    return value;
}

static inline bool fits(const struct kp_spe_layout *layout, const uint8_t *bytes)
{
    vector wrong = {0};
#pragma GCC unroll 4
    for (size_t i = 0; i < KP_SPE_LAYOUT_BYTES; i += sizeof(vector))
        wrong |=
            (vector_at(bytes + i) & vector_at(layout->fixed + i)) ^ vector_at(layout->bits + i);
    return (wrong[0] | wrong[1]) == 0;
}

typedef bool matcher(const struct kp_spe_layout *layout, const uint8_t *bytes);

// NULL if none fits. The set must not be empty.
KP_INLINED const struct kp_spe_layout *layout_of(struct kp_spe_layout_set *set,
                                                 const uint8_t *bytes, matcher *match)
{
    const uint8_t *operation = bytes + set->items->fields[KP_SPE_OPERATION].offset;
    uint8_t *likeliest = &set->likeliest[(operation[-1] & 3) * 2 + (operation[0] & 1)];
    if (__builtin_expect(match(&set->items[*likeliest], bytes), true))
        return &set->items[*likeliest];
    for (size_t i = 0; i < KP_MIN(set->added, KP_SPE_MAX_LAYOUTS); i++) {
        if (match(&set->items[i], bytes))
            return &set->items[*likeliest = (uint8_t)i];
    }
    return NULL;
}

static inline uint64_t value_at(const uint8_t *bytes, struct kp_spe_slot slot)
{
    uint64_t word;
    memcpy(&word, bytes + slot.offset, sizeof(word));
    return word & slot.mask;
}

// Member by member: assigning a whole struct makes gcc copy it through the stack, at twice the
// cost.
static inline void extract(const struct kp_spe_layout *layout, const uint8_t *bytes,
                           struct kp_spe_digest *restrict digest)
{
    const struct kp_spe_slot *fields = layout->fields, *counters = &fields[KP_SPE_TOTAL_LATENCY];
    digest->time = value_at(bytes, fields[KP_SPE_TICKS]);
    digest->pc = value_at(bytes, fields[KP_SPE_PC]);
    digest->address = layout->base.address | value_at(bytes, layout->address);
    digest->latencies = layout->base.latencies | value_at(bytes, counters[0]) |
                        value_at(bytes, counters[1]) << KP_SPE_COUNTER_BITS |
                        value_at(bytes, counters[2]) << 2 * KP_SPE_COUNTER_BITS;
    digest->events = value_at(bytes, fields[KP_SPE_EVENTS]);
    digest->kind =
        layout->base.kind | kp_spe_kind(0, value_at(bytes, fields[KP_SPE_OPERATION]),
                                        (uint32_t)value_at(bytes, fields[KP_SPE_SOURCE]));
    digest->physical = value_at(bytes, fields[KP_SPE_PHYSICAL]);
    digest->tid = (pid_t)value_at(bytes, fields[KP_SPE_CONTEXT]);
}

// `extract` only moves whole bytes, so a record of their own numbers shows where each goes.
static void find_shuffles(struct kp_spe_layout *layout)
{
    uint8_t numbers[KP_SPE_LAYOUT_REACH];
    for (size_t i = 0; i < sizeof(numbers); i++)
        numbers[i] = (uint8_t)(i + 1);
    struct kp_spe_digest digest = layout->base;
    extract(layout, numbers, &digest);
    memset(layout->shuffles, 0xff, sizeof(layout->shuffles));
    for (size_t to = 0; to < sizeof(digest); to++) {
        unsigned number = ((uint8_t *)&digest)[to] ^ ((uint8_t *)&layout->base)[to];
        if (number > 0)
            layout->shuffles[(number - 1) / 16][to] = (number - 1) % 16;
    }
}

void kp_spe_layouts_add(struct kp_spe_layouts *layouts, struct kp_spe_layout layout,
                        const uint8_t *bytes, bool is_unusual)
{
    if (!is_unusual) {
        for (enum kp_spe_field field = 0; field < (int)KP_SPE_NAMED_ADDRESSES; field++)
            fix_payload(&layout, bytes, field, sizeof(uint64_t) - 1);
        fix_payload(&layout, bytes, KP_SPE_SOURCE, sizeof(uint32_t));
        layout.address = layout.fields[kp_spe_address_field(layout.has)];
        layout.address.mask &= KP_SPE_ADDRESS_MASK;
        struct kp_spe_digest bare = kp_spe_digest_of(&(struct kp_spe_record){.has = layout.has});
        layout.base =
            (struct kp_spe_digest){.address = bare.address,
                                   .latencies = bare.latencies,
                                   .kind = kp_spe_kind(layout.has, layout.operation_class, 0)};
        find_shuffles(&layout);
    }
    struct kp_spe_layout_set *set = is_unusual ? &layouts->unusual : &layouts->usual;
    set->items[set->added++ % KP_SPE_MAX_LAYOUTS] = layout;
}

typedef void extractor(const struct kp_spe_layout *layout, const uint8_t *bytes,
                       struct kp_spe_digest *restrict digest);

// Decodes usual records for as long as they are `size` bytes long. Since it takes that for granted
// and checks it, the CPU can start on the next record without waiting for this one's layout.
KP_INLINED size_t decode_run_by(matcher *match, extractor *extract_one,
                                struct kp_spe_layout_set *set, const uint8_t *bytes, size_t size,
                                struct kp_spe_digest *digests, size_t most)
{
    size_t count = 0;
    for (; count < most; count++, bytes += size) {
        const struct kp_spe_layout *layout = layout_of(set, bytes, match);
        if (!layout || layout->size != size)
            break;
        extract_one(layout, bytes, &digests[count]);
    }
    return count;
}

#ifdef __x86_64__
#define AVX2 __attribute__((target("avx2")))

AVX2 static inline __m256i half_of(const void *bytes, size_t half)
{
    return _mm256_loadu_si256((const __m256i_u *)bytes + half);
}

AVX2 static inline bool fits_wide(const struct kp_spe_layout *layout, const uint8_t *bytes)
{
    __m256i wrong = ((half_of(bytes, 0) & half_of(layout->fixed, 0)) ^ half_of(layout->bits, 0)) |
                    ((half_of(bytes, 1) & half_of(layout->fixed, 1)) ^ half_of(layout->bits, 1));
    return _mm256_testz_si256(wrong, wrong);
}

// As `extract`, in a third of the instructions.
AVX2 static inline void shuffle(const struct kp_spe_layout *layout, const uint8_t *bytes,
                                struct kp_spe_digest *restrict digest)
{
#pragma GCC unroll 2
    for (size_t half = 0; half < 2; half++) {
        __m256i result = half_of(&layout->base, half);
#pragma GCC unroll 4
        for (size_t i = 0; i < KP_COUNT(layout->shuffles); i++) {
            __m256i from =
                _mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i_u *)bytes + i));
            result |= _mm256_shuffle_epi8(from, half_of(layout->shuffles[i], half));
        }
        _mm256_storeu_si256((__m256i_u *)digest + half, result);
    }
}

AVX2 static size_t shuffle_run(struct kp_spe_layout_set *set, const uint8_t *bytes, size_t size,
                               struct kp_spe_digest *digests, size_t most)
{
    return decode_run_by(fits_wide, shuffle, set, bytes, size, digests, most);
}
#endif

static size_t decode_run(struct kp_spe_layout_set *set, const uint8_t *bytes, size_t size,
                         struct kp_spe_digest *digests, size_t most)
{
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2"))
        return shuffle_run(set, bytes, size, digests, most);
#endif
    return decode_run_by(fits, extract, set, bytes, size, digests, most);
}

// Returns its size; 0 if its layout is not known, or if it is a usual record, whose own should be.
static size_t decode_unusual(struct kp_spe_layout_set *set, const uint8_t *bytes,
                             struct kp_spe_room room)
{
    const struct kp_spe_layout *layout = set->added ? layout_of(set, bytes, fits) : NULL;
    if (!layout)
        return 0;
    struct kp_spe_record *record = room.wholes;
    for (size_t field = 0; field < KP_SPE_FIELD_COUNT; field++)
        record->values[field] = value_at(bytes, layout->fields[field]);
    record->values[KP_SPE_OPERATION] |= layout->operation_class;
    record->has = layout->has;
    record->damaged = false;
    record->extra_count = 0;
    *room.digests = kp_spe_digest_of(record);
    return room.digests->kind & KP_SPE_UNUSUAL ? layout->size : 0;
}

size_t kp_spe_layouts_decode(struct kp_spe_layouts *layouts, const uint8_t **bytes,
                             const uint8_t *end, struct kp_spe_room room)
{
    const uint8_t *at = *bytes;
    size_t count = 0;
    while (count < room.count && end - at >= KP_SPE_LAYOUT_REACH) {
        const struct kp_spe_layout *layout =
            layouts->usual.added ? layout_of(&layouts->usual, at, fits) : NULL;
        if (layout) {
            size_t most = (size_t)(end - at - KP_SPE_LAYOUT_REACH) / layout->size + 1;
            size_t run = decode_run(&layouts->usual, at, layout->size, room.digests + count,
                                    KP_MIN(most, room.count - count));
            count += run;
            at += run * layout->size;
        } else if (*at == KP_SPE_HEADER_PADDING) {
            while (at < end && *at == KP_SPE_HEADER_PADDING)
                at++;
        } else {
            size_t size = decode_unusual(&layouts->unusual, at, kp_spe_room_after(room, count));
            if (size == 0)
                break;
            count++;
            at += size;
        }
    }
    *bytes = at;
    return count;
}
