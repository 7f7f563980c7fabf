// An SPE buffer. Neither layouts nor cuts may change what the plain decoder makes of it, and the
// reader must make a row of each record.
#include "formats/perfdata/spe_reader.h"
#include "fuzz.h"
#include "spe/decoder.h"

enum {
    ROOM = 7
};

struct decoded {
    KP_VEC(struct kp_spe_digest) digests;
    KP_VEC(struct kp_spe_record) wholes; // of the unusual ones
    uint64_t bad_bytes;
    bool dropped;
};

static void keep(struct decoded *out, struct kp_spe_digest digest)
{
    if (digest.kind & KP_SPE_UNUSUAL) {
        KP_VEC_PUSH(&out->wholes, *digest.whole);
        digest.whole = NULL;
    }
    digest.pid = 0;
    KP_VEC_PUSH(&out->digests, digest);
}

// Each piece is a block of its own, so that the sanitizer sees a read past its end.
static struct decoded decode(const uint8_t *data, size_t size, bool plain, size_t most_piece)
{
    struct kp_spe_decoder decoder = {.plain = plain};
    struct decoded out = {0};
    for (size_t done = 0; done < size; done += most_piece) {
        size_t length = KP_MIN(most_piece, size - done);
        KP_AUTO_FREE uint8_t *piece = kp_memdup(data + done, length);
        for (const uint8_t *at = piece; at < piece + length;) {
            struct kp_spe_digest digests[ROOM];
            struct kp_spe_record wholes[ROOM];
            struct kp_spe_room room = {digests, wholes, ROOM};
            size_t count = kp_spe_decode(&decoder, &at, piece + length, room);
            for (size_t i = 0; i < count; i++)
                keep(&out, digests[i]);
        }
    }
    REQUIRE(decoder.offset == size);
    out.bad_bytes = decoder.bad_bytes;
    out.dropped = kp_spe_decoder_restart(&decoder, 0);
    return out;
}

static void free_decoded(struct decoded *decoded)
{
    KP_VEC_FREE(&decoded->digests);
    KP_VEC_FREE(&decoded->wholes);
}

static bool are_equal(const struct kp_spe_record *a, const struct kp_spe_record *b)
{
    return a->has == b->has && a->damaged == b->damaged && a->extra_count == b->extra_count &&
           memcmp(a->values, b->values, sizeof(a->values)) == 0 &&
           memcmp(a->extra_keys, b->extra_keys, a->extra_count) == 0 &&
           memcmp(a->extra_values, b->extra_values, a->extra_count * sizeof(uint64_t)) == 0;
}

static void compare(const struct decoded *a, const struct decoded *b)
{
    REQUIRE(a->digests.count == b->digests.count && a->wholes.count == b->wholes.count);
    REQUIRE(a->bad_bytes == b->bad_bytes && a->dropped == b->dropped);
    // NOLINTNEXTLINE(*-suspicious-memory-comparison,cert-exp42-c,cert-flp37-c): it has no padding
    REQUIRE(!a->digests.count || memcmp(a->digests.items, b->digests.items,
                                        a->digests.count * sizeof(*a->digests.items)) == 0);
    for (size_t i = 0; i < a->wholes.count; i++)
        REQUIRE(are_equal(&a->wholes.items[i], &b->wholes.items[i]));
}

static size_t count_rows(const uint8_t *data, size_t size)
{
    struct kp_error err;
    KP_CLEANUP(kp_spe_index_free) struct kp_spe_index index = {0};
    REQUIRE(kp_spe_index_raw(&index, fuzz_file(data, size), &err));
    struct kp_spe_reader *reader = kp_spe_reader_new(&index, 0);
    kp_spe_reader_load(reader, size + 1);
    KP_AUTO_TABLE struct kp_table *table = kp_spe_reader_read(reader, true, &err);
    kp_spe_reader_free(reader);
    REQUIRE(table);
    fuzz_read_table(table);
    return table->rows;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    KP_CLEANUP(free_decoded) struct decoded plain = decode(data, size, true, size);
    const size_t pieces[] = {size, 1 + size % 300};
    for (size_t i = 0; i < KP_COUNT(pieces); i++) {
        KP_CLEANUP(free_decoded) struct decoded fast = decode(data, size, false, pieces[i]);
        compare(&plain, &fast);
    }
    REQUIRE(size == 0 || count_rows(data, size) == plain.digests.count);
    return 0;
}
