// libbpf is the independent reader.
#include "bpf/btf_file.h"

#include "unit.h"

#include <bpf/btf.h>
#include <stdio.h>

static void assert_alike(struct kp_btf *ours, const struct btf *theirs)
{
    for (uint32_t id = 0; id < btf__type_cnt(theirs); id++) {
        const struct btf_type *type = btf__type_by_id(theirs, id);
        assert_non_null(kp_btf_type(ours, id));
        assert_memory_equal(kp_btf_type(ours, id), type, sizeof(*type));
        assert_string_equal(kp_btf_name(ours, type->name_off),
                            btf__name_by_offset(theirs, type->name_off));
        assert_int_equal(kp_btf_size(ours, id), KP_MAX(btf__resolve_size(theirs, id), 0));
    }
    assert_int_equal(kp_btf_count(ours), btf__type_cnt(theirs));
    assert_null(kp_btf_type(ours, btf__type_cnt(theirs)));
}

TEST(reads_the_kernels_types_as_libbpf_does)
{
    struct btf *theirs = btf__parse_raw(KP_KERNEL_BTF);
    if (!theirs) {
        print_message("this kernel has no BTF\n");
        skip();
    }
    struct kp_btf ours = {0};
    assert_true(kp_btf_open_kernel(&ours, &(struct kp_error){0}));
    static const char *const NAMES[] = {"task_struct", "file", "vm_area_struct", "no such type"};
    for (size_t i = 0; i < KP_COUNT(NAMES); i++)
        assert_int_equal(kp_btf_find(&ours, BTF_KIND_STRUCT, NAMES[i]),
                         KP_MAX(btf__find_by_name_kind(theirs, NAMES[i], BTF_KIND_STRUCT), 0));
    assert_alike(&ours, theirs);
    kp_btf_close(&ours);
    btf__free(theirs);
}

static void copy(struct kp_btf *ours, const struct btf *theirs)
{
    uint32_t size;
    const void *bytes = btf__raw_data(theirs, &size);
    assert_true(kp_btf_copy(ours, bytes, size));
}

TEST(finds_names_whether_or_not_they_are_sorted)
{
    for (int step = 1; step <= 37; step += 36) {
        struct btf *theirs = btf__new_empty();
        for (int i = 0; i < 1000; i++)
            btf__add_ptr(theirs, 0);
        char name[16];
        for (int i = 0; i < 100; i++) {
            snprintf(name, sizeof(name), "s%02d", i * step % 100);
            btf__add_typedef(theirs, name, 1);
            btf__add_struct(theirs, name, 8);
        }
        struct kp_btf ours = {0};
        copy(&ours, theirs);
        for (int i = 0; i < 100; i++) {
            snprintf(name, sizeof(name), "s%02d", i * step % 100);
            assert_int_equal(kp_btf_find(&ours, BTF_KIND_STRUCT, name), 1002 + 2 * i);
        }
        assert_int_equal(kp_btf_find(&ours, BTF_KIND_UNION, "s50"), 0);
        kp_btf_close(&ours);
        btf__free(theirs);
    }
}

TEST(finds_fields_through_anonymous_members_and_typedefs)
{
    struct btf *theirs = btf__new_empty();
    int word = btf__add_int(theirs, "int", 4, 0), pair = btf__add_array(theirs, word, word, 2);
    int inner = btf__add_struct(theirs, NULL, 12);
    btf__add_field(theirs, "first", word, 0, 0);
    btf__add_field(theirs, "second", pair, 32, 0);
    int named = btf__add_typedef(theirs, "inner_t", inner);
    int outer = btf__add_struct(theirs, "outer", 32);
    btf__add_field(theirs, "part_too", word, 0, 0);
    btf__add_field(theirs, NULL, inner, 64, 0);
    btf__add_field(theirs, "part", named, 160, 0);
    struct kp_btf ours = {0};
    copy(&ours, theirs);
    assert_alike(&ours, theirs);
    static const struct {
        const char *path;
        uint32_t offset, size;
    } CASES[] = {{"part_too", 0, 4},     {"second", 12, 8},   {"part", 20, 12},
                 {"part.second", 24, 8}, {"part.none", 0, 0}, {"par", 0, 0}};
    for (size_t i = 0; i < KP_COUNT(CASES); i++) {
        struct kp_btf_field field = kp_btf_field(&ours, (uint32_t)outer, CASES[i].path);
        assert_int_equal(field.offset, CASES[i].offset);
        assert_int_equal(field.size, CASES[i].size);
    }
    kp_btf_close(&ours);

    // Damage must not lead a look-up outside the bytes, which the sanitizers watch.
    uint32_t size;
    const void *bytes = btf__raw_data(theirs, &size);
    uint64_t seed = 1;
    for (int round = 0; round < 5000; round++) {
        KP_AUTO_FREE uint8_t *damaged = kp_memdup(bytes, size);
        damaged[next_random(&seed) % size] = (uint8_t)next_random(&seed);
        if (!kp_btf_copy(&ours, damaged, size))
            continue;
        kp_btf_field(&ours, kp_btf_find(&ours, BTF_KIND_STRUCT, "outer"), "part.second");
        assert_true(kp_btf_count(&ours) <= size / sizeof(struct btf_type));
        kp_btf_close(&ours);
    }
    assert_false(kp_btf_copy(&ours, bytes, size - 1));
    btf__free(theirs);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_the_kernels_types_as_libbpf_does),
        cmocka_unit_test(finds_names_whether_or_not_they_are_sorted),
        cmocka_unit_test(finds_fields_through_anonymous_members_and_typedefs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
