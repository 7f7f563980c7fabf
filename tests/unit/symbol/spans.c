#include "symbol/spans.h"
#include "unit.h"

enum {
    SPACE = 600
};

TEST(agrees_with_painting_an_array)
{
    uint64_t seed = 1;
    for (int round = 0; round < 1000; round++) {
        uint32_t painted[SPACE];
        memset(painted, 0xff, sizeof painted);
        struct kp_spans spans = {0};
        for (uint32_t value = 0, count = next_random(&seed) % 90; value < count; value++) {
            uint64_t start = next_random(&seed) % (SPACE - 40), size = next_random(&seed) % 40;
            kp_spans_add(&spans, start, start + size, value);
            for (uint64_t at = start; at < start + size; at++)
                painted[at] = value;
        }
        kp_spans_seal(&spans);
        for (uint64_t at = 0; at < SPACE; at++)
            assert_int_equal(kp_spans_find(&spans, at), painted[at]);
        kp_spans_free(&spans);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(agrees_with_painting_an_array)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
