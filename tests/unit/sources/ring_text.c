#include "sources/trace/ring_text.h"

#include "base/memory.h"
#include "unit.h"

#include <string.h>

static void assert_spelled(const char *sent, const char *expected)
{
    KP_AUTO_BUFFER struct kp_buffer path = {0};
    kp_path_spell(sent, strlen(sent), &path);
    assert_string_equal(path.bytes, expected);
}

TEST(spells_each_form_of_path)
{
    assert_spelled("R", "/");
    assert_spelled("Rpasswd/etc/", "/etc/passwd");
    assert_spelled("Dx/tmp/", "/tmp/x (deleted)");
    assert_spelled("Cb/a/", ".../a/b");
    assert_spelled("G//a//./b///", "/a/b");
    assert_spelled("G/a//root/", "/root/a");
    assert_spelled("Ga//../b///c/home/", "/home/c/a/../b");
    assert_spelled("Ga//", "/a");
    assert_spelled("Lpipefs//cbaaaaaaaaaaaaaa", "pipe:[18]");
    assert_spelled("Lnsfs///baaaaaaaaaaaaaaa", "nsfs:[1]");
    assert_spelled("Ltmpfs/memfd:a/b/baaaaaaaaaaaaaaa", "/memfd:a/b (deleted)");
}

// A name can change while the kernel's side reads it.
TEST(stays_within_any_bytes)
{
    uint64_t seed = 1;
    for (int round = 0; round < 20000; round++) {
        size_t size = 1 + next_random(&seed) % 12;
        KP_AUTO_FREE char *sent = kp_alloc(size, 1);
        sent[0] = "RDCGL?"[next_random(&seed) % 6];
        for (size_t i = 1; i < size; i++)
            sent[i] = "//.a\xff"[next_random(&seed) % 5];
        KP_AUTO_BUFFER struct kp_buffer path = {0};
        kp_path_spell(sent, size, &path);
        assert_in_range(path.size, 1, size + 32);
    }
}

TEST(names_the_kernels_own_errors)
{
    assert_string_equal(kp_errno_name(2), "ENOENT");
    assert_string_equal(kp_errno_name(516), "ERESTART_RESTARTBLOCK");
    assert_null(kp_errno_name(4000));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(spells_each_form_of_path),
        cmocka_unit_test(stays_within_any_bytes),
        cmocka_unit_test(names_the_kernels_own_errors),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
