// The C loop that a Lua loop over a column is held to: column_loop ROWS prints its nanoseconds and
// the sum of a column of the values that table_bench.lua has.
#include "table/column.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static double now_ns(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

int main(int argc, char **argv)
{
    size_t rows = argc > 1 ? strtoul(argv[1], NULL, 10) : 0;
    KP_AUTO_COLUMN struct kp_column *column = kp_column_new(KP_TYPE_INT64, NULL);
    for (size_t row = 0; row < rows; row++)
        kp_column_push_int64(column, (int64_t)((row + 1) % 1000));

    double began = now_ns();
    int64_t sum = 0;
    for (size_t row = 0; row < rows; row++)
        sum += column->int64s[row];
    // Keeps the loop between the two readings of the clock.
    __asm__ volatile("" : "+r"(sum) : : "memory");
    printf("%.0f %lld\n", now_ns() - began, (long long)sum);
    return 0;
}
