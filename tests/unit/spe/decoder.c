#include "spe/decoder.h"
#include "base/vec.h"
#include "spe/encoder.h"
#include "spe/machine.h"
#include "unit.h"

typedef KP_VEC(struct kp_spe_record) records;

static uint64_t random_word(uint64_t *seed)
{
    uint64_t high = next_random(seed);
    return high << 32 | next_random(seed);
}

// One of a few dozen layouts, so that some are known and others have been forgotten.
static struct kp_spe_record random_record(uint64_t *seed)
{
    uint64_t layout = next_random(seed) % (next_random(seed) % 8 ? 4 : 40);
    struct kp_spe_record record = {0};
    for (enum kp_spe_field field = 0; field < KP_SPE_FIELD_COUNT; field++) {
        if (field != KP_SPE_PC && field != KP_SPE_OPERATION && next_random(&layout) % 2)
            continue;
        int bits = field < KP_SPE_TOTAL_LATENCY || field == KP_SPE_TICKS ? 64
                   : field == KP_SPE_OPERATION                           ? 10
                   : field == KP_SPE_CONTEXT                             ? 32
                                                                         : 16;
        record.has |= KP_SPE_BIT(field);
        record.values[field] = random_word(seed) >> (64 - bits);
    }
    // Most addresses have the usual top byte.
    unsigned level = next_random(seed) % 2;
    for (enum kp_spe_field field = 0; field < (int)KP_SPE_NAMED_ADDRESSES; field++) {
        if (kp_spe_has(&record, field) && next_random(seed) % 32)
            record.values[field] = (record.values[field] & KP_SPE_ADDRESS_MASK) |
                                   kp_spe_usual_top_byte(field, level) << 56;
    }
    if (kp_spe_has(&record, KP_SPE_SOURCE) && next_random(seed) % 8 == 0)
        record.values[KP_SPE_SOURCE] <<= 20;
    if (next_random(seed) % 16 == 0) {
        record.extra_keys[0] = (uint8_t)(5 + next_random(seed) % 27 + next_random(seed) % 2 * 32);
        record.extra_values[record.extra_count++] = next_random(seed) % 65536;
    }
    return record;
}

// The record that a digest stands for.
static struct kp_spe_record record_of(const struct kp_spe_digest *digest)
{
    if (digest->kind & KP_SPE_UNUSUAL)
        return *digest->whole;
    struct kp_spe_record record = {
        .has = kp_spe_kind_has(digest->kind) & ~KP_SPE_DAMAGED,
        .damaged = digest->kind & KP_SPE_DAMAGED,
        .values = {[KP_SPE_PC] = digest->pc,
                   [KP_SPE_PHYSICAL] = digest->physical,
                   [KP_SPE_EVENTS] = digest->events,
                   [KP_SPE_SOURCE] = kp_spe_kind_source(digest->kind),
                   [KP_SPE_CONTEXT] = (uint32_t)digest->tid,
                   [KP_SPE_OPERATION] = kp_spe_kind_operation(digest->kind),
                   [KP_SPE_TICKS] = digest->time},
    };
    for (enum kp_spe_field field = KP_SPE_TARGET; field <= KP_SPE_DATA; field++) {
        if (kp_spe_word_has(digest->address, field))
            record.values[field] = (digest->address & KP_SPE_ADDRESS_MASK) |
                                   kp_spe_usual_top_byte(field, kp_spe_level(digest->pc)) << 56;
    }
    for (unsigned i = 0; i < KP_SPE_NAMED_COUNTERS; i++) {
        enum kp_spe_field field = KP_SPE_TOTAL_LATENCY + i;
        assert_int_equal(kp_spe_word_has(digest->latencies, field), kp_spe_has(&record, field));
        record.values[field] = (uint16_t)(digest->latencies >> i * KP_SPE_COUNTER_BITS);
    }
    return record;
}

// Each piece is a block of its own, so that a sanitizer sees a read past its end.
static uint64_t decode(const struct kp_buffer *stream, bool plain, size_t most_piece, uint64_t seed,
                       records *out)
{
    KP_AUTO_FREE struct kp_spe_decoder *decoder = KP_NEW(struct kp_spe_decoder);
    decoder->plain = plain;
    for (size_t done = 0, size; done < stream->size; done += size) {
        size = 1 + next_random(&seed) % most_piece;
        size = KP_MIN(size, stream->size - done);
        KP_AUTO_FREE uint8_t *piece = kp_memdup(stream->bytes + done, size);
        for (const uint8_t *at = piece; at < piece + size;) {
            struct kp_spe_digest digests[9];
            struct kp_spe_record wholes[KP_COUNT(digests)];
            struct kp_spe_room room = {digests, wholes, 1 + next_random(&seed) % KP_COUNT(digests)};
            size_t count = kp_spe_decode(decoder, &at, piece + size, room);
            for (size_t i = 0; i < count; i++)
                KP_VEC_PUSH(out, record_of(&digests[i]));
        }
    }
    assert_int_equal(decoder->offset, stream->size);
    assert_true(plain || most_piece < 1000 ||
                (decoder->layouts.usual.added > 0 && decoder->layouts.unusual.added > 0));
    return decoder->bad_bytes;
}

static void assert_same(const records *expected, const records *actual)
{
    assert_int_equal(expected->count, actual->count);
    for (size_t i = 0; i < KP_MIN(expected->count, actual->count); i++) {
        const struct kp_spe_record *a = &expected->items[i], *b = &actual->items[i];
        assert_int_equal(a->has, b->has);
        assert_int_equal(a->damaged, b->damaged);
        assert_int_equal(a->extra_count, b->extra_count);
        assert_memory_equal(a->values, b->values, sizeof(a->values));
        assert_memory_equal(a->extra_keys, b->extra_keys, a->extra_count);
        assert_memory_equal(a->extra_values, b->extra_values, a->extra_count * sizeof(uint64_t));
    }
}

static void make_stream(struct kp_buffer *stream, records *written, uint64_t *seed)
{
    static const char PADDING[200];
    for (int i = 0; i < 500; i++) {
        KP_VEC_PUSH(written, random_record(seed));
        kp_spe_encode(&written->items[i], stream);
        if (next_random(seed) % 20 == 0)
            kp_buffer_append(stream, PADDING, next_random(seed) % sizeof(PADDING));
    }
}

// Layouts and cuts must change nothing, whatever the bytes.
static void assert_all_ways_give(const records *expected, uint64_t bad_bytes,
                                 const struct kp_buffer *stream, uint64_t seed)
{
    static const size_t PIECES[] = {1, 13, 300, 100000};
    for (size_t i = 0; i < KP_COUNT(PIECES); i++) {
        records actual = {0};
        assert_int_equal(decode(stream, false, PIECES[i], seed, &actual), bad_bytes);
        assert_same(expected, &actual);
        KP_VEC_FREE(&actual);
    }
}

TEST(reads_what_was_encoded)
{
    for (uint64_t round = 0, seed = 1; round < 10; round++) {
        KP_AUTO_BUFFER struct kp_buffer stream = {0};
        records written = {0};
        make_stream(&stream, &written, &seed);
        assert_all_ways_give(&written, 0, &stream, seed);
        KP_VEC_FREE(&written);
    }
}

TEST(agrees_with_the_plain_decoder_on_damaged_bytes)
{
    for (uint64_t round = 0, seed = 2; round < 40; round++) {
        KP_AUTO_BUFFER struct kp_buffer stream = {0};
        records plain = {0};
        make_stream(&stream, &plain, &seed);
        for (uint64_t i = 0; i < 20 * (round + 1); i++) {
            size_t at = next_random(&seed) % stream.size;
            stream.bytes[at] =
                (char)(i % 4 ? next_random(&seed) : KP_SPE_HEADER_EXTENDED + i / 4 % 4);
        }
        plain.count = 0;
        uint64_t bad_bytes = decode(&stream, true, UINT32_MAX, seed, &plain);
        assert_true(bad_bytes > 0);
        assert_all_ways_give(&plain, bad_bytes, &stream, seed);
        KP_VEC_FREE(&plain);
    }
}

TEST(refuses_an_auxtrace_info_that_is_cut)
{
    KP_CLEANUP(kp_spe_machine_free) struct kp_spe_machine machine = {0};
    kp_spe_machine_parse(&machine, "0:0x410fd800:-1:0 4:0x410fd810:9:256");
    KP_AUTO_BUFFER struct kp_buffer words = {0};
    kp_spe_machine_write_info(&machine, &words);
    size_t whole = words.size / sizeof(uint64_t);
    for (size_t count = 3; count <= whole; count++) {
        KP_AUTO_FREE uint64_t *copy = kp_memdup(words.bytes, count * sizeof(uint64_t));
        assert_int_equal(kp_spe_machine_read_info(&machine, copy, count), count == whole);
    }
    assert_int_equal(machine.pmu_type, 9);
    assert_int_equal(kp_spe_machine_midr(&machine, 0), 0x410fd800);
    assert_int_equal(kp_spe_machine_midr(&machine, -1), 0x410fd810);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_what_was_encoded),
        cmocka_unit_test(agrees_with_the_plain_decoder_on_damaged_bytes),
        cmocka_unit_test(refuses_an_auxtrace_info_that_is_cut),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
