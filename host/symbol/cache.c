// An entry's file has the number of its records, and then for each its size, its checksum and its
// bytes. A checksum also covers the key, that number and the record's place. The file is written
// under another name and then renamed, and its time of modification is that of its last use.
#include "symbol/cache.h"

#include "base/console.h"
#include "base/hash.h"
#include "base/sysfs.h"
#include "base/workers.h"
#include "symbol/cache_directory.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define DEFAULT_MEGABYTES 1024
#define CHUNK_BYTES (4 << 20)

// An entry takes at most this part of a disk's free space.
#define FREE_SPACE_DIVISOR 16

static uint64_t most_bytes;

bool kp_cache_is_on(void)
{
    const char *setting = getenv("KPERF_CACHE_MB");
    char *end = "";
    long long megabytes = setting && setting[0] ? strtoll(setting, &end, 10) : DEFAULT_MEGABYTES;
    if (*end || megabytes < 0) {
        kp_warn("the symbol cache is off: KPERF_CACHE_MB is \"%s\"\n"
                "  set it to a whole number of megabytes, or to 0 for no cache",
                setting);
        megabytes = 0;
    }
    most_bytes = (uint64_t)KP_MIN(megabytes, INT32_MAX) * 1000000;
    return most_bytes > 0;
}

struct record_header {
    uint64_t size;
    uint64_t checksum;
};

static size_t padding_after(uint64_t size)
{
    return -size % 8;
}

struct summing {
    const struct kp_bytes *records;
    uint64_t seed;
    uint64_t *checksums;
};

static void sum_record(void *context, size_t index, size_t slot)
{
    (void)slot;
    const struct summing *summing = context;
    struct kp_bytes record = summing->records[index];
    summing->checksums[index] =
        kp_hash_add(kp_hash_add(summing->seed, index), kp_hash_bytes(record.data, record.size));
}

// The caller frees them.
static uint64_t *checksums_of(const char *key, const struct kp_bytes *records, size_t count)
{
    struct summing summing = {records, kp_hash_add(kp_hash_bytes(key, strlen(key)), count),
                              kp_alloc(count, sizeof(uint64_t))};
    kp_parallel(count, sum_record, &summing);
    return summing.checksums;
}

void kp_cache_entry_free(struct kp_cache_entry *entry)
{
    free(entry->bytes);
    entry->bytes = NULL;
    KP_VEC_FREE(&entry->records);
}

bool kp_cache_parse(struct kp_cache_entry *entry, char *bytes, size_t size)
{
    *entry = (struct kp_cache_entry){0};
    entry->bytes = bytes;
    struct kp_scan scan = kp_scan_of((struct kp_bytes){bytes, size});
    for (uint64_t left = kp_scan_u64(&scan); left > 0 && !scan.overrun; left--) {
        uint64_t record_size = kp_scan_u64(&scan);
        kp_scan_u64(&scan);
        KP_VEC_PUSH(&entry->records, kp_scan_bytes(&scan, record_size));
        kp_scan_part(&scan, padding_after(record_size));
    }
    return !scan.overrun && kp_scan_left(&scan) == 0;
}

static bool checksums_agree(const struct kp_cache_entry *entry, const char *key)
{
    KP_AUTO_FREE uint64_t *checksums =
        checksums_of(key, entry->records.items, entry->records.count);
    for (size_t i = 0; i < entry->records.count; i++) {
        if (checksums[i] !=
            ((const struct record_header *)entry->records.items[i].data)[-1].checksum)
            return false;
    }
    return true;
}

struct reading {
    int fd;
    char *bytes;
    size_t size;
    atomic_bool has_failed;
};

static void read_chunk(void *context, size_t index, size_t slot)
{
    (void)slot;
    struct reading *reading = context;
    size_t at = index * CHUNK_BYTES, size = KP_MIN(reading->size - at, CHUNK_BYTES);
    if (pread(reading->fd, reading->bytes + at, size, (off_t)at) != (ssize_t)size)
        reading->has_failed = true;
}

bool kp_cache_read(struct kp_cache_entry *entry, const char *key)
{
    KP_AUTO_CLOSE int directory = kp_cache_directory_open(false);
    KP_AUTO_CLOSE int fd = openat(directory, key, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    struct stat status;
    if (fstat(fd, &status) != 0 || !S_ISREG(status.st_mode) || status.st_uid != geteuid() ||
        (uint64_t)status.st_size > most_bytes)
        return false;
    size_t size = (size_t)status.st_size;
    struct reading reading = {fd, kp_with_huge_pages(malloc(size + 1), size), size, false};
    if (!reading.bytes)
        return false;
    kp_parallel((size + CHUNK_BYTES - 1) / CHUNK_BYTES, read_chunk, &reading);
    if (!kp_cache_parse(entry, reading.bytes, reading.has_failed ? 0 : size) ||
        !checksums_agree(entry, key)) {
        kp_cache_entry_free(entry);
        return false;
    }
    futimens(fd, NULL);
    return true;
}

// Passing the limit on a file's size would end the host with SIGXFSZ.
static bool has_room(struct kp_cache_place place, uint64_t size)
{
    struct rlimit limit;
    struct statvfs disk;
    return size <= place.most_bytes && getrlimit(RLIMIT_FSIZE, &limit) == 0 &&
           size <= limit.rlim_cur && fstatvfs(place.directory, &disk) == 0 &&
           size <= (uint64_t)disk.f_bavail * disk.f_frsize / FREE_SPACE_DIVISOR;
}

// Takes over `fd`.
static bool write_records(int fd, const char *key, const struct kp_bytes *records, uint64_t count)
{
    FILE *file = fdopen(fd, "w");
    if (!file) {
        kp_fd_close(&fd);
        return false;
    }
    KP_AUTO_FREE char *buffer = kp_alloc(CHUNK_BYTES / 16, 1);
    setvbuf(file, buffer, _IOFBF, CHUNK_BYTES / 16);
    KP_AUTO_FREE uint64_t *checksums = checksums_of(key, records, count);
    fwrite(&count, sizeof(count), 1, file);
    for (size_t i = 0; i < count && !ferror(file); i++) {
        struct record_header header = {records[i].size, checksums[i]};
        fwrite(&header, sizeof(header), 1, file);
        if (header.size)
            fwrite(records[i].data, 1, header.size, file);
        fwrite(&(uint64_t){0}, 1, padding_after(header.size), file);
    }
    bool is_whole = !ferror(file);
    return fclose(file) == 0 && is_whole;
}

struct kp_cache_place kp_cache_place(void)
{
    return (struct kp_cache_place){kp_cache_directory_open(true), most_bytes};
}

void kp_cache_write(struct kp_cache_place place, const char *key, const struct kp_bytes *records,
                    size_t count)
{
    uint64_t size = sizeof(uint64_t);
    for (size_t i = 0; i < count; i++)
        size += sizeof(struct record_header) + records[i].size + padding_after(records[i].size);
    KP_AUTO_CLOSE int directory = place.directory;
    if (directory < 0 || !has_room(place, size))
        return;
    // Before the rename, too, since ext4 writes a file out at once if it replaces another.
    unlinkat(directory, key, 0);
    kp_cache_directory_trim(directory, place.most_bytes - size);
    KP_AUTO_FREE char *draft = kp_format("%s.%d", key, (int)getpid());
    int fd = openat(directory, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd >= 0 && (!write_records(fd, key, records, count) ||
                    renameat(directory, draft, directory, key) != 0))
        unlinkat(directory, draft, 0);
}
