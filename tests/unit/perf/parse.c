#include "perf/parse.h"
#include "unit.h"

static const struct perf_event_attr EVERYTHING = {
    .sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR |
                   PERF_SAMPLE_ID | PERF_SAMPLE_CPU | PERF_SAMPLE_PERIOD | PERF_SAMPLE_READ |
                   PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_RAW | PERF_SAMPLE_BRANCH_STACK |
                   PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER | PERF_SAMPLE_WEIGHT |
                   PERF_SAMPLE_PHYS_ADDR,
    .read_format = PERF_FORMAT_GROUP | PERF_FORMAT_LOST,
    .sample_regs_user = 0x5,
    .sample_id_all = true,
};

#define PAIR(low, high) ((uint64_t)(high) << 32 | (low))

// In the order of perf_event_open(2), after a word for the header.
static const uint64_t SAMPLE[] = {
    0,          0x400000, PAIR(10, 11),
    999,        0x7000,   42,
    PAIR(3, 0), 1000, // the fixed part
    2,          70,       1,
    80,         0,             // a group's values
    2,          0xa,      0xb, // the chain
    PAIR(4, 9),                // raw
    1,          0xf0,     0x70,
    0,                          // a branch
    2,          0x51,     0x52, // registers
    16,         0xd1,     0xd2,
    8,                  // the dump
    33,         0x9000, // weight, phys_addr
};

// On the heap, so that a sanitizer sees any reading past its end.
static struct perf_event_header *record_of(uint32_t type, const uint64_t *words, size_t size)
{
    struct perf_event_header *record = kp_memdup(words, size);
    *record = (struct perf_event_header){type, PERF_RECORD_MISC_USER, (uint16_t)size};
    return record;
}

TEST(reads_each_field_of_a_sample)
{
    KP_AUTO_FREE struct perf_event_header *record =
        record_of(PERF_RECORD_SAMPLE, SAMPLE, sizeof(SAMPLE));
    struct kp_sample sample;
    assert_true(kp_parse_sample(&EVERYTHING, record, &sample));
    assert_int_equal(kp_parse_time(record, &EVERYTHING), 999);
    assert_int_equal(PAIR(sample.pid, sample.tid), PAIR(10, 11));
    assert_int_equal(PAIR(sample.cpu, sample.period), PAIR(3, 1000));
    assert_int_equal(sample.values.first[sample.values.stride], 80);
    assert_int_equal(sample.values.lost, 1);
    assert_int_equal(sample.chain[sample.chain_length - 1], 0xb);
    assert_int_equal(*(const uint32_t *)sample.raw.data, 9);
    assert_int_equal(sample.branches[0].to, 0x70);
    assert_int_equal(sample.regs[1], 0x52);
    assert_int_equal(PAIR(sample.dump.size, sample.dump_capacity), PAIR(8, 16));
    assert_int_equal(PAIR(sample.weight, sample.phys_addr), PAIR(33, 0x9000));
}

TEST(refuses_a_sample_cut_anywhere)
{
    for (size_t size = sizeof(struct perf_event_header); size < sizeof(SAMPLE); size++) {
        KP_AUTO_FREE struct perf_event_header *record = record_of(PERF_RECORD_SAMPLE, SAMPLE, size);
        struct kp_sample sample;
        assert_false(kp_parse_sample(&EVERYTHING, record, &sample));
    }
}

TEST(refuses_counts_that_overflow)
{
    static const size_t COUNTS[] = {8, 13, 17, 24, 27};
    for (size_t i = 0; i < KP_COUNT(COUNTS); i++) {
        KP_AUTO_FREE struct perf_event_header *record =
            record_of(PERF_RECORD_SAMPLE, SAMPLE, sizeof(SAMPLE));
        ((uint64_t *)record)[COUNTS[i]] = UINT64_C(1) << 61;
        struct kp_sample sample;
        assert_false(kp_parse_sample(&EVERYTHING, record, &sample));
    }
}

TEST(reads_a_name_and_its_time_but_not_a_name_without_an_end)
{
    const uint64_t words[] = {0, PAIR(10, 11), 'x' | 'z' << 8, PAIR(10, 11), 555, 42, 3};
    KP_AUTO_FREE struct perf_event_header *whole =
        record_of(PERF_RECORD_COMM, words, sizeof(words));
    struct kp_change change;
    assert_true(kp_parse_change(&EVERYTHING, whole, &change));
    assert_int_equal(change.kind, KP_CHANGE_RENAME);
    assert_int_equal(change.time_ns, 555);
    assert_string_equal(change.comm, "xz");

    KP_AUTO_FREE struct perf_event_header *cut = record_of(PERF_RECORD_COMM, words, 18);
    assert_false(kp_parse_change(&EVERYTHING, cut, &change));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_each_field_of_a_sample),
        cmocka_unit_test(refuses_a_sample_cut_anywhere),
        cmocka_unit_test(refuses_counts_that_overflow),
        cmocka_unit_test(reads_a_name_and_its_time_but_not_a_name_without_an_end),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
