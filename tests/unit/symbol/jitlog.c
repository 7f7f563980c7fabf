#include "base/buffer.h"
#include "symbol/jit/log.h"
#include "unit.h"

#include <sys/mman.h>
#include <unistd.h>

static void add_record(struct kp_buffer *dump, uint32_t type, uint64_t time_ns,
                       const uint64_t *words, size_t count, const char *name)
{
    uint64_t header[] = {type | (16 + count * 8 + strlen(name) + 1) << 32, time_ns};
    kp_buffer_append(dump, header, sizeof header);
    kp_buffer_append(dump, words, count * 8);
    kp_buffer_append(dump, name, strlen(name) + 1);
}

// "old" is loaded at 0x1000 at time 100 and moves to 0x2000 at 200; "new" takes its place at 300.
static struct kp_buffer make_dump(void)
{
    struct kp_buffer dump = {0};
    kp_buffer_append(&dump, (uint32_t[10]){0x4a695444, 1, 40}, 40);
    add_record(&dump, 2, 100, (uint64_t[]){0x1000, 1, 0x1008, 7}, 4, "old.js");
    add_record(&dump, 0, 100, (uint64_t[]){0, 0x1000, 0x1000, 0x20, 1}, 5, "old");
    add_record(&dump, 1, 200, (uint64_t[]){0, 0x2000, 0x1000, 0x2000, 0x20, 1}, 6, "");
    add_record(&dump, 0, 300, (uint64_t[]){0, 0x1000, 0x1000, 0x10, 2}, 5, "new");
    return dump;
}

static const char *name_at(const struct kp_jit_log *log, uint64_t address, uint64_t from_ns,
                           uint64_t to_ns)
{
    const struct kp_jit_code *code = kp_jit_log_at(log, address, from_ns, to_ns);
    return code ? code->name : "none";
}

TEST(follows_a_dump_that_grows_byte_by_byte)
{
    KP_AUTO_BUFFER struct kp_buffer dump = make_dump();
    int fd = memfd_create("dump", 0);
    struct kp_jit_log log = {0};
    for (size_t i = 0; i < dump.size; i++) {
        assert_int_equal(write(fd, dump.bytes + i, 1), 1);
        kp_jit_log_read_dump(&log, fd);
    }
    assert_string_equal(name_at(&log, 0x1008, 10, 20), "none");
    assert_string_equal(name_at(&log, 0x1008, 90, 110), "old");
    assert_string_equal(name_at(&log, 0x1008, 290, 310), "none");
    assert_string_equal(name_at(&log, 0x1008, 300, 310), "new");
    assert_string_equal(name_at(&log, 0x2020, 300, 310), "none");
    const struct kp_jit_code *moved = kp_jit_log_at(&log, 0x2008, 210, 220);
    assert_string_equal(moved->name, "old");
    assert_int_equal(kp_jit_log_line(&log, moved, 0x2008)->line, 7);
    assert_null(kp_jit_log_line(&log, moved, 0x2007));
    kp_jit_log_free(&log);
    close(fd);
}

TEST(survives_damaged_dumps)
{
    uint64_t seed = 1;
    int named = 0, fd = memfd_create("dump", 0);
    for (int round = 0; round < 3000; round++) {
        KP_AUTO_BUFFER struct kp_buffer dump = make_dump();
        for (int i = 0; i < 4; i++)
            dump.bytes[next_random(&seed) % dump.size] = (char)next_random(&seed);
        assert_int_equal(pwrite(fd, dump.bytes, dump.size, 0), dump.size);
        struct kp_jit_log log = {0};
        kp_jit_log_read_dump(&log, fd);
        const struct kp_jit_code *code = kp_jit_log_at(&log, 0x2008, 210, 220);
        named += code && kp_jit_log_line(&log, code, 0x2008);
        kp_jit_log_free(&log);
    }
    assert_in_range(named, 100, 2900);
    close(fd);
}

TEST(reads_a_map_as_jits_write_it)
{
    static const char map[] = "1000 10 first\n0x2000 0x10  two words\r\nnonsense\n\n"
                              "1008 4 later\n3000 10 unfinis";
    int fd = memfd_create("map", 0);
    assert_int_equal(write(fd, map, sizeof map - 1), sizeof map - 1);
    struct kp_jit_log log = {0};
    kp_jit_log_read_map(&log, fd);
    assert_string_equal(name_at(&log, 0x100c, UINT64_MAX, UINT64_MAX), "first");
    assert_string_equal(name_at(&log, 0x1008, UINT64_MAX, UINT64_MAX), "later");
    assert_string_equal(name_at(&log, 0x1008, 10, 20), "none");
    assert_string_equal(name_at(&log, 0x2000, UINT64_MAX, UINT64_MAX), "two words");
    assert_string_equal(name_at(&log, 0x3000, 10, 20), "unfinis");
    assert_int_equal(write(fd, "hed\n", 4), 4);
    kp_jit_log_read_map(&log, fd);
    assert_string_equal(name_at(&log, 0x3000, 10, 20), "unfinished");
    kp_jit_log_free(&log);
    close(fd);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(follows_a_dump_that_grows_byte_by_byte),
        cmocka_unit_test(survives_damaged_dumps),
        cmocka_unit_test(reads_a_map_as_jits_write_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
