// fault_kinds known FILE: each function named for a kind of fault makes PAGES of them, and no
// other. fault_kinds swap: the same for pages that were swapped out. fault_kinds hang: survives a
// fault that ends in a signal, says "ready", and hangs in another. flags: -fomit-frame-pointer
// -U_FORTIFY_SOURCE -Wno-unused-result
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    PAGES = 100,
    // Farther apart than the pages that the kernel maps around a fault.
    STRIDE = 128 << 10,
    BYTES = PAGES * STRIDE,
};

#define READER(name)                                                    \
    __attribute__((noinline)) static void name(const volatile char *at) \
    {                                                                   \
        for (int i = 0; i < PAGES; i++, at += STRIDE)                   \
            (void)*at;                                                  \
    }

#define WRITER(name)                                              \
    __attribute__((noinline)) static void name(volatile char *at) \
    {                                                             \
        for (int i = 0; i < PAGES; i++, at += STRIDE)             \
            *at = 1;                                              \
    }

WRITER(zero_fill)
READER(zero_page)
WRITER(zero_fill_after_reading)
READER(file_in)
READER(page_cache)
WRITER(cow_of_mapped_file)
WRITER(cow_of_file)
WRITER(cow_after_fork)
READER(swap)
READER(hang)

static char *map(int fd)
{
    char *pages = mmap(NULL, BYTES, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | (fd < 0 ? MAP_ANONYMOUS : 0), fd, 0);
    madvise(pages, BYTES, MADV_NOHUGEPAGE);
    madvise(pages, BYTES, MADV_RANDOM);
    return pages;
}

static void make_known(const char *path)
{
    char *written = map(-1);
    zero_fill(written);
    char *seen = map(-1);
    zero_page(seen);
    zero_fill_after_reading(seen);

    int fd = open(path, O_RDWR | O_CREAT | O_DIRECT, 0600);
    for (off_t offset = 0; offset < BYTES; offset += STRIDE)
        pwrite(fd, written, 4096, offset);
    file_in(map(fd));
    char *cached = map(fd);
    page_cache(cached);
    cow_of_mapped_file(cached);
    cow_of_file(map(fd));

    pid_t child = fork();
    if (child == 0)
        pause();
    cow_after_fork(written);
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
}

static void make_swapped(void)
{
    char *pages = map(-1);
    zero_fill(pages);
    madvise(pages, BYTES, MADV_PAGEOUT);
    swap(pages);
}

static void rest(int signal_number)
{
    (void)signal_number;
    write(STDOUT_FILENO, "ready\n", 6);
    pause();
}

static void *crash(void *forbidden)
{
    return *(void *volatile *)forbidden;
}

static int make_hung(void)
{
    char *pages = map(-1);
    int fd = (int)syscall(SYS_userfaultfd, 0);
    struct uffdio_register range = {{(__u64)pages, BYTES}, UFFDIO_REGISTER_MODE_MISSING, 0};
    if (ioctl(fd, UFFDIO_API, &(struct uffdio_api){.api = UFFD_API}) != 0 ||
        ioctl(fd, UFFDIO_REGISTER, &range) != 0)
        return write(STDOUT_FILENO, "unable\n", 7) < 0;
    signal(SIGSEGV, rest);
    pthread_create(&(pthread_t){0}, NULL, crash,
                   mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    hang(pages);
    return 1;
}

int main(int argc, char **argv)
{
    // Their own code is then mapped before they run.
    mlock((void *)zero_fill, 8192);
    if (argc > 2)
        make_known(argv[2]);
    else if (argc > 1 && strcmp(argv[1], "swap") == 0)
        make_swapped();
    else
        return make_hung();
    return 0;
}
