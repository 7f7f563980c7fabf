// Faults on a known number of pages under each of three stacks, so that sampling every page fault
// gives exact counts: through recursion, through an inlined function, and under a hostile name.
#include <stddef.h>
#include <sys/mman.h>
#include <unistd.h>

#define OWN_FRAME __attribute__((noinline))

enum {
    RECURSIVE_PAGES = 600,
    INLINED_PAGES = 300,
    HOSTILE_PAGES = 100,
    // Whole stacks would else fill a ring in the time that a busy machine takes to wake its reader.
    PAGES_IN_A_BURST = 50,
    PAUSE_US = 1000,
};

static volatile char *next_page;
static size_t page_size;

static inline __attribute__((always_inline)) void touch(int pages)
{
    for (int i = 0; i < pages; i++, next_page += page_size) {
        *next_page = 1; // the faulting line
        if (i % PAGES_IN_A_BURST == 0)
            usleep(PAUSE_US);
    }
}

OWN_FRAME static void leaf(void)
{
    touch(RECURSIVE_PAGES);
}

// NOLINTNEXTLINE(misc-no-recursion): that is its purpose
OWN_FRAME static void recurse(int depth)
{
    if (depth > 1)
        recurse(depth - 1);
    else
        leaf();
}

OWN_FRAME static void inliner(void)
{
    touch(INLINED_PAGES);
}

// The specs rename this symbol.
OWN_FRAME static void to_be_renamed_to_something_that_is_hard_to_quote_in_any_format(void)
{
    touch(HOSTILE_PAGES);
}

int main(void)
{
    page_size = (size_t)sysconf(_SC_PAGESIZE);
    size_t size = (RECURSIVE_PAGES + INLINED_PAGES + HOSTILE_PAGES) * page_size;
    void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED)
        return 1;
    madvise(pages, size, MADV_NOHUGEPAGE);
    next_page = pages;
    usleep(1); // its first call faults
    recurse(4);
    inliner();
    to_be_renamed_to_something_that_is_hard_to_quote_in_any_format();
    return 0;
}
