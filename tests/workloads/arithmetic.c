// Runs the same instructions every time: as many thousands of rounds as its argument says.
#include <stdlib.h>

int main(int argc, char **argv)
{
    volatile unsigned long state = 1;
    for (long round = argc > 1 ? 1000 * strtol(argv[1], NULL, 10) : 0; round > 0; round--)
        state = state * 6364136223846793005UL + 1;
    return 0;
}
