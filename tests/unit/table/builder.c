#include "table/builder.h"

#include "unit.h"

#include <stdio.h>

static const struct kp_column_spec TIME = {.name = "time", .type = KP_TYPE_INT64, .unit = "ns"};
static const struct kp_column_spec NAME = {.name = "name", .type = KP_TYPE_TEXT};

static void add_time(struct kp_builder *builder, size_t index, int64_t time)
{
    kp_builder_add_row(builder);
    kp_column_push_int64(kp_builder_cell(builder, index), time);
}

TEST(a_column_is_missing_wherever_it_was_given_nothing)
{
    KP_CLEANUP(kp_builder_free) struct kp_builder builder;
    kp_builder_init(&builder, NULL);
    kp_builder_define(&builder, 5, &TIME);
    add_time(&builder, 5, 30);
    kp_builder_define(&builder, 2, &NAME);
    add_time(&builder, 5, 10);
    kp_column_push_text(kp_builder_cell(&builder, 2), "late", 4);
    add_time(&builder, 5, 20);

    KP_AUTO_TABLE struct kp_table *table = kp_builder_read_by_time(&builder, true);
    assert_int_equal(table->fields.count, 2);
    assert_string_equal(table->fields.items[0].name, "name");
    assert_string_equal(kp_table_column(table, "time")->unit, "ns");
    const struct kp_column *names = kp_table_column(table, "name");
    assert_string_equal(kp_column_text(names, 0).bytes, "late");
    assert_true(kp_column_is_missing(names, 1) && kp_column_is_missing(names, 2));
}

TEST(only_a_take_removes_rows_and_no_table_changes)
{
    KP_CLEANUP(kp_builder_free) struct kp_builder builder;
    kp_builder_init(&builder, NULL);
    size_t time = kp_builder_append(&builder, &TIME);
    add_time(&builder, time, 1);
    KP_AUTO_TABLE struct kp_table *peeked = kp_builder_read(&builder, false);
    add_time(&builder, time, 2);
    KP_AUTO_TABLE struct kp_table *taken = kp_builder_read(&builder, true);
    add_time(&builder, time, 3);
    KP_AUTO_TABLE struct kp_table *rest = kp_builder_read(&builder, true);

    assert_int_equal(kp_table_column(peeked, "time")->count, 1);
    assert_int_equal(kp_table_column(taken, "time")->count, 2);
    assert_int_equal(rest->rows, 1);
    assert_int_equal(kp_table_column(rest, "time")->int64s[0], 3);
}

static int renewals;

static void count_renewal(struct kp_builder *builder, struct kp_dictionary *old)
{
    (void)builder;
    (void)old;
    renewals++;
}

TEST(shared_strings_stay_bounded_and_old_tables_keep_theirs)
{
    KP_CLEANUP(kp_builder_free) struct kp_builder builder;
    kp_builder_init(&builder, NULL);
    builder.renewed = count_renewal;
    size_t name = kp_builder_append(&builder, &NAME);
    KP_AUTO_TABLE struct kp_table *first = NULL;
    static char text[64 << 10];
    for (int take = 0; take < 300; take++) {
        snprintf(text, sizeof(text), "take %d", take);
        kp_builder_add_row(&builder);
        kp_column_push_text(kp_builder_cell(&builder, name), text, sizeof(text));
        KP_AUTO_TABLE struct kp_table *table = kp_builder_read(&builder, true);
        assert_string_equal(kp_column_text(kp_table_column(table, "name"), 0).bytes, text);
        first = first ? first : kp_table_retain(table);
        assert_true(kp_builder_shared_bytes(&builder) < 5 << 20);
    }
    assert_in_range(renewals, 3, 10);
    assert_string_equal(kp_column_text(kp_table_column(first, "name"), 0).bytes, "take 0");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_column_is_missing_wherever_it_was_given_nothing),
        cmocka_unit_test(only_a_take_removes_rows_and_no_table_changes),
        cmocka_unit_test(shared_strings_stay_bounded_and_old_tables_keep_theirs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
