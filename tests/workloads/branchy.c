// Sorts, interprets and recurses between two SIGWINCHes, and prints a checksum. It has what a
// compiler's profile must tell apart: inlined and indirect calls, a jump table, loops, cold code.
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    COUNT = 97,
    TURNS = 25
};

static unsigned values[COUNT];

static inline __attribute__((always_inline)) unsigned collatz(unsigned value)
{
    unsigned steps = 0;
    for (; value > 1 && steps < 5; steps++)
        value = value % 2 ? 3 * value + 1 : value / 2;
    return value + steps;
}

static int compare(const void *a, const void *b)
{
    unsigned first = *(const unsigned *)a, second = *(const unsigned *)b;
    return first < second ? -1 : first > second;
}

static __attribute__((noinline)) unsigned fibonacci(unsigned n)
{
    return n < 2 ? n : fibonacci(n - 1) ^ (fibonacci(n - 2) + n);
}

static __attribute__((noinline)) unsigned interpret(unsigned state, unsigned operation)
{
    switch (operation % 7) {
    case 0:
        return state * 31;
    case 1:
        return collatz(state) + 1;
    case 2:
        return state ^ operation;
    case 3:
        return state + fibonacci(operation % 5);
    case 4:
        return fibonacci(state % 4);
    case 5:
        if (state == 0xdeadbeef)
            abort();
        return state >> 1;
    default:
        return state - 7;
    }
}

int main(int argc, char **argv)
{
    (void)argv;
    unsigned (*volatile step)(unsigned, unsigned) = interpret;
    unsigned state = (unsigned)argc;
    raise(SIGWINCH);
    for (unsigned i = 0; i < COUNT; i++)
        values[i] = (i * 2654435761U + state) >> 12;
    qsort(values, COUNT, sizeof(*values), compare);
    for (int turn = 0; turn < TURNS * argc; turn++)
        state += step(state, values[turn % COUNT]) + collatz(values[(turn + 1) % COUNT]);
    // This call returns to an instruction that is also jumped to.
    for (unsigned i = 0; i < COUNT; i++) {
        if (values[i] % 3 == 0)
            qsort(values, i % 2, sizeof(*values), compare);
    }
    raise(SIGWINCH);
    printf("%u\n", state);
    return 0;
}
