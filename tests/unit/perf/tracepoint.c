#include "perf/tracepoint.h"
#include "unit.h"

static bool parse(kp_tracepoint_fields *fields, const char *lines)
{
    KP_AUTO_FREE char *format = kp_format("name: a\nID: 1\nformat:\n"
                                          "\tfield:int common_pid;\toffset:4;\tsize:4;\tsigned:1;\n"
                                          "\n%s\nprint fmt: \"\"\n",
                                          lines);
    struct kp_error err;
    bool parsed = kp_tracepoint_parse(fields, format, &err);
    assert_true(parsed || err.code == KP_ERROR_FORMAT);
    return parsed;
}

TEST(reads_each_kind_of_field)
{
    KP_CLEANUP(kp_tracepoint_free) kp_tracepoint_fields fields = {0};
    assert_true(parse(&fields, "\tfield:u16 ports[4];\toffset:8;\tsize:8;\tsigned:0;\n"
                               "\tfield:const char * name;\toffset:16;\tsize:8;\tsigned:0;\n"
                               "\tfield:int fd;\toffset:24;\tsize:8;\tsigned:0;\n"
                               "\tfield:__rel_loc char[] path;\toffset:32;\tsize:4;\n"));
    assert_int_equal(fields.count, 4);
    const struct kp_tracepoint_field *at = fields.items;
    assert_string_equal(at[0].name, "ports");
    assert_string_equal(at[0].declared, "u16[4]");
    assert_int_equal(at[0].item_size, 2);
    assert_int_equal(at[1].type, KP_TYPE_ADDRESS);
    assert_true(at[2].is_signed && at[2].offset == 24 && at[2].size == 4);
    assert_string_equal(at[3].name, "path");
    assert_true(at[3].is_dynamic && at[3].is_relative && at[3].is_text);
}

TEST(refuses_a_damaged_field)
{
    static const char *const LINES[] = {
        "\tfield:char a[\1;\toffset:8;\tsize:4;\tsigned:0;\n",
        "\tfield:a;\toffset:8;\tsize:4;\tsigned:0;\n",
        "\tfield:int a;\toffset:-8;\tsize:4;\tsigned:0;\n",
        "\tfield:int a;\toffset:8;\tsize:4;\tsi\n",
        "\tfield:int a;\toffset:8;\tsize:4;\tsigned:0;\n\tfield\n",
    };
    for (size_t i = 0; i < KP_COUNT(LINES); i++) {
        kp_tracepoint_fields fields = {0};
        assert_false(parse(&fields, LINES[i]));
        assert_int_equal(fields.count, 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_each_kind_of_field),
        cmocka_unit_test(refuses_a_damaged_field),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
