// call_paths MILLISECONDS: spends that much CPU time at the ends of some thousand call paths, about
// twenty frames deep, as a real program's profile has them.
#include <stdlib.h>
#include <time.h>

typedef void step(unsigned path, int depth);

static step *const STEPS[4];
static volatile unsigned sink;

#define STEP(name, weight)                                                                   \
    static __attribute__((noinline)) void name(unsigned path, int depth)                     \
    {                                                                                        \
        for (unsigned i = 0; i < (depth ? (weight) : 100 * (weight)); i++)                   \
            sink += i;                                                                       \
        if (depth)                                                                           \
            STEPS[depth > 6 ? (unsigned)depth % 4 : path >> 2 * depth & 3](path, depth - 1); \
        sink++;                                                                              \
    }

STEP(parse, 3)
STEP(plan, 5)
STEP(fetch, 7)
STEP(emit, 11)

static step *const STEPS[4] = {parse, plan, fetch, emit};

int main(int argc, char **argv)
{
    clock_t end = (argc > 1 ? strtol(argv[1], NULL, 10) : 0) * (CLOCKS_PER_SEC / 1000);
    for (unsigned path = 1; clock() < end;) {
        for (int i = 0; i < 1000; i++) {
            path = path * 1664525 + 1013904223;
            parse(path >> 12, 18);
        }
    }
    return 0;
}
