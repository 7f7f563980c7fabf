// touch_pages COUNT: makes COUNT page faults in `touch`, on the pages of `pages` in turn.
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static _Alignas(65536) volatile char pages[64 << 20];

__attribute__((noinline)) static void touch(size_t count, size_t page_size)
{
    for (size_t i = 0; i < count; i++)
        pages[i * page_size] = 1;
}

int main(int argc, char **argv)
{
    size_t count = argc > 1 ? strtoul(argv[1], NULL, 10) : 0;
    size_t page_size = (size_t)sysconf(_SC_PAGESIZE);
    if (count > sizeof(pages) / page_size)
        return 2;
    madvise((void *)pages, sizeof(pages), MADV_NOHUGEPAGE);
    touch(0, page_size);
    touch(count, page_size);
    return 0;
}
