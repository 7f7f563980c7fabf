#include "resolve/members.h"

#include "unit.h"

static void apply(struct kp_members *members, enum kp_change_kind kind, uint64_t time_ns, pid_t tid,
                  pid_t parent)
{
    struct kp_change change = {.kind = kind, .time_ns = time_ns, .tid = tid, .parent_tid = parent};
    kp_members_apply(members, &change);
}

TEST(follows_descendants_from_fork_to_exit)
{
    struct kp_members members = {0};
    kp_members_add(&members, 1);
    apply(&members, KP_CHANGE_FORK, 10, 2, 1);
    apply(&members, KP_CHANGE_FORK, 11, 3, 2);
    apply(&members, KP_CHANGE_FORK, 12, 4, 9);
    apply(&members, KP_CHANGE_EXIT, 20, 2, 0);
    assert_false(kp_members_include(&members, 2, 9));
    assert_true(kp_members_include(&members, 2, 15));
    assert_false(kp_members_include(&members, 2, 21));
    assert_true(kp_members_include(&members, 3, 21));
    assert_false(kp_members_include(&members, 4, 21));

    kp_members_forget(&members, 30);
    assert_int_equal(members.spans.count, 2);
    kp_members_free(&members);
}

TEST(takes_a_held_command_from_its_exec)
{
    struct kp_members members = {0};
    apply(&members, KP_CHANGE_EXEC, 10, 1, 0);
    assert_false(kp_members_include(&members, 1, 9));
    // Another of its threads execs, and takes over the id.
    apply(&members, KP_CHANGE_EXIT, 20, 1, 0);
    apply(&members, KP_CHANGE_EXEC, 21, 1, 0);
    assert_true(kp_members_include(&members, 1, 15));
    assert_true(kp_members_include(&members, 1, 22));
    kp_members_free(&members);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(follows_descendants_from_fork_to_exit),
        cmocka_unit_test(takes_a_held_command_from_its_exec),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
