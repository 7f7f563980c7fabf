#include "symbol/loader/modules.h"
#include "base/clock.h"
#include "base/memory.h"
#include "symbol/loader/opener.h"
#include "symbol/names.h"
#include "unit.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static int count_descriptors(void)
{
    DIR *directory = opendir("/proc/self/fd");
    int count = 0;
    while (directory && readdir(directory))
        count++;
    if (directory)
        closedir(directory);
    return count;
}

// Writes a file that starts as an ELF file does, and describes a mapping of it made just now.
static struct kp_mapped make_file(const char *path)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL, 0600);
    assert_int_equal(write(fd, "\177ELF", 4), 4);
    struct stat status;
    assert_int_equal(fstat(fd, &status), 0);
    close(fd);
    return (struct kp_mapped){.pid = getpid(),
                              .time_ns = kp_now_ns(),
                              .path = path,
                              .device = status.st_dev,
                              .inode = status.st_ino,
                              .executable = true};
}

TEST(descriptors_stay_bounded_while_files_come_and_go)
{
    KP_AUTO_FREE char *path = kp_format("/tmp/kperf-unit-%d", getpid());
    int before = count_descriptors();
    struct kp_opener *opener = kp_opener_new();
    struct kp_modules *modules = kp_modules_new_live();
    for (int i = 0; i < 1000; i++) {
        struct kp_mapped mapped = make_file(path);
        struct kp_file *file = kp_opener_catch(opener, &mapped);
        unlink(path);
        assert_non_null(file);
        struct kp_module *module = kp_modules_get(modules, &mapped, file);
        assert_null(kp_module_function(module, 0));
        kp_module_release(module);
        kp_file_release(file);
    }
    assert_in_range(count_descriptors(), before, before + 70);
    kp_modules_free(modules);
    kp_opener_free(opener);
    assert_int_equal(count_descriptors(), before);
}

TEST(a_file_made_after_the_mapping_is_not_taken_for_it)
{
    KP_AUTO_FREE char *path = kp_format("/tmp/kperf-unit-%d", getpid());
    struct kp_mapped mapped = make_file(path);
    mapped.time_ns -= 100 * KP_NS_PER_MS;
    struct kp_opener *opener = kp_opener_new();
    struct kp_file *file = kp_opener_catch(opener, &mapped);
    unlink(path);
    assert_null(file);
    kp_opener_free(opener);
}

// Whether a recording's mapping of `path` with that build id gets this program's names.
static bool names_us(const char *path, const char *id_text, const char *directory)
{
    uint8_t id[64];
    size_t size = strlen(id_text) / 2;
    for (size_t i = 0; i < size; i++)
        id[i] = (uint8_t)strtoul((char[3]){id_text[2 * i], id_text[2 * i + 1]}, NULL, 16);
    struct kp_modules *modules = kp_modules_new_recorded();
    struct kp_error err;
    assert_true(!directory || kp_modules_search(modules, directory, &err));
    struct kp_mapped mapped = {.path = path, .build_id = id, .build_id_size = size};
    struct kp_module *module = kp_modules_get(modules, &mapped, NULL);
    kp_modules_free(modules);
    uint64_t offset;
    bool found = kp_module_find(module, "main", &offset);
    kp_module_release(module);
    return found;
}

TEST(a_recording_finds_files_by_path_and_build_id)
{
    KP_AUTO_FREE char *path = realpath("/proc/self/exe", NULL);
    KP_AUTO_FREE char *directory = kp_strdup(path);
    *strrchr(directory, '/') = '\0';
    KP_AUTO_FREE char *moved = kp_format("/elsewhere%s", strrchr(path, '/'));
    struct kp_modules *modules = kp_modules_new_live();
    struct kp_error err;
    struct kp_module *self = kp_modules_open(modules, path, &err);
    const char *id = kp_module_build_id(self);
    assert_true(names_us(path, id, NULL));
    assert_false(names_us(path, "0123456789", NULL));
    assert_false(names_us(moved, id, NULL));
    assert_true(names_us(moved, id, directory));
    kp_module_release(self);
    kp_modules_free(modules);
}

int main(void)
{
    unsetenv("DEBUGINFOD_URLS");
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(descriptors_stay_bounded_while_files_come_and_go),
        cmocka_unit_test(a_file_made_after_the_mapping_is_not_taken_for_it),
        cmocka_unit_test(a_recording_finds_files_by_path_and_build_id),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
