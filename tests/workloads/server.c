// What the manual's examples call ./server. It ignores its arguments, and handles requests for
// 150 ms of CPU time, or for ever if FOREVER is set. Now and then one touches new memory.
#include <stdlib.h>
#include <string.h>
#include <time.h>

static char *volatile buffer;

__attribute__((noinline)) void handle(unsigned number);
__attribute__((noinline)) void lookup(void) __asm__("_ZN5Cache6lookupEv"); // Cache::lookup()
__attribute__((noinline)) void hash_probe(void);

void lookup(void)
{
    for (volatile unsigned step = 0; step < 50000; step++)
        ;
}

void hash_probe(void)
{
    for (volatile unsigned step = 0; step < 40000; step++)
        ;
}

void handle(unsigned number)
{
    size_t size = number % 128 == 127 ? 40 << 20 : 4096;
    buffer = malloc(size);
    lookup();
    hash_probe();
    memset(buffer, 1, size / 16);
    free(buffer);
}

int main(void)
{
    for (unsigned number = 0; getenv("FOREVER") || clock() < CLOCKS_PER_SEC * 15 / 100; number++)
        handle(number);
    return 0;
}
