#include "base/workers.h"
#include "unit.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

enum {
    THREADS = 4,
    JOBS = 1000,
};

static void count_call(void *calls, size_t index, size_t slot)
{
    (void)slot;
    ((atomic_int *)calls)[index]++;
}

static void count_calls(void *calls, size_t index, size_t slot)
{
    (void)index, (void)slot;
    kp_parallel(JOBS, count_call, calls);
}

TEST(runs_each_job_once_and_those_that_it_starts)
{
    atomic_int calls[JOBS] = {0};
    kp_parallel(0, count_call, NULL);
    kp_parallel(7, count_calls, calls);
    for (size_t i = 0; i < JOBS; i++)
        assert_int_equal(calls[i], 7);
}

struct meeting {
    pthread_barrier_t all;
    atomic_uint slots;
};

static void meet(void *context, size_t index, size_t slot)
{
    (void)index;
    struct meeting *meeting = context;
    meeting->slots |= 1U << slot;
    pthread_barrier_wait(&meeting->all);
}

TEST(runs_jobs_at_once_in_slots_of_their_own)
{
    struct meeting meeting = {0};
    assert_int_equal(kp_workers_count(), THREADS);
    pthread_barrier_init(&meeting.all, NULL, THREADS);
    kp_parallel(THREADS, meet, &meeting);
    assert_int_equal(meeting.slots, (1 << THREADS) - 1);
}

struct squares {
    size_t made[KP_MAX_SLOTS];
    size_t taken;
    size_t wanted;
    pthread_t caller;
    atomic_int elsewhere;
};

static void make_square(void *context, size_t index, size_t slot)
{
    struct squares *squares = context;
    squares->made[slot] = index * index;
    squares->elsewhere += !pthread_equal(pthread_self(), squares->caller);
}

static bool take_square(void *context, size_t index, size_t slot)
{
    struct squares *squares = context;
    assert_int_equal(index, squares->taken);
    assert_int_equal(squares->made[slot], index * index);
    return ++squares->taken < squares->wanted;
}

TEST(consumes_in_order_until_told_to_stop)
{
    struct squares all = {.wanted = JOBS + 1};
    assert_true(kp_parallel_ordered(JOBS, make_square, take_square, &all));
    assert_int_equal(all.taken, JOBS);
    struct squares some = {.wanted = 10};
    assert_false(kp_parallel_ordered(JOBS, make_square, take_square, &some));
    assert_int_equal(some.taken, 10);
}

TEST(uses_no_other_thread_while_it_is_held)
{
    struct squares squares = {.wanted = JOBS + 1, .caller = pthread_self()};
    kp_workers_hold();
    kp_parallel(JOBS, make_square, &squares);
    assert_true(kp_parallel_ordered(JOBS, make_square, take_square, &squares));
    kp_workers_release();
    assert_int_equal(squares.elsewhere, 0);
    assert_int_equal(kp_workers_count(), THREADS);
}

int main(void)
{
    setenv("KPERF_THREADS", "4", 1);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(runs_each_job_once_and_those_that_it_starts),
        cmocka_unit_test(runs_jobs_at_once_in_slots_of_their_own),
        cmocka_unit_test(consumes_in_order_until_told_to_stop),
        cmocka_unit_test(uses_no_other_thread_while_it_is_held),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
