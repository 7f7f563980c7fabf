// Does known I/O. Usage: disk_io MODE PATH BYTES [COUNT]
// flags: -O2 -fomit-frame-pointer
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define FUNCTION __attribute__((noinline))

static char *buffer;
static size_t size;
static int count;

static void require(int condition)
{
    if (!condition) {
        perror("disk_io");
        exit(1);
    }
}

FUNCTION void write_blocks(int file)
{
    for (int i = 0; i < count; i++)
        require(write(file, buffer, size) == (ssize_t)size);
}

FUNCTION void read_blocks(int file)
{
    for (int i = 0; i < count; i++)
        require(read(file, buffer, size) == (ssize_t)size);
}

FUNCTION void make_durable(int file)
{
    require(fsync(file) == 0);
}

FUNCTION void swap_out(void)
{
    require(madvise(buffer, size, MADV_PAGEOUT) == 0);
}

// Pages stay in the swap cache until memory is wanted. `path` is its cgroup's memory.reclaim.
static void drop_written_pages(const char *path)
{
    usleep(100000);
    FILE *file = fopen(path, "w");
    require(file != NULL);
    fprintf(file, "%zu", size);
    fclose(file);
}

FUNCTION void swap_in(void)
{
    for (size_t at = 0; at < size; at += (size_t)getpagesize())
        require(((volatile char *)buffer)[at] == 'x');
}

int main(int argc, char **argv)
{
    require(argc > 3);
    const char *mode = argv[1];
    size = strtoul(argv[3], NULL, 10);
    count = argc > 4 ? (int)strtol(argv[4], NULL, 10) : 1;
    buffer = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memset(buffer, 'x', size);
    if (strcmp(mode, "swap") == 0) {
        swap_out();
        drop_written_pages(argv[2]);
        swap_in();
        return 0;
    }

    int file = open(argv[2], O_RDWR | O_CREAT | (strstr(mode, "direct") ? O_DIRECT : 0), 0644);
    require(file >= 0);
    if (strstr(mode, "write"))
        write_blocks(file);
    if (strstr(mode, "sync"))
        make_durable(file);
    if (strstr(mode, "evict"))
        posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED);
    lseek(file, 0, SEEK_SET);
    if (strstr(mode, "read"))
        read_blocks(file);
    return 0;
}
