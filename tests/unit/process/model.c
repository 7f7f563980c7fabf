#include "process/model.h"
#include "base/clock.h"
#include "unit.h"

static struct kp_modules *modules;
static struct kp_model *model;

static int set_up(__attribute__((unused)) void **state)
{
    modules = kp_modules_new_live();
    model = kp_model_new(modules, false);
    return 0;
}

static int tear_down(__attribute__((unused)) void **state)
{
    kp_model_free(model);
    kp_modules_free(modules);
    return 0;
}

static void apply(struct kp_change change)
{
    kp_model_apply(model, &change, NULL);
}

// A mapping is told from others by its bias, which is `tag`.
static void map(uint64_t time_ns, pid_t pid, uint64_t start, uint64_t end, uint64_t tag)
{
    struct kp_mapped mapped = {pid, time_ns, start, end, start - tag, "/none", .executable = true};
    apply((struct kp_change){KP_CHANGE_MAP, time_ns, pid, pid, .mapped = mapped});
}

static uint64_t tag_at(uint64_t time_ns, pid_t pid, uint64_t address)
{
    const struct kp_mapping *mapping =
        kp_space_find(kp_model_space(model, pid, time_ns), address, time_ns);
    return mapping ? mapping->bias : 0;
}

static const char *name_at(uint64_t time_ns, pid_t tid)
{
    return kp_model_thread(model, tid, tid, time_ns)->comm;
}

TEST(mappings_over_mappings_agree_with_a_map_of_each_moment)
{
    enum {
        MOMENTS = 200,
        ADDRESSES = 64,
        BASE = 4096
    };
    static uint64_t tags[MOMENTS][ADDRESSES];
    uint64_t seed = 3;
    for (uint64_t time_ns = 1; time_ns < MOMENTS; time_ns++) {
        uint64_t start = next_random(&seed) % ADDRESSES;
        uint64_t length = 1 + next_random(&seed) % 12;
        uint64_t end = KP_MIN(start + length, ADDRESSES);
        map(time_ns, 1, BASE + start, BASE + end, time_ns);
        for (uint64_t at = 0; at < ADDRESSES; at++)
            tags[time_ns][at] = at >= start && at < end ? time_ns : tags[time_ns - 1][at];
    }
    for (uint64_t from_ns = 0; from_ns < MOMENTS; from_ns += 66) {
        kp_model_forget(model, from_ns);
        for (uint64_t time_ns = from_ns; time_ns < MOMENTS; time_ns++) {
            for (uint64_t at = 0; at < ADDRESSES; at++)
                assert_int_equal(tag_at(time_ns, 1, BASE + at), tags[time_ns][at]);
        }
    }
    assert_in_range(kp_model_space(model, 1, MOMENTS)->replaced.count, 0, 12);
}

TEST(a_fork_copies_an_exec_clears_and_a_reused_pid_starts_afresh)
{
    apply((struct kp_change){KP_CHANGE_EXEC, 10, 1, 1, .comm = "parent"});
    map(11, 1, 100, 200, 1);
    apply((struct kp_change){KP_CHANGE_FORK, 20, 2, 2, .parent_pid = 1, .parent_tid = 1});
    map(21, 1, 100, 200, 2);
    apply((struct kp_change){KP_CHANGE_EXEC, 30, 2, 2, .comm = "child"});
    apply((struct kp_change){KP_CHANGE_EXIT, 40, .pid = 2, .tid = 2});
    apply((struct kp_change){KP_CHANGE_RENAME, 45, 1, 1, .comm = "renamed"});
    apply((struct kp_change){KP_CHANGE_FORK, 50, 2, 2, .parent_pid = 1, .parent_tid = 1});

    assert_int_equal(tag_at(25, 2, 150), 1);
    assert_string_equal(name_at(25, 2), "parent");
    assert_int_equal(tag_at(35, 2, 150), 0);
    assert_string_equal(name_at(41, 2), "child");
    assert_int_equal(tag_at(55, 2, 150), 2);
    assert_string_equal(name_at(55, 2), "renamed");
}

TEST(a_process_is_forgotten_some_time_after_its_last_thread)
{
    apply((struct kp_change){KP_CHANGE_EXEC, 10, 1, 1, .comm = "leader"});
    map(11, 1, 100, 200, 1);
    apply((struct kp_change){KP_CHANGE_FORK, 12, 1, 5, .parent_pid = 1, .parent_tid = 1});
    apply((struct kp_change){KP_CHANGE_EXIT, 13, .pid = 1, .tid = 1});
    kp_model_forget(model, 10 * KP_NS_PER_S);
    assert_false(kp_model_remembers(model, 1));
    assert_int_equal(tag_at(10 * KP_NS_PER_S, 1, 150), 1);

    apply((struct kp_change){KP_CHANGE_EXIT, 11 * KP_NS_PER_S, .pid = 1, .tid = 5});
    kp_model_forget(model, 20 * KP_NS_PER_S);
    assert_false(kp_model_remembers(model, 5));
    assert_int_equal(tag_at(20 * KP_NS_PER_S, 1, 150), 0);
}

TEST(mappings_from_before_a_loss_name_nothing_after_it)
{
    map(10, 1, 100, 200, 1);
    kp_model_distrust(model, 20);
    assert_int_equal(tag_at(15, 1, 150), 1);
    assert_int_equal(tag_at(25, 1, 150), 0);
}

#define WITH_MODEL(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_MODEL(mappings_over_mappings_agree_with_a_map_of_each_moment),
        WITH_MODEL(a_fork_copies_an_exec_clears_and_a_reused_pid_starts_afresh),
        WITH_MODEL(a_process_is_forgotten_some_time_after_its_last_thread),
        WITH_MODEL(mappings_from_before_a_loss_name_nothing_after_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
