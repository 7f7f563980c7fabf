#include "resolve/heaps.h"
#include "unit.h"

// Above any kernel.pid_max, so /proc knows nothing of these.
enum {
    PARENT = 1 << 23,
    CHILD,
};

#define PROGRAM UINT64_C(0x55d000000000)
#define LIBRARIES UINT64_C(0x7f0000000000)

static bool map(struct kp_heaps *heaps, pid_t pid, uint64_t start, const char *path)
{
    struct kp_mapped mapped = {.start = start,
                               .end = start + 0x2000,
                               .path = path,
                               .inode = strncmp(path, "/bin", 4) == 0};
    return kp_heaps_observe(
        heaps, &(struct kp_change){.kind = KP_CHANGE_MAP, .pid = pid, .mapped = mapped});
}

static void exec(struct kp_heaps *heaps, uint64_t program)
{
    kp_heaps_observe(heaps, &(struct kp_change){.kind = KP_CHANGE_EXEC, .pid = PARENT});
    map(heaps, PARENT, LIBRARIES + (1 << 30), "[stack]");
    map(heaps, PARENT, program, "/bin/short");
    map(heaps, PARENT, program + 0x2000, "/bin/short");
    assert_false(map(heaps, PARENT, program + 0x4000, "//anon")); // its .bss
    map(heaps, PARENT, LIBRARIES, "/bin/loader");
    map(heaps, PARENT, LIBRARIES - 0x2000, "[vdso]");
}

TEST(finds_the_heap_of_a_process_that_has_gone)
{
    struct kp_heaps heaps = {0};
    exec(&heaps, PROGRAM);
    assert_false(map(&heaps, PARENT, LIBRARIES - 0x4000, "//anon"));
    kp_heaps_observe(
        &heaps, &(struct kp_change){.kind = KP_CHANGE_FORK, .pid = CHILD, .parent_pid = PARENT});
    assert_true(map(&heaps, PARENT, PROGRAM + 0x1234000, "//anon"));
    assert_false(map(&heaps, PARENT, PROGRAM + 0x2234000, "//anon"));
    assert_true(map(&heaps, CHILD, PROGRAM + 0x1234000, "//anon"));
}

TEST(takes_no_other_mapping_for_a_heap)
{
    struct kp_heaps heaps = {0};
    assert_false(map(&heaps, PARENT, 0x10000, "//anon"));
    exec(&heaps, 0x400000);
    assert_false(map(&heaps, PARENT, 0x40001000, "//anon"));   // MAP_32BIT
    assert_false(map(&heaps, PARENT, 0xc000000000, "//anon")); // Go's arena
    exec(&heaps, LIBRARIES - 0x8000000);                       // a static PIE
    assert_false(map(&heaps, PARENT, LIBRARIES - 0x4000, "//anon"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(finds_the_heap_of_a_process_that_has_gone),
        cmocka_unit_test(takes_no_other_mapping_for_a_heap),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
