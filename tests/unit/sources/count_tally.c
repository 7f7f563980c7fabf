#include "sources/count/tally.h"
#include "unit.h"

#include <math.h>

// One event on a hybrid CPU: slot 0 is on the big core, CPU 0, and slot 1 on the little one.
struct fixture {
    struct kp_encoding encodings[2];
    struct kp_event event;
    struct kp_count_plan plan;
    struct kp_tally *tally;
    struct kp_chunk *rows;
};

static int set_up(void **state)
{
    struct fixture *fixture = *state = KP_NEW(struct fixture);
    fixture->event.scale = 1;
    KP_VEC_PUSH(&fixture->plan.counted, (struct kp_counted){.event = &fixture->event});
    for (size_t i = 0; i < 2; i++) {
        fixture->encodings[i].has_cpus = true;
        kp_cpuset_add(&fixture->encodings[i].cpus, (int)i);
        KP_VEC_PUSH(&fixture->plan.slots, (struct kp_count_slot){.encoding = &fixture->encodings[i],
                                                                 .leader = i,
                                                                 .multiplexed = true});
    }
    fixture->tally = kp_tally_new(&fixture->plan);
    return 0;
}

static int tear_down(void **state)
{
    struct fixture *fixture = *state;
    kp_chunk_free(fixture->rows);
    kp_tally_free(fixture->tally);
    KP_VEC_FREE(&fixture->plan.counted);
    KP_VEC_FREE(&fixture->plan.slots);
    free(fixture);
    return 0;
}

static void add(struct fixture *fixture, int cpu, struct kp_reading big, struct kp_reading little)
{
    struct kp_count_origin origin = KP_COUNT_ANYWHERE;
    origin.cpu = cpu;
    kp_tally_add(fixture->tally, &origin, (struct kp_reading[]){big, little}, false);
}

static const struct kp_count_row *only_row(struct fixture *fixture)
{
    fixture->rows = kp_tally_rows(fixture->tally, 0, 1);
    assert_int_equal(fixture->rows->size, kp_count_row_size(&fixture->plan));
    return kp_count_row_next(fixture->rows, &fixture->plan, NULL);
}

static void expect(struct fixture *fixture, double value, double coverage)
{
    const struct kp_count_row *row = only_row(fixture);
    assert_true(row->values[0] == value);
    assert_true(row->coverage == coverage);
}

static void time_on_the_other_kind_of_core_is_not_multiplexing(void **state)
{
    add(*state, -1, (struct kp_reading){900, 100, 30}, (struct kp_reading){700, 100, 70});
    expect(*state, 1600, 1);
}

static void a_task_is_scaled_by_its_time_on_neither(void **state)
{
    add(*state, -1, (struct kp_reading){900, 100, 30}, (struct kp_reading){200, 100, 20});
    expect(*state, 2200, 0.5);
}

static void each_cpu_is_scaled_by_itself(void **state)
{
    add(*state, 0, (struct kp_reading){1000, 100, 50}, (struct kp_reading){0});
    add(*state, 1, (struct kp_reading){0}, (struct kp_reading){10, 100, 100});
    expect(*state, 2010, 0.75);
}

static void a_thread_without_a_turn_is_taken_to_be_like_the_rest(void **state)
{
    add(*state, -1, (struct kp_reading){300, 300, 300}, (struct kp_reading){0, 300, 0});
    add(*state, -1, (struct kp_reading){0, 100, 0}, (struct kp_reading){0, 100, 0});
    expect(*state, 400, 0.75);
}

static void a_sleeping_task_counts_zero(void **state)
{
    add(*state, -1, (struct kp_reading){0}, (struct kp_reading){0});
    expect(*state, 0, 1);
}

static void an_event_that_never_ran_is_nan(void **state)
{
    add(*state, -1, (struct kp_reading){0, 100, 0}, (struct kp_reading){0, 100, 0});
    const struct kp_count_row *row = only_row(*state);
    assert_true(isnan(row->values[0]));
    assert_true(row->coverage == 0);
}

#define WITH_FIXTURE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_FIXTURE(time_on_the_other_kind_of_core_is_not_multiplexing),
        WITH_FIXTURE(a_task_is_scaled_by_its_time_on_neither),
        WITH_FIXTURE(each_cpu_is_scaled_by_itself),
        WITH_FIXTURE(a_thread_without_a_turn_is_taken_to_be_like_the_rest),
        WITH_FIXTURE(a_sleeping_task_counts_zero),
        WITH_FIXTURE(an_event_that_never_ran_is_nan),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
