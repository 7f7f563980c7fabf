#include "base/cpuset.h"
#include "base/memory.h"
#include "unit.h"

static void assert_reads_as(const char *typed, const char *clean, int count)
{
    struct kp_cpuset set;
    struct kp_error err;
    assert_true(kp_cpuset_parse(&set, typed, &err));
    KP_AUTO_FREE char *list = kp_cpuset_format(&set);
    assert_string_equal(list, clean);
    assert_int_equal(kp_cpuset_count(&set), count);
}

TEST(reads_lists_as_people_type_them)
{
    assert_reads_as("", "", 0);
    assert_reads_as("0-3,8", "0-3,8", 5);
    assert_reads_as(" 8, 0 - 3 ,2,\r\n", "0-3,8", 5);
    assert_reads_as("63 64 8191", "63-64,8191", 3);
}

TEST(refuses_what_is_no_list)
{
    const char *const lists[] = {"a", "3-1", "-1", "1-", "8192", "1,,2", "1.5", "4294967296"};
    for (size_t i = 0; i < KP_COUNT(lists); i++) {
        struct kp_cpuset set;
        struct kp_error err;
        assert_false(kp_cpuset_parse(&set, lists[i], &err));
        assert_int_equal(err.code, KP_ERROR_USAGE);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_lists_as_people_type_them),
        cmocka_unit_test(refuses_what_is_no_list),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
