#include "symbol/kernel/roster.h"
#include "unit.h"

#define LOOP "loop 8192 0 - Live 0xffffffffc0000000\n"
#define BIG "big 65536 1 loop, Live 0xffffffffc0002000 (OE)\n"
#define NEAR "near 4096 0 - Live 0xffffffffc0008000\n"
#define NEXT "next 4096 0 - Live 0xffffffffc0003000\n"

TEST(doubts_only_a_successor)
{
    struct kp_roster roster = {0};
    kp_roster_read(&roster, LOOP BIG NEAR);
    kp_roster_read(&roster, LOOP BIG NEAR);
    assert_int_equal(roster.departures, 0);
    assert_false(kp_roster_was_reused(&roster, 0xffffffffc0003010, "[big]"));

    kp_roster_read(&roster, NEXT LOOP NEAR);
    assert_int_equal(roster.departures, 1);
    assert_true(kp_roster_was_reused(&roster, 0xffffffffc0003010, "[next]"));
    assert_false(kp_roster_was_reused(&roster, 0xffffffffc0000010, "[loop]"));
    assert_false(kp_roster_was_reused(&roster, 0xffffffffc0008010, "[near]"));

    kp_roster_read(&roster, "");
    kp_roster_read(&roster, LOOP);
    assert_false(kp_roster_was_reused(&roster, 0xffffffffc0000010, "[loop]"));
    KP_VEC_FREE(&roster.entries);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(doubts_only_a_successor)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
